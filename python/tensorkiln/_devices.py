from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing import TypeAlias

    from tensorkiln import _core

    Devices: TypeAlias = str | PathLike[str] | Sequence[Mapping[str, Any]] | Mapping[str, Any]


def set_devices(options: _core.CompileOptions, devices: Devices) -> None:
    """Takes the path of a device file, or the lists and dicts that such a file would hold."""
    if isinstance(devices, str | PathLike):
        options.load_devices(devices)
    else:
        import json

        # JSON is YAML.
        options.parse_devices(json.dumps(devices, default=_plain, ensure_ascii=False, indent=1))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a device file cannot hold {value!r}")
