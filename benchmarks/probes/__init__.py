"""Measurements that need a process of their own.

The scripts in this folder import as little as they can, and nothing from `benchmarks`, since
their own time and memory are counted. Each prints its findings as `probe NAME NUMBER`.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.common import BenchmarkError, Tensors

_FOLDER = Path(__file__).parent


def measure_command(*command: object) -> dict[str, float]:
    """What `launch.py` and the command found, by name."""
    words = [sys.executable, "-I", "-S", str(_FOLDER / "launch.py"), *map(str, command)]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(result.stderr.strip())
    lines = (line.split() for line in result.stdout.splitlines())
    return {line[1]: float(line[2]) for line in lines if line[:1] == ["probe"]}


def measure_script(name: str, *arguments: object) -> dict[str, float]:
    """The same for one of the scripts in this folder."""
    return measure_command(sys.executable, _FOLDER / f"{name}.py", *arguments)


def save_feeds(feeds: Tensors, folder: Path) -> list[str]:
    """Returns `NAME=FILE` for each, as the scripts and `kiln run` take them."""
    arguments = []
    for index, (name, array) in enumerate(feeds.items()):
        path = folder / f"input{index}.npy"
        np.save(path, array)
        arguments.append(f"{name}={path}")
    return arguments
