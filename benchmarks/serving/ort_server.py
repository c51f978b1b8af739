# mypy: disable-error-code="import-not-found, import-untyped"
"""ONNX Runtime behind Kiln's web stack: python -m benchmarks.serving.ort_server FOLDER PORT THREADS

It gives mean-pooled, normalized embeddings of one text. With one thread for a run, two run at once.
"""

import asyncio
import base64
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tokenizers
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from benchmarks.engines import ort


def main(folder: Path, port: int, threads: int) -> None:
    session = ort.open_session(folder / "onnx/model.onnx", ort.session_options(threads))
    reader = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    reader.padding = None
    tokenizer = reader.compile()
    pool = ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // threads, 1))

    async def embed(request: Request) -> Response:
        ids = np.array([tokenizer.encode((await request.json())["input"]).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        (tokens,) = await asyncio.wrap_future(pool.submit(session.run, None, feeds))
        mean = tokens[0].mean(0)
        text = base64.b64encode((mean / np.linalg.norm(mean)).tobytes()).decode()
        return JSONResponse({"data": [{"index": 0, "embedding": text}]})

    app = Starlette(routes=[Route("/v1/embeddings", embed, methods=["POST"])])
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error", access_log=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
