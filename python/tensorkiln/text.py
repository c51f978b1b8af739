"""Text for a `Generator`, from the files that its package carries. It needs the extra `text`."""

from __future__ import annotations

import json
import re
import secrets
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

import jinja2
import jinja2.sandbox
import tokenizers

from tensorkiln._core import Error, Package

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

__all__ = ["ChatTemplate", "Tokenizer"]


class Tokenizer:
    """Between text and tokens. With a `max_length`, longer texts lose their ends.

    Raises:
        Error: The package was not compiled from a folder with a tokenizer.json.
    """

    def __init__(self, package: Package, *, max_length: int | None = None) -> None:
        source = package.files.get("tokenizer.json")
        if source is None:
            raise Error(
                "the model has no tokenizer; compile a folder that holds its tokenizer.json"
            )
        try:
            loaded: Any = tokenizers.Tokenizer.from_str(source.decode("utf-8-sig"))
        except Exception as error:  # The library raises nothing narrower.
            raise Error(f"tokenizer.json cannot be read: {error}") from None
        # transformers 4 cannot live with version 1.
        self._is_version_1 = hasattr(loaded, "compile")
        if self._is_version_1:
            loaded.padding = None
            loaded.truncation = tokenizers.Truncation(max_length) if max_length else None
            loaded = loaded.compile()
        else:
            loaded.no_padding()
            loaded.enable_truncation(max_length) if max_length else loaded.no_truncation()
        self._tokenizer = loaded

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        return list(self._encode([text], add_special_tokens).ids)

    def encode_segments(self, *texts: str) -> tuple[list[int], list[int]]:
        """The tokens of one text or of a pair, and their type ids."""
        encoding = self._encode(list(texts), True)
        return list(encoding.ids), list(encoding.type_ids)

    def _encode(self, texts: list[str], add_special_tokens: bool) -> Any:
        try:
            "".join(texts).encode()
        except UnicodeEncodeError:
            raise Error("the text is not valid UTF-8") from None
        arguments = [texts] if self._is_version_1 and len(texts) > 1 else texts
        return self._tokenizer.encode(*arguments, add_special_tokens=add_special_tokens)

    def decode(self, tokens: Iterable[int]) -> str:
        return str(self._tokenizer.decode(list(tokens)))

    def stream(self, tokens: Iterable[int], *, after: Iterable[int] = ()) -> Iterator[str]:
        """The text in pieces, as its tokens arrive. A character's tokens are held until its last.

        Args:
            after: The last tokens of the text that these continue.
        """
        # The piece before stays in the window, since a token's spaces can depend on its neighbor.
        window = list(after)
        while window and self.decode(window).startswith("\N{REPLACEMENT CHARACTER}"):
            del window[0]
        shown = len(window)
        for token in tokens:
            window.append(token)
            before, text = self.decode(window[:shown]), self.decode(window)
            if len(text) > len(before) and not text.endswith("\N{REPLACEMENT CHARACTER}"):
                yield text[len(before) :]
                del window[:shown]
                shown = len(window)
        if rest := self.decode(window)[len(self.decode(window[:shown])) :]:
            yield rest

    @property
    def special_tokens(self) -> list[str]:
        added = self._tokenizer.get_added_tokens_decoder().values()
        return [token.content for token in added if token.special]


class ChatTemplate:
    """Turns a conversation into a prompt, by the model's own template, in Jinja's sandbox.

    Raises:
        Error: The package has no tokenizer or no template.
    """

    def __init__(self, package: Package) -> None:
        self.tokenizer = Tokenizer(package)
        files = package.files
        settings = read_settings(files, "special_tokens_map.json") | read_settings(
            files, "tokenizer_config.json"
        )
        self._names = {
            name: value["content"] if isinstance(value, dict) else value
            for name, value in settings.items()
            if name.endswith("_token") and isinstance(value, str | dict)
        }
        self._template = _compile_template(_template_text(files, settings))
        # It splits a special token's name wherever a message has one, which then stays text.
        self._seam = secrets.token_hex(16)
        names = [re.escape(name) for name in self.tokenizer.special_tokens if len(name) > 1]
        self._special = re.compile("|".join(names) or "(?!)")

    def prompt(self, messages: Iterable[Mapping[str, str]]) -> list[int]:
        """The tokens that ask for the next answer. Each message has a "role" and a "content"."""

        def split(match: re.Match[str]) -> str:
            return match[0][0] + self._seam + match[0][1:]

        plain = [{**m, "content": self._special.sub(split, m["content"])} for m in messages]
        try:
            text = self._template.render(self._names, messages=plain, add_generation_prompt=True)
        except Exception as error:  # A template is a program, and may raise anything.
            raise Error(f"the chat template failed: {error}") from None
        pieces = (
            self.tokenizer.encode(p, add_special_tokens=False) for p in text.split(self._seam)
        )
        return [token for piece in pieces for token in piece]


def read_settings(files: Mapping[str, bytes], name: str, kind: type = dict) -> Any:
    """A JSON file among a package's `files`, or an empty `kind` if it is not there."""
    try:
        value = json.loads(files[name]) if name in files else kind()
    except (ValueError, RecursionError) as error:
        raise Error(f"{name} is not valid JSON: {error}") from None
    if not isinstance(value, kind):
        raise Error(f"{name} does not hold a JSON {'object' if kind is dict else 'array'}")
    return value


def sampling_defaults(package: Package) -> dict[str, Any]:
    """The options of `Generator.generate` that the model's generation_config.json sets."""
    settings = read_settings(package.files, "generation_config.json")
    names = ["repetition_penalty"]
    if settings.get("do_sample"):
        settings.setdefault("temperature", 1)
        names += ["temperature", "top_k", "top_p", "min_p"]
    return {name: settings[name] for name in names if settings.get(name) is not None}


def _template_text(files: Mapping[str, bytes], settings: Mapping[str, Any]) -> str:
    if "chat_template.jinja" in files:
        try:
            return files["chat_template.jinja"].decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise Error(f"chat_template.jinja is not UTF-8: {error}") from None
    found = read_settings(files, "chat_template.json").get("chat_template") or settings.get(
        "chat_template"
    )
    if isinstance(found, list):
        found = {each.get("name"): each.get("template") for each in found}.get("default")
    if not isinstance(found, str):
        raise Error(
            "the model has no chat template, in chat_template.jinja or tokenizer_config.json; "
            "choose a model that was tuned for chat, such as an instruct model"
        )
    return found


def _compile_template(text: str) -> jinja2.Template:
    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    try:
        # These tags only mark the answers, for training.
        return environment.from_string(re.sub(r"(\{%-?\s*(?:end)?)generation\b", r"\1with", text))
    except jinja2.TemplateError as error:
        raise Error(f"the chat template cannot be read: {error}") from None
