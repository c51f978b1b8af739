"""The Python environment that exports models, kept apart because PyTorch is large."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.common import BenchmarkError, progress
from benchmarks.zoo import cache

# conda-forge's CPU build is a fraction of the size of PyPI's, which brings CUDA along.
_CONDA_PACKAGES = ("python=3.11", "pip", "pytorch-cpu=2.9.1", "torchvision=0.24.*=cpu*")
_REQUIREMENTS = Path(__file__).parent / "export" / "requirements.txt"


def export_python() -> Path:
    """`$KILN_EXPORT_PYTHON` if set; otherwise the cache's interpreter, installed on first use."""
    if named := os.environ.get("KILN_EXPORT_PYTHON"):
        if (found := shutil.which(named)) is None:
            raise BenchmarkError(f"KILN_EXPORT_PYTHON is '{named}', which is not a program")
        return Path(found).absolute()

    prefix = cache.root() / "export-env"
    python = prefix / "bin" / "python"
    # An environment cannot be moved into place, so a stamp marks it as complete and current.
    stamp = prefix / "pins.txt"
    pins = "\n".join((*_CONDA_PACKAGES, _REQUIREMENTS.read_text()))
    if stamp.exists() and stamp.read_text() == pins:
        return python

    if shutil.which("micromamba") is None:
        raise BenchmarkError(
            "exporting needs PyTorch: put micromamba on PATH, or set KILN_EXPORT_PYTHON to an "
            f"interpreter that has torch 2.9, torchvision and the packages in {_REQUIREMENTS}"
        )
    progress(f"installing the export environment in {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ("--override-channels", "--channel", "conda-forge")
    _install("micromamba", "create", "--yes", "--quiet", "-p", prefix, *channel, *_CONDA_PACKAGES)
    _install(python, "-m", "pip", "install", "--quiet", "-r", _REQUIREMENTS)
    stamp.write_text(pins)
    return python


def _install(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise BenchmarkError(f"this failed: {' '.join(map(str, command))}")
