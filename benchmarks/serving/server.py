# mypy: disable-error-code="import-not-found, import-untyped"
"""`kiln serve` over loopback: embeddings a second for 16 clients, and the cost of a request."""

import argparse
import asyncio
import base64
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import options, report
from benchmarks.answers import require_close
from benchmarks.common import REPOSITORY, BenchmarkError
from benchmarks.int8 import data
from benchmarks.serving.overhead import write_relu
from benchmarks.zoo import cache

_CLIENTS = 16
_KILN = "kiln serve"
_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "INFINITY_ANONYMOUS_USAGE_STATS": "0", "HF_HUB_OFFLINE": "1"}


def configure(parser: argparse.ArgumentParser) -> None:
    data.add_argument(parser)
    parser.add_argument("--kiln", default="kiln", help="the kiln program")
    parser.add_argument("--infinity", help="the infinity_emb program, to time it too")
    parser.add_argument("--seconds", type=float, default=2, help="of one server's turn")
    parser.add_argument("--rounds", type=options.count, default=5)


def run(args: argparse.Namespace) -> bool:
    texts = random.Random(0).sample([text for pair in args.data.pairs() for text in pair[:2]], 2000)
    bodies = [{"model": "minilm", "input": text, "encoding_format": "base64"} for text in texts]
    with cache.scratch() as scratch, ExitStack() as stack:
        folder, relu = _download(scratch / "minilm"), write_relu(scratch / "relu.onnx")
        commands = _commands(args, folder, relu)
        ports = {name: stack.enter_context(_serving(each)) for name, each in commands.items()}
        rates: dict[str, list[float]] = {name: [] for name in ports}
        expected: dict[int, Any] = {}
        for _ in range(args.rounds):
            for name, port in ports.items():
                rate, answers = asyncio.run(_load(port, bodies, args.seconds))
                rates[name].append(rate)
                for index, answer in answers:
                    text = json.loads(answer)["data"][0]["embedding"]
                    vector = {"embedding": np.frombuffer(base64.b64decode(text), np.float32)}
                    require_close(vector, expected.setdefault(index, vector))
                time.sleep(0.5)  # Its threads stop spinning.
        latency = asyncio.run(_median_latency(ports[_KILN]))

    medians = {name: statistics.median(samples) for name, samples in rates.items()}
    peer = max(rate for name, rate in medians.items() if name != _KILN)
    rows = [[name, f"{rate:.0f}", f"{rate / peer:.2f}x"] for name, rate in medians.items()]
    print(f"{_CLIENTS} clients, {report.processor()}\n")
    print(report.table(["Server", "Requests/s", "Of the best peer"], rows))
    print(f"\nA request to a model of one small node takes a median of {latency * 1e3:.2f} ms.")
    return True


def _download(folder: Path) -> Path:
    from huggingface_hub import snapshot_download

    snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2",
        local_dir=folder,
        allow_patterns=["*.json", "model.safetensors"],
    )
    snapshot_download("Xenova/all-MiniLM-L6-v2", local_dir=folder, allow_patterns="onnx/model.onnx")
    return folder


def _commands(args: argparse.Namespace, folder: Path, relu: Path) -> dict[str, list[Any]]:
    """None stands for the port."""
    peer = [sys.executable, "-m", "benchmarks.serving.ort_server", folder, None]
    commands = {
        "ONNX Runtime, every core for each run": [*peer, len(os.sched_getaffinity(0))],
        "ONNX Runtime, a run on each core": [*peer, 1],
        _KILN: [args.kiln, "serve", folder, relu, "--port", None],
    }
    if args.infinity:
        model = ["--model-id", folder, "--served-model-name", "minilm", "--dtype", "float32"]
        address = ["--host", "127.0.0.1", "--url-prefix", "/v1", "--port", None]
        quiet = ["--device", "cpu", "--no-bettertransformer", "--log-level", "error"]
        commands["infinity-emb"] = [args.infinity, "v2", *model, *address, *quiet]
    return commands


@contextmanager
def _serving(command: Sequence[Any]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    words = [str(port if word is None else word) for word in command]
    environment = os.environ | _NO_TELEMETRY
    with subprocess.Popen(words, cwd=REPOSITORY, env=environment, stdout=sys.stderr) as process:
        try:
            while not _accepts(port):
                if process.poll() is not None:
                    raise BenchmarkError(f"'{words[0]}' ended with status {process.returncode}")
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class _Connection:
    """The least HTTP that will do, since the clients share the server's cores."""

    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        self._reader, self._writer = streams

    async def post(self, path: str, content: object) -> bytes:
        body = json.dumps(content).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self._writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        reply = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        answer = await self._reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
        if reply.split()[1] != b"200":
            raise BenchmarkError(f"a server refused a request: {answer!r}")
        return answer

    def close(self) -> None:
        self._writer.close()


async def _load(
    port: int, bodies: Sequence[object], seconds: float
) -> tuple[float, list[tuple[int, bytes]]]:
    """Requests a second, and each answer with the index of its body."""
    answers: list[tuple[int, bytes]] = []

    async def client(index: int) -> None:
        connection = _Connection(await asyncio.open_connection("127.0.0.1", port))
        while time.perf_counter() - start < seconds:
            answers.append((index, await connection.post("/v1/embeddings", bodies[index])))
            index = (index + _CLIENTS) % len(bodies)
        connection.close()

    start = time.perf_counter()
    await asyncio.gather(*map(client, range(_CLIENTS)))
    return len(answers) / (time.perf_counter() - start), answers


async def _median_latency(port: int) -> float:
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}]}
    connection, times = _Connection(await asyncio.open_connection("127.0.0.1", port)), []
    for _ in range(2000):
        start = time.perf_counter()
        await connection.post("/v2/models/relu/infer", request)
        times.append(time.perf_counter() - start)
    connection.close()
    return statistics.median(times)
