"""Links a bundle named `net` into a program, and runs that."""

import re
import subprocess
from pathlib import Path

import numpy as np

DRIVER = Path(__file__).with_name("bundle_driver.c")
PLACEHOLDER = re.compile(r'#define \w+ (\d+) /\* (Input|Output) "(.*)", (\w+)\[(.*)\] \*/')


def call(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Program:
    def __init__(self, folder, compiler="c++", emulator=()):
        self.folder, self.path, self._emulator = Path(folder), Path(folder, "driver"), emulator
        self._header = (self.folder / "net.h").read_text()
        wrapping = "-Wl,--wrap=malloc,--wrap=aligned_alloc,--wrap=pthread_create"
        sources = "-I", folder, "-x", "c", DRIVER, "-x", "none", self.folder / "net.o"
        call(compiler, "-O1", *sources, "-static", "-s", wrapping, "-o", self.path)

    def run(self, feeds, threads=1, runs=2):
        """The outputs by name. It sets `allocations`, `threads_started` and `seconds`."""
        region = bytearray(int(re.search(r"MUTABLE_MEM_SIZE (\d+)", self._header)[1]))
        for name, x in self._tensors(region, "Input").items():
            x[...] = feeds[name]
        command = [*self._emulator, self.path, self.folder / "net.weights.bin", threads, runs]
        result = subprocess.run([*map(str, command)], input=region, capture_output=True)
        if result.returncode:
            raise RuntimeError(result.stderr.decode())
        self.allocations, self.threads_started, self.seconds = map(float, result.stderr.split())
        assert result.stdout[: self._inputs_end()] == region[: self._inputs_end()]
        return self._tensors(result.stdout, "Output")

    def _inputs_end(self):
        return min(int(x[0]) for x in PLACEHOLDER.findall(self._header) if x[1] == "Output")

    def _tensors(self, region, wanted):
        return {
            name.encode().decode("unicode_escape").encode("latin-1").decode(): np.ndarray(
                [*map(int, re.findall(r"\d+", shape))], dtype, region, int(offset)
            )
            for offset, role, name, dtype, shape in PLACEHOLDER.findall(self._header)
            if role == wanted
        }
