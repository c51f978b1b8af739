"""Writes a trace in the form of ONNX Runtime's profile."""

import json
import os
from pathlib import Path
from typing import Any

from tensorkiln._core import Trace
from tensorkiln._ort_providers import CPU_PROVIDER, CUDA_PROVIDER


def save_profile(trace: Trace, path: str) -> None:
    events = json.loads(trace.json())["traceEvents"]
    names = (event for event in events if event["name"] == "process_name" and event["ph"] == "M")
    on_cuda = {event["pid"] for event in names if event["args"]["name"].startswith("device cuda")}
    spans = [_convert(event, event["pid"] in on_cuda) for event in events if event["ph"] == "X"]
    Path(path).write_text(json.dumps(spans))


def _convert(event: dict[str, Any], is_on_cuda: bool) -> dict[str, Any]:
    times = {"ts": round(event["ts"]), "dur": round(event["dur"])}
    common = {"ph": "X", "pid": os.getpid(), "tid": event["tid"], **times}
    if event["cat"] == "user":
        return {"cat": "Session", "name": event["name"], "args": {}, **common}
    operator = event.get("args", {}).get("op_type", event["cat"])
    provider = CUDA_PROVIDER if is_on_cuda else CPU_PROVIDER
    details = {"op_name": operator, "provider": provider, "kernel": event["cat"]}
    return {"cat": "Node", "name": f"{event['name']}_kernel_time", "args": details, **common}
