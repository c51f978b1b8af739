"""A pytest plugin that keeps the models, packages, arrays and numbers that the tests make.

With `-p seeds --seeds FOLDER`, each goes to the folder of the fuzzer that reads its kind.
"""

import functools
import hashlib
from pathlib import Path

import onnx
import pytest
import tensorkiln as tk

MAX_BYTES = 16384
READERS = {".onnx": "onnx", ".kiln": "package", ".npy": "npy", ".txt": "text"}


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True)


@pytest.fixture(autouse=True)
def keep_seeds(request, monkeypatch, tmp_path):
    def keep(file):
        if file.suffix in READERS and file.is_file() and file.stat().st_size <= MAX_BYTES:
            data = file.read_bytes()
            folder = request.config.invocation_params.dir / request.config.getoption("--seeds")
            folder /= READERS[file.suffix]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)

    made = {}

    @functools.wraps(tk.compile)
    def compile_and_note(model, *, compile=tk.compile, **options):
        if isinstance(model, onnx.ModelProto):
            made["model"] = model
        made["package"] = compile(model, **options)
        return made["package"]

    monkeypatch.setattr(tk, "compile", compile_and_note)
    yield
    if "model" in made and made["model"].ByteSize() <= MAX_BYTES:
        (tmp_path / "last.onnx").write_bytes(made["model"].SerializeToString())
        if "package" in made:
            made["package"].save(tmp_path / "last.kiln")
    for file in tmp_path.rglob("*"):
        keep(file)
