"""Writes small packages that between them use each kind of blob, program and packed weight.

The files of package NAME are NAME.*.kiln, in order, and NAME.npz has its inputs and outputs.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import samples
import tensorkiln as tk
from harness import make_model, node, random
from partitioning import cpus, layers

folder = Path(sys.argv[1])
folder.mkdir()


def record(name, feeds):
    outputs = tk.Runner(sorted(folder.glob(f"{name}.*.kiln"))).run(feeds)
    arrays = {f"in {key}": value for key, value in feeds.items()}
    np.savez(folder / name, **arrays, **{f"out {key}": value for key, value in outputs.items()})


def store(name, model, feeds, **options):
    tk.compile(model, **options).save(folder / f"{name}.0.kiln")
    record(name, feeds)


image = {"image": np.load(samples.DIGITS_SAMPLE)}
store("digits", samples.DIGITS, image)

package = tk.compile(samples.DIGITS, replaceable="all")
extras = [tk.Blob.of_feed("image", image["image"][None]), tk.Blob.of_opaque("note", b"kept")]
tk.Package.from_blobs(package.blobs() + extras).save(
    folder / "replaceable.0.kiln", weights_file=folder / "replaceable.1.kiln"
)
record("replaceable", image)

convolutions = [
    node("Conv", "x full", "a", pads=[1, 1, 1, 1]),
    node("Relu", "a", "b"),
    node("Conv", "b depthwise", "c", group=16),
    node("Conv", "c pointwise", "y"),
]
filters = {"full": random(16, 16, 3, 3), "depthwise": random(16, 1, 3, 3)}
picture = {"x": random(1, 16, 12, 12)}
convnet = make_model(convolutions, picture, "y", filters | {"pointwise": random(8, 16, 1, 1)})
store("convolutions", convnet, picture)
everything = tk.QuantizeOptions(assert_all_quantized=True)
store("int8", convnet, picture, profile=tk.profile(convnet, [picture]), quantize=everything)

rows = {"x": random(3, 32)}
dense = layers(2, 32)
store("dynamic", dense, rows, quantize=replace(everything, activations="dynamic"))
for weights in ("float16", "int4"):
    store(weights, dense, rows, quantize=tk.QuantizeOptions(weights=weights))
store(
    "partitioned", dense, rows, devices={"devices": cpus(2), "flow": "balanced"}, max_dims={"n": 4}
)

bags = {"i": random(2, 5, dtype=np.int64, low=0, high=20)}
lookup = [node("Gather", "table i", "rows"), node("ReduceSum", "rows axis", "y")]
model = make_model(lookup, bags, "y", {"table": random(20, 8), "axis": np.array([1])})
store("table", model, bags, quantize=tk.QuantizeOptions(tables="uint4"))

regression = [node("MatMul", "x w", "p"), node("ReduceSumSquare", "p", "loss", keepdims=0)]
model = make_model(regression, rows, "loss", {"w": random(32, 2)})
tk.compile(model, training=tk.Training("loss", ["w"], optimizer=tk.Adam())).save(
    folder / "training.0.kiln"
)
trainer = tk.Runner(folder / "training.0.kiln")
trainer.run(rows)
trainer.save_checkpoint(folder / "training.1.kiln")
record("training", rows)

tk.profile(convnet, [picture], bins=8).save(folder / "profile.yaml")
