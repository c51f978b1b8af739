"""Checks every `#include` line against the table of layers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Each folder under src/ may include the folders named here, and whatever those may include.
LAYERS: dict[str, list[str]] = {
    "common/base": [],
    "common/op_defs": ["common/base"],
    "common/package": ["common/op_defs"],
    "common/registry": ["common/base"],
    "common/plugins": ["common/package"],
    "kernels/interface": ["common/package"],
    "kernels/plugin": ["kernels/interface", "common/plugins"],
    "kernels/portable": ["kernels/interface"],
    "kernels/cpu": ["kernels/portable"],
    "kernels/gpu": ["kernels/portable"],
    "runtime/core": ["kernels/plugin", "common/registry"],
    "runtime/bundle": ["kernels/interface"],
    "runtime/devices": ["runtime/core", "kernels/cpu", "kernels/gpu"],
    "runtime/serving": ["runtime/devices"],
    "runtime/session": ["runtime/devices"],
    "runtime/generation": ["runtime/devices"],
    "compiler/ir": ["common/op_defs"],
    "compiler/ops": ["compiler/ir", "common/plugins"],
    "compiler/yaml": ["common/base"],
    "compiler/passes": ["compiler/ops", "kernels/portable"],
    "compiler/autodiff": ["compiler/passes"],
    "compiler/frontend": ["compiler/ops"],
    # ONNX has a Gradient operator.
    "compiler/frontend/onnx": ["compiler/frontend", "compiler/autodiff"],
    "compiler/io": ["compiler/frontend/onnx"],
    # kernels/cpu has the bound on weights that keeps sums in 16 bits.
    "compiler/quantize": ["compiler/passes", "compiler/yaml", "kernels/cpu"],
    "compiler/lower": ["compiler/ops", "common/package", "common/registry"],
    "compiler/partition": ["compiler/lower", "compiler/passes", "compiler/yaml"],
    "compiler/backends": ["compiler/lower", "compiler/passes", "runtime/devices"],
    "compiler/generation": ["compiler/frontend", "compiler/passes"],
    "compiler/padding": ["compiler/passes"],
    "compiler/bundle": ["runtime/bundle", "runtime/devices"],
    "provider": ["compiler/frontend/onnx", "common/package"],
    "compiler/driver": [
        "compiler/padding",
        "compiler/generation",
        "compiler/backends",
        "compiler/io",
        "compiler/partition",
        "compiler/quantize",
        "runtime/serving",
    ],
}

# The public headers that the runtime library does not implement.
COMPILER_HEADERS = {
    f"kiln/{name}.h"
    for name in (
        "bundle",
        "compiler",
        "io",
        "model_info",
        "operators",
        "partition",
        "profile",
        "profiler",
        "quantize",
        "tune",
        "verify",
    )
}

# These see nothing under src/.
PUBLIC_FOLDERS = ("include", "tools", "python", "examples")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def reachable(layer: str) -> set[str]:
    return {layer}.union(*(reachable(below) for below in LAYERS[layer]))


def layer_of(path: str) -> str | None:
    return max((layer for layer in LAYERS if path.startswith(layer + "/")), key=len, default=None)


def sources(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in (".h", ".cc"))


def may_include(layer: str | None, header: str) -> bool:
    """`layer` is None for a file outside src/."""
    if ".." in header.split("/"):
        return False
    if header in COMPILER_HEADERS:
        return layer is None or layer.startswith(("compiler/", "provider"))
    target = layer_of(header)
    return target is None or (layer is not None and target in reachable(layer))


def check_file(path: Path, layer: str | None) -> Iterator[str]:
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        if (match := INCLUDE.match(line)) and not may_include(layer, match[1]):
            yield f"{path}:{number}: {layer or 'code outside src/'} may not include {match[1]}"


def violations(root: Path) -> Iterator[str]:
    for path in sources(root / "src"):
        if layer := layer_of(path.relative_to(root / "src").as_posix()):
            yield from check_file(path, layer)
        else:
            yield f"{path}: its folder is not in the table of layers"
    for folder in PUBLIC_FOLDERS:
        for path in sources(root / folder):
            yield from check_file(path, None)


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)) or None)
