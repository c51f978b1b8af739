"""OpenAI's /v1/embeddings, and text-embeddings-inference's /rerank."""

from __future__ import annotations

import base64
import math
from typing import TYPE_CHECKING, Any

from tensorkiln.serve._encoder import Embedder, Encoded, Ranker, off_the_loop
from tensorkiln.serve._requests import (
    Endpoint,
    Limits,
    Members,
    Refusal,
    body_of,
    member,
    only,
    read_json,
    reply,
    texts_or_tokens,
)

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

    from tensorkiln.serve._catalog import Catalog

_EMBED: Members = {
    "model": member("string"),
    "input": member("string", "array", required=True, description="Texts or tokens"),
    "encoding_format": member("string", enum=["float", "base64"], default="float"),
    "dimensions": member("integer", minimum=1, maximum=2**31),
    "user": member("string"),
}
_RERANK: Members = {
    "model": member("string"),
    "query": member("string", required=True),
    "texts": member("array", required=True),
    "raw_scores": member("boolean", default=False, description="Leaves out the sigmoid"),
    "return_text": member("boolean", default=False),
    "truncate": only(True),
}


class Embeddings:
    def __init__(self, catalog: Catalog, limits: Limits) -> None:
        self._catalog, self._limits = catalog, limits

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "/v1/embeddings", "Embeds texts", self._embed, _EMBED),
            Endpoint("POST", "/rerank", "Ranks texts for a query", self._rerank, _RERANK),
        ]

    async def _embed(self, request: Request) -> Response:
        def encode(item: str | list[int]) -> Encoded:
            if isinstance(item, str):
                return embedder.encoder.encode(embedder.prompt + item)
            return item, [0] * len(item)

        given = read_json(body_of(request), _EMBED)
        model = self._catalog.find(request, given.get("model"))
        embedder: Embedder = model.part(Embedder)
        inputs = texts_or_tokens(given["input"], "input", self._limits.max_texts)
        items = await off_the_loop(lambda: [*map(encode, inputs)], len(body_of(request)))
        vectors = await embedder.embed(model, items, given.get("dimensions"))
        is_text = given["encoding_format"] == "base64"
        values = [
            base64.b64encode(v.tobytes()).decode() if is_text else v.tolist() for v in vectors
        ]
        data = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(values)]
        usage = dict.fromkeys(["prompt_tokens", "total_tokens"], sum(len(ids) for ids, _ in items))
        return reply({"object": "list", "model": model.name, "data": data, "usage": usage})

    async def _rerank(self, request: Request) -> Response:
        given = read_json(body_of(request), _RERANK)
        model = self._catalog.find(request, given.get("model"))
        ranker: Ranker = model.part(Ranker)
        query, texts = given["query"], given["texts"]
        if not all(isinstance(text, str) for text in texts):
            raise Refusal("'texts' must be a list of texts")
        texts_or_tokens(texts, "texts", self._limits.max_texts)
        characters = sum(len(query) + len(text) for text in texts)
        if characters > self._limits.max_body_bytes:
            raise Refusal("the query, once for each text, passes the limit on a body's size", 413)
        items = await off_the_loop(
            lambda: [ranker.encoder.encode(query, text) for text in texts], characters
        )
        scores = await ranker.score(model, items)
        ranks: list[dict[str, Any]] = []
        for index in sorted(range(len(texts)), key=lambda i: -scores[i]):
            score = scores[index] if given["raw_scores"] else (1 + math.tanh(scores[index] / 2)) / 2
            ranks.append({"index": index, "score": score})
            ranks[-1] |= {"text": texts[index]} if given["return_text"] else {}
        return reply(ranks)
