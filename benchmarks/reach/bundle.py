"""Bundles of real models: the size of a static program, and their speed against the package's."""

import argparse
import ctypes
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import report, timing
from benchmarks.answers import require_close
from benchmarks.common import MIB, BenchmarkError, Tensors
from benchmarks.engines import kiln
from benchmarks.int8 import data
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS

_CASES = {
    "MobileNetV2": ("mobilenetv2", (1,), False),
    "ResNet-50, int8": ("resnet50", (1,), True),
    "MiniLM-L6, 128 tokens": ("minilm", (1, 128), False),
}
_MAIN = '#include <stdio.h>\n#include "net.h"\nint main() { net(0, 0, 0); puts(net_error()); }\n'
_ALIGNMENT = 64


def configure(parser: argparse.ArgumentParser) -> None:
    data.add_argument(parser)
    parser.add_argument("--kiln", default="kiln", help="the kiln program")
    parser.add_argument("--seconds", type=float, default=4, help="for each row (default: 4)")


def run(args: argparse.Namespace) -> bool:
    rows = [[title, *_measure(*case, args)] for title, case in _CASES.items()]
    print(f"One thread, {report.processor()}\n")
    print(
        report.table(
            ["Model", "Program, MiB", "Weights, MiB", "ms", "Of the package's speed"], rows
        )
    )
    return True


def _measure(
    name: str, sizes: tuple[int, ...], in_int8: bool, args: argparse.Namespace
) -> list[str]:
    import tensorkiln as tk

    path, feeds = MODELS[name].fetch(), MODELS[name].feeds(*sizes)
    profile = tk.profile(path, args.data.calibration(name)) if in_int8 else None
    dims = {
        axis: size
        for anchor in kiln.compile_model(path).inputs
        for axis, size in zip(anchor.shape, feeds[anchor.name].shape, strict=True)
        if isinstance(axis, str)
    }
    package = kiln.compile_model(path, dims=dims, profile=profile)
    engine = kiln.load(package, 1)
    with cache.scratch() as folder:
        package.save(folder / "net.kiln")
        (folder / "main.cc").write_text(_MAIN)
        _call(args.kiln, "bundle", folder / "net.kiln", "-o", folder)
        _call("c++", folder / "main.cc", folder / "net.o", "-static", "-s", "-o", folder / "main")
        _call("c++", "-shared", folder / "net.o", "-o", folder / "net.so")
        files = [(folder / file).stat().st_size / MIB for file in ("main", "net.weights.bin")]
        bundle = _Bundle(folder, feeds, expected := engine(feeds))
    bundle.run()
    require_close(bundle.outputs, expected)
    best = timing.best_times({"bundle": bundle.run, "package": lambda: engine(feeds)}, args.seconds)
    times = [report.milliseconds(best["bundle"]), f"{best['package'] / best['bundle']:.0%}"]
    return [f"{size:.2f}" for size in files] + times


def _call(*command: object) -> None:
    result = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchmarkError(result.stderr)


class _Bundle:
    """It is loaded into this process, so that it can take turns with the package."""

    def __init__(self, folder: Path, feeds: Tensors, outputs: Tensors) -> None:
        macros = re.findall(r"#define NET_(\w+) (\d+)", (folder / "net.h").read_text())
        self._numbers = {name: int(number) for name, number in macros}
        self._regions = [self._region(name) for name in ("CONSTANT", "MUTABLE", "ACTIVATIONS")]
        self._regions[0][:] = np.fromfile(folder / "net.weights.bin", np.uint8)
        for name, value in feeds.items():
            self._tensor(name, value)[...] = value
        self.outputs = {name: self._tensor(name, like) for name, like in outputs.items()}
        self._library = ctypes.CDLL(str(folder / "net.so"))
        self._addresses = [ctypes.c_void_p(region.ctypes.data) for region in self._regions]

    def run(self) -> None:
        if self._library.net(*self._addresses) != 0:
            raise BenchmarkError("a bundle's run failed")

    def _region(self, name: str) -> NDArray[np.uint8]:
        size = self._numbers[f"{name}_MEM_SIZE"]
        memory = np.zeros(size + _ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % _ALIGNMENT :][:size]

    def _tensor(self, name: str, like: NDArray[Any]) -> NDArray[Any]:
        return np.ndarray(like.shape, like.dtype, self._regions[1].data, self._numbers[name])
