"""Takes models from PyTorch, through its own ONNX exporter."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorkiln._core import Error

if TYPE_CHECKING:
    from collections.abc import Iterator


def is_torch_model(model: object) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or isinstance(model, str | bytes | Path):
        return False
    return isinstance(
        model, torch.nn.Module | torch.export.ExportedProgram | torch.onnx.ONNXProgram
    )


@contextmanager
def exported(model: Any, example_inputs: Any, dynamic_shapes: Any) -> Iterator[Path]:
    """Gives a temporary ONNX file, which unlike bytes may have more than 2 GiB of weights."""
    torch = sys.modules["torch"]
    if isinstance(model, torch.nn.Module):
        if example_inputs is None:
            raise Error("a torch.nn.Module needs example_inputs, to be exported with")
    elif example_inputs is not None or dynamic_shapes is not None:
        raise Error("example_inputs and dynamic_shapes do not apply to an exported model")

    if not isinstance(model, torch.onnx.ONNXProgram):
        arguments, keywords = _split(example_inputs)
        model = torch.onnx.export(
            model,
            arguments,
            kwargs=keywords,
            dynamic_shapes=dynamic_shapes,
            dynamo=True,
            verbose=False,
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exported.onnx")
        model.save(path)
        yield path


def _split(example_inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if example_inputs is None:
        return (), {}
    if isinstance(example_inputs, Mapping):
        return (), dict(example_inputs)
    is_several = isinstance(example_inputs, tuple | list)
    return tuple(example_inputs) if is_several else (example_inputs,), {}
