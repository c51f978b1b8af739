"""The record beside each stored package: its inputs, and the outputs that it first gave."""

import json

import numpy as np
from harness import make_model, node, random

# Marks a value that is no array: a sequence, a map, or an optional that holds nothing.
_JSON = "json "


def _plain(value):
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {"map": list(value.items())}
    return value if value is None else {"array": value.tolist(), "dtype": value.dtype.name}


def _rich(value):
    if isinstance(value, list):
        return [_rich(item) for item in value]
    if value is None:
        return None
    return dict(value["map"]) if "map" in value else np.array(value["array"], value["dtype"])


def write_record(path, feeds, outputs, runs):
    """The outputs are those of run number `runs`. A training step shows only in the next run."""
    arrays = {"runs": runs}
    for side, values in (("in ", feeds), ("out ", outputs)):
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                arrays[side + name] = value.astype(str) if value.dtype.hasobject else value
            else:
                arrays[_JSON + side + name] = json.dumps(_plain(value))
    np.savez_compressed(path, **arrays)


def read_record(path):
    """The feeds, the outputs, and the number of the run that gave them."""
    sides = {"in": {}, "out": {}}
    with np.load(path) as file:
        arrays = dict(file)
    runs = int(arrays.pop("runs", 1))
    for key, value in arrays.items():
        side, name = key.removeprefix(_JSON).split(" ", 1)
        sides[side][name] = _rich(json.loads(value.item())) if key.startswith(_JSON) else value
    return sides["in"], sides["out"], runs


def package_files(record):
    return sorted(record.parent.glob(f"{record.stem}.*.kiln"))


def example_plugin(build_folder):
    return build_folder / "examples" / "plugin" / "libminkowski.so"


def profiled_convolutions():
    """The model of format1/profile.yaml, and its input."""
    nodes = [
        node("Conv", "x full", "a", pads=[1, 1, 1, 1]),
        node("Relu", "a", "b"),
        node("Conv", "b depthwise", "c", group=16),
        node("Conv", "c pointwise", "y"),
    ]
    filters = {"full": random(16, 16, 3, 3), "depthwise": random(16, 1, 3, 3)}
    picture = {"x": random(1, 16, 12, 12)}
    return make_model(nodes, picture, "y", filters | {"pointwise": random(8, 16, 1, 1)}), picture
