"""OpenAI's /v1/models, /v1/completions and /v1/chat/completions."""

from __future__ import annotations

import contextlib
import time
import uuid
import weakref
from typing import TYPE_CHECKING, Any

from starlette.responses import Response, StreamingResponse

from tensorkiln.serve._answers import Answer, Writer, interleave
from tensorkiln.serve._encoder import off_the_loop
from tensorkiln.serve._gate import as_refusal
from tensorkiln.serve._requests import (
    Endpoint,
    Limits,
    Members,
    Refusal,
    body_of,
    checked,
    member,
    only,
    read_json,
    reply,
    texts_or_tokens,
    to_json,
)
from tensorkiln.text import ChatTemplate

if TYPE_CHECKING:
    from collections.abc import AsyncIterator

    from starlette.requests import Request

    from tensorkiln.serve._catalog import Catalog
    from tensorkiln.serve._model import Model

_MOST_ANSWERS, _MOST_STOPS, _LONGEST_STOP = 128, 16, 256
#: No token is longer, so a text with more than this for each position cannot fit.
_LONGEST_TOKEN = 256

_COUNT = member("integer", minimum=0, maximum=2**31)
_SAMPLING: Members = {
    "max_tokens": _COUNT,
    "temperature": member("number", minimum=0, maximum=1e6),
    "top_k": _COUNT,
    "top_p": member("number", minimum=0, maximum=1),
    "min_p": member("number", minimum=0, maximum=1),
    "repetition_penalty": member("number", minimum=0, maximum=1e6),
    "seed": member("integer"),
}
_COMMON: Members = {
    "model": member("string"),
    **_SAMPLING,
    "n": member("integer", minimum=1, maximum=_MOST_ANSWERS, default=1),
    "stop": member("string", "array", default=[]),
    "ignore_eos": member("boolean", default=False),
    "stream": member("boolean", default=False),
    "stream_options": member("object", default={}, description="include_usage"),
    "user": member("string"),
    "frequency_penalty": only(0),
    "presence_penalty": only(0),
    "logit_bias": only({}),
}
_COMPLETE: Members = {
    "prompt": member("string", "array", required=True, description="Texts or tokens"),
    **_COMMON,
    "max_tokens": _COUNT | {"default": 16},
    "echo": only(False),
    "best_of": only(1),
}
_CHAT: Members = {
    "messages": member("array", required=True, description="Each has a role and a content"),
    **_COMMON,
    "max_completion_tokens": _COUNT,
    "logprobs": only(False),
    "store": only(False),
    "tools": only([]),
    "tool_choice": only("none"),
    "response_format": only({"type": "text"}),
}
_STREAM_OPTIONS: Members = {"include_usage": member("boolean", default=False)}
_MESSAGE: Members = {
    "role": member("string", enum=["system", "developer", "user", "assistant"], required=True),
    "content": member("string", "array", required=True),
    "tool_calls": only([]),
    "annotations": only([]),
}
_PART: Members = {"type": only("text"), "text": member("string", required=True)}


def chat_template(model: Model) -> ChatTemplate:
    model.part(Writer)
    return ChatTemplate(model.package)


class Completions:
    def __init__(self, catalog: Catalog, limits: Limits) -> None:
        self._catalog, self._limits = catalog, limits
        self._started = int(time.time())
        self._answers: weakref.WeakSet[Answer] = weakref.WeakSet()

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "/v1/chat/completions", "Answers a chat", self._chat, _CHAT),
            Endpoint("POST", "/v1/completions", "Continues a text", self._complete, _COMPLETE),
            Endpoint("GET", "/v1/models", "Lists the models", self._models),
            Endpoint("GET", "/v1/models/{name}", "Describes a model", self._models),
        ]

    async def _models(self, request: Request) -> Response:
        def describe(name: str) -> dict[str, Any]:
            return {"id": name, "object": "model", "created": self._started, "owned_by": "kiln"}

        if name := request.path_params.get("name"):
            return reply(describe(self._catalog.find(request, name).name))
        names = dict.fromkeys(model.name for model in self._catalog)
        return reply({"object": "list", "data": [*map(describe, names)]})

    async def _complete(self, request: Request) -> Response:
        given = read_json(body_of(request), _COMPLETE)
        model = self._catalog.find(request, given.get("model"))
        writer: Writer = model.part(Writer)
        items = texts_or_tokens(given["prompt"], "prompt", _MOST_ANSWERS // given["n"])
        _require_room(writer, max(map(len, items)))
        prompts = await off_the_loop(
            lambda: [writer.tokenizer.encode(x) if isinstance(x, str) else x for x in items],
            len(body_of(request)),
        )
        return await self._answer(model, prompts, given, is_chat=False)

    async def _chat(self, request: Request) -> Response:
        given = read_json(body_of(request), _CHAT)
        model = self._catalog.find(request, given.get("model"))
        template: ChatTemplate = model.part(chat_template)
        messages = [*map(_read_message, given["messages"])]
        if not messages:
            raise Refusal("'messages' is empty")
        if (most := given.get("max_completion_tokens")) is not None and given.setdefault(
            "max_tokens", most
        ) != most:
            raise Refusal("'max_tokens' and 'max_completion_tokens' differ")
        _require_room(model.part(Writer), len(body_of(request)))
        prompt = await off_the_loop(lambda: template.prompt(messages), len(body_of(request)))
        return await self._answer(model, [prompt], given, is_chat=True)

    async def _answer(
        self, model: Model, prompts: list[list[int]], given: dict[str, Any], is_chat: bool
    ) -> Response:
        writer: Writer = model.part(Writer)
        stops = _read_stops(given["stop"])
        stream_options = checked(given["stream_options"], _STREAM_OPTIONS, "'stream_options'")
        running = sum(not answer.generation.ending for answer in self._answers)
        if running + len(prompts) * given["n"] > self._limits.max_requests:
            raise Refusal(f"{running} answers are being generated already", 503)
        options = writer.defaults | {name: given[name] for name in given.keys() & _SAMPLING}
        options |= {"stop_tokens": []} if given["ignore_eos"] else {}
        answers = []
        for prompt in prompts:
            # A word's leading space shows only after another token.
            after = [] if is_chat or writer.has_encoder else prompt[-4:]
            for offset in range(given["n"]):
                own: dict[str, Any] = dict(options)
                if "seed" in own:
                    own["seed"] += offset
                generation = writer.generator.generate(prompt, **own)
                answers.append(Answer(generation, writer.tokenizer, after, stops))
        self._answers.update(answers)
        completion = _Completion(model, answers, sum(map(len, prompts)), is_chat)
        if not given["stream"]:
            return reply(await completion.whole())
        events = completion.events(stream_options["include_usage"])
        return StreamingResponse(events, 200, {"Cache-Control": "no-cache"}, "text/event-stream")


class _Completion:
    """The reply to one request, whole or as server-sent events."""

    def __init__(self, model: Model, answers: list[Answer], read: int, is_chat: bool) -> None:
        self._model, self._answers, self._read, self._is_chat = model, answers, read, is_chat
        name = f"{'chatcmpl' if is_chat else 'cmpl'}-{uuid.uuid4().hex}"
        kind = "chat.completion" if is_chat else "text_completion"
        self._head = {"id": name, "object": kind, "created": int(time.time()), "model": model.name}

    async def whole(self) -> dict[str, Any]:
        texts: list[list[str]] = [[] for _ in self._answers]
        async with contextlib.aclosing(interleave(self._answers)) as pieces:
            async for index, piece in pieces:
                texts[index].append(piece or "")
        choices = [
            self._choice(index, "message", {"role": "assistant", "content": "".join(text)}, True)
            for index, text in enumerate(texts)
        ]
        return self._head | {"choices": choices, "usage": self._count()}

    async def events(self, includes_usage: bool) -> AsyncIterator[bytes]:
        def event(content: dict[str, Any]) -> bytes:
            return b"data: " + to_json(content) + b"\n\n"

        head = self._head | ({"object": "chat.completion.chunk"} if self._is_chat else {})
        head |= {"usage": None} if includes_usage else {}
        unnamed = set(range(len(self._answers)))
        try:
            async with contextlib.aclosing(interleave(self._answers)) as pieces:
                async for index, piece in pieces:
                    delta = {"role": "assistant"} if index in unnamed else {}
                    unnamed.discard(index)
                    delta["content"] = piece or ""
                    choice = self._choice(index, "delta", delta, piece is None)
                    yield event(head | {"choices": [choice]})
        except Exception as error:
            yield event(as_refusal(error).content(is_for_openai=True))
            return
        usage = self._count()
        if includes_usage:
            yield event(head | {"choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"

    def _choice(self, index: int, key: str, message: dict[str, str], ends: bool) -> dict[str, Any]:
        reason = self._answers[index].finish_reason if ends else None
        content: dict[str, Any] = {key: message} if self._is_chat else {"text": message["content"]}
        return {"index": index, **content, "logprobs": None, "finish_reason": reason}

    def _count(self) -> dict[str, int]:
        read, made = self._read, sum(answer.tokens for answer in self._answers)
        self._model.prompt_tokens += read
        self._model.generated_tokens += made
        return {"prompt_tokens": read, "completion_tokens": made, "total_tokens": read + made}


def _require_room(writer: Writer, characters: int) -> None:
    if characters > _LONGEST_TOKEN * (context := writer.generator.context_length):
        raise Refusal(f"the prompt is far longer than the model's context of {context} tokens")


def _read_message(entry: object) -> dict[str, str]:
    message = checked(entry, _MESSAGE, "a message")
    content = message["content"]
    if isinstance(content, list):
        content = "\n".join(checked(part, _PART, "a message's part")["text"] for part in content)
    return {"role": message["role"].replace("developer", "system"), "content": content}


def _read_stops(given: str | list[Any]) -> list[str]:
    stops = [given] if isinstance(given, str) else given
    are_texts = all(isinstance(stop, str) and 0 < len(stop) <= _LONGEST_STOP for stop in stops)
    if len(stops) > _MOST_STOPS or not are_texts:
        raise Refusal(
            f"'stop' must be up to {_MOST_STOPS} texts of 1 to {_LONGEST_STOP} characters"
        )
    return stops
