# mypy: disable-error-code="import-not-found"
"""The ways to obtain a model. Each fills a folder with `model.onnx` and `origin.json`."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import REPOSITORY, BenchmarkError
from benchmarks.zoo.environment import export_python


@dataclass(frozen=True)
class Published:
    """A file on Hugging Face, unchanged."""

    repository: str
    file: str

    def download(self) -> str:
        """Returns its path in Hugging Face's cache."""
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Read on import.
        from huggingface_hub import hf_hub_download

        try:
            return str(hf_hub_download(self.repository, self.file))
        except OSError as error:
            raise BenchmarkError(f"cannot fetch {self.repository}/{self.file}: {error}") from error

    def write(self, folder: Path) -> None:
        shutil.copyfile(self.download(), folder / "model.onnx")
        _write_origin(folder, source=f"{self.repository}/{self.file}", weights="trained")


@dataclass(frozen=True)
class Exported:
    """A PyTorch checkpoint on Hugging Face, exported by a recipe of `benchmarks.zoo.export`."""

    recipe: str
    repository: str
    dynamo: bool = False
    allow_random: bool = False

    def write(self, folder: Path) -> None:
        command = [str(export_python()), "-m", "benchmarks.zoo.export"]
        command += [self.recipe, self.repository, str(folder)]
        if self.dynamo:
            command.append("--dynamo")
        if self.allow_random:
            command.append("--allow-random")
        # The exporters print pages of warnings, which matter only on failure.
        result = subprocess.run(
            command,
            cwd=REPOSITORY,
            env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            tail = "\n".join(result.stdout.splitlines()[-30:])
            raise BenchmarkError(f"exporting {self.repository} failed:\n{tail}")


@dataclass(frozen=True)
class Generated:
    """A synthetic model, which `build` writes to the path that it is given."""

    build: Callable[[Path], None]

    def write(self, folder: Path) -> None:
        self.build(folder / "model.onnx")
        _write_origin(folder, source="synthetic", weights="random")


def _write_origin(folder: Path, **origin: str) -> None:
    (folder / "origin.json").write_text(json.dumps(origin) + "\n")
