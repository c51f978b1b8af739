"""ONNX Runtime's execution providers, as names for Kiln's backends."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from tensorkiln._core import Error, device_count

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"


def get_all_providers() -> list[str]:
    return [CUDA_PROVIDER, CPU_PROVIDER]


def get_available_providers() -> list[str]:
    return get_all_providers() if device_count("cuda") else [CPU_PROVIDER]


def get_device() -> str:
    return "GPU" if device_count("cuda") else "CPU"


def choose_gpu(
    providers: Providers | None, provider_options: Sequence[Mapping[Any, Any]] | None
) -> int | None:
    """The CUDA device's number, or None if the CPU is the first provider that is available.

    It warns of those that are not, as ONNX Runtime does.
    """
    chosen: list[int | None] = []
    for index, provider in enumerate(providers or ()):
        name, options = (provider, {}) if isinstance(provider, str) else provider
        if name == CPU_PROVIDER:
            chosen.append(None)
        elif name == CUDA_PROVIDER and device_count("cuda"):
            listed = dict(enumerate(provider_options or ())).get(index, {})
            chosen.append(_device_id({**options, **listed}))
        else:
            warnings.warn(
                f"the provider '{name}' is not available, so it is left out", stacklevel=3
            )
    return chosen[0] if chosen else None


def describe_providers(gpu: int | None) -> dict[str, dict[str, str]]:
    """Each one's options, in order of preference."""
    cuda = {} if gpu is None else {CUDA_PROVIDER: {"device_id": str(gpu)}}
    return {**cuda, CPU_PROVIDER: {}}


def _device_id(options: dict[Any, Any]) -> int:
    number = str(options.pop("device_id", 0))
    for name in options:
        warnings.warn(f"Kiln's {CUDA_PROVIDER} has no option '{name}'", stacklevel=4)
    if not number.isdecimal():
        raise Error(f"device_id must be the number of a GPU, not '{number}'")
    return int(number)
