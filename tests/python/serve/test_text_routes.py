"""OpenAI's routes and /rerank, against the models run directly."""

import base64
import json

import numpy as np
import pytest
import tensorkiln as tk
from decoders import CHAT_FILES, write_folder
from encoders import LONGEST, Encoder, text_feeds, write_encoder
from harness import assert_same, run_onnxruntime
from server import Server
from tensorkiln.text import ChatTemplate

CLOSE = {"rtol": 1e-3, "atol": 2e-4}
TEXTS = ["a cat", "où est la gare ?", "x" * 200, "b"]
MESSAGES = [{"role": "user", "content": "hello"}]
GREEDY = {"model": "writer", "temperature": 0, "max_tokens": 24, "ignore_eos": True}
CHAT = GREEDY | {"messages": MESSAGES}
POOLINGS = {"mean": lambda x: x.mean(0), "cls": lambda x: x[0] / np.linalg.norm(x[0])}


def ranker():
    encoder = Encoder()
    return encoder.giving(logits=encoder.dense(encoder.mean(), 1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    write_encoder(folder / "mean")
    modules = [{"type": f"sentence_transformers.models.{x}"} for x in ("Pooling", "Normalize")]
    (write_encoder(folder / "cls", modules_json=modules) / "1_Pooling").mkdir()
    (folder / "cls/1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    write_encoder(folder / "ranker", ranker())
    write_folder(folder / "writer", **CHAT_FILES)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server(*sorted(folder.iterdir()), "--max-texts", 4) as server:
        yield server


@pytest.fixture(scope="module")
def answer(folder):
    """The prompt of `CHAT`, and the text of its answer."""
    generator = tk.Generator(tk.compile(folder / "writer"))
    template = ChatTemplate(generator.package)
    prompt = template.prompt(MESSAGES)
    tokens = generator.generate(prompt, max_tokens=24, stop_tokens=[])
    return prompt, "".join(template.tokenizer.stream(tokens))


def direct(model, text):
    return next(iter(run_onnxruntime(model, text_feeds(text[:LONGEST])).values()))[0]


@pytest.mark.parametrize("name", POOLINGS)
def test_embeddings_follow_the_folder(server, name):
    expected = np.array([POOLINGS[name](direct(Encoder().giving(), text)) for text in TEXTS])
    request = {"model": name, "input": TEXTS}
    reply = server.call("/v1/embeddings", request)
    assert_same(np.float32([each["embedding"] for each in reply["data"]]), expected, **CLOSE)
    assert reply["usage"]["prompt_tokens"] == 5 + 17 + LONGEST + 1
    request |= {"input": list(b"a cat"), "encoding_format": "base64"}
    text = server.call("/v1/embeddings", request)["data"][0]["embedding"]
    assert_same(np.frombuffer(base64.b64decode(text), "<f4"), expected[0], **CLOSE)


def test_rerank(server):
    scores = [direct(ranker(), "q" + text).item() for text in TEXTS[:2]]
    ranks = server.call("/rerank", {"model": "ranker", "query": "q", "texts": TEXTS[:2]})
    assert [each["index"] for each in ranks] == np.argsort(scores)[::-1].tolist()
    assert ranks[0]["score"] == pytest.approx(1 / (1 + np.exp(-max(scores))), 1e-3)


def test_a_chat_whole_and_streamed(server, answer):
    prompt, text = answer
    usage = {
        "prompt_tokens": len(prompt),
        "completion_tokens": 24,
        "total_tokens": len(prompt) + 24,
    }
    reply = server.call("/v1/chat/completions", CHAT | {"n": 2})
    assert [each["message"]["content"] for each in reply["choices"]] == [text, text]
    assert reply["choices"][0]["finish_reason"] == "length"

    streamed = CHAT | {"stream": True, "stream_options": {"include_usage": True}}
    *events, done, _ = server.call("/v1/chat/completions", streamed).split("\n\n")
    *pieces, last = (json.loads(event.removeprefix("data: ")) for event in events)
    assert "".join(each["choices"][0]["delta"]["content"] for each in pieces) == text
    assert (last["usage"], done) == (usage, "data: [DONE]")


def test_a_stop_string_ends_the_text_before_it(server, answer):
    _, text = answer
    stop = text[-5:-2]
    (choice,) = server.call("/v1/chat/completions", CHAT | {"stop": ["never", stop]})["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (text.split(stop)[0], "stop")


def test_a_seed_repeats_a_completion(server):
    def texts(seed):
        request = GREEDY | {"prompt": ["one", "two"], "temperature": 5, "seed": seed}
        return [choice["text"] for choice in server.call("/v1/completions", request)["choices"]]

    assert texts(1) == texts(1) != texts(2)


@pytest.mark.parametrize(
    ("path", "request_", "status", "message"),
    [
        ("embeddings", {"input": "a"}, 400, "needs 'model'"),
        ("embeddings", {"model": "mean", "input": []}, 400, "one or more"),
        ("embeddings", {"model": "mean", "input": ["a"] * 5}, 413, "the limit is 4"),
        ("embeddings", {"model": "mean", "input": [999]}, 400, "999"),
        ("embeddings", {"model": "mean", "input": "\ud800"}, 400, ""),
        ("embeddings", {"model": "mean", "input": "a", "dimensions": 65}, 400, "has only 64"),
        ("embeddings", {"model": "writer", "input": "a"}, 400, "no text encoder"),
        ("completions", {"model": "mean", "prompt": "a"}, 400, "model 'mean'"),
        ("completions", GREEDY | {"prompt": ""}, 400, "empty"),
        ("completions", GREEDY | {"prompt": "a", "logprobs": 1}, 400, "'logprobs', which is not"),
        ("chat/completions", CHAT | {"tools": [{}]}, 400, "'tools' is supported only as []"),
        ("chat/completions", CHAT | {"presence_penalty": 1}, 400, "supported only as 0"),
        ("chat/completions", CHAT | {"top_p": 2}, 400, "from 0 to 1"),
        ("chat/completions", CHAT | {"messages": [{"role": "tool"}]}, 400, "'role'"),
        ("chat/completions", CHAT | {"model": "other"}, 404, "no model 'other'"),
    ],
)
def test_what_is_not_supported_is_an_error(server, path, request_, status, message):
    assert message in server.refusal(f"/v1/{path}", request_, status=status)
