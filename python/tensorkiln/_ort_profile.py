"""Writes a trace in the form of ONNX Runtime's profile."""

import json
import os
from pathlib import Path
from typing import Any

from tensorkiln._core import Trace
from tensorkiln._ort_providers import CPU_PROVIDER


def save_profile(trace: Trace, path: str) -> None:
    events = json.loads(trace.json())["traceEvents"]
    Path(path).write_text(json.dumps([_convert(event) for event in events if event["ph"] == "X"]))


def _convert(event: dict[str, Any]) -> dict[str, Any]:
    times = {"ts": round(event["ts"]), "dur": round(event["dur"])}
    common = {"ph": "X", "pid": os.getpid(), "tid": event["tid"], **times}
    if event["cat"] == "user":
        return {"cat": "Session", "name": event["name"], "args": {}, **common}
    operator = event.get("args", {}).get("op_type", event["cat"])
    details = {"op_name": operator, "provider": CPU_PROVIDER, "kernel": event["cat"]}
    return {"cat": "Node", "name": f"{event['name']}_kernel_time", "args": details, **common}
