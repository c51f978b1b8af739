from __future__ import annotations

import re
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
        text = json.dumps(devices, default=_plain, ensure_ascii=False, indent=1)
        options.parse_devices(re.sub(r'"(?:[^"\\]|\\.)*"', _binary_unless_unicode, text))


def _binary_unless_unicode(string: re.Match[str]) -> str:
    """A name in a model may be any bytes, which YAML holds only in base 64."""
    if not re.search("[\\udc80-\\udcff]", string[0]):
        return string[0]
    import base64
    import json

    name = json.loads(string[0]).encode(errors="surrogateescape")
    return f'!!binary "{base64.b64encode(name).decode()}"'


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a device file cannot hold {value!r}")
