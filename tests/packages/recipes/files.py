"""Each kind of blob, program and file, around small whole models."""

from dataclasses import replace

import numpy as np
import samples
import tensorkiln as tk
from harness import make_model, node, random
from partitioning import cpus, layers
from stored import profiled_convolutions

ROWS = {"x": random(3, 32)}
EVERYTHING = tk.QuantizeOptions(assert_all_quantized=True)


def digits(store):
    image = {"image": np.load(samples.DIGITS_SAMPLE)}
    store("digits", samples.DIGITS, image)
    package = tk.compile(samples.DIGITS, replaceable="all")
    extras = [tk.Blob.of_feed("image", image["image"][None]), tk.Blob.of_opaque("note", b"kept")]
    tk.Package.from_blobs(package.blobs() + extras).save(
        store.folder / "replaceable.0.kiln", weights_file=store.folder / "replaceable.1.kiln"
    )
    store.record("replaceable", image)


def convolutions(store):
    model, picture = profiled_convolutions()
    store("convolutions", model, picture)
    store("int8", model, picture, profile=tk.profile(model, [picture]), quantize=EVERYTHING)
    tk.profile(model, [picture], bins=8).save(store.folder / "profile.yaml")


def dense(store):
    model = layers(2, 32)
    store("dynamic", model, ROWS, quantize=replace(EVERYTHING, activations="dynamic"))
    # Weights this small fold to float32, so `weight_only` is what stores float16.
    for weights in ("float16", "int4"):
        store(weights, model, ROWS, quantize=tk.QuantizeOptions(weights=weights))
    devices = {"devices": cpus(2), "flow": "balanced"}
    store("partitioned", model, ROWS, devices=devices, max_dims={"n": 4})


def table(store):
    bags = {"i": random(2, 5, dtype=np.int64, low=0, high=20)}
    lookup = [node("Gather", "table i", "rows"), node("ReduceSum", "rows axis", "y")]
    model = make_model(lookup, bags, "y", {"table": random(20, 8), "axis": np.array([1])})
    store("table", model, bags, quantize=tk.QuantizeOptions(tables="uint4"))


def training(store):
    nodes = [node("MatMul", "x w", "p"), node("ReduceSumSquare", "p", "loss", keepdims=0)]
    model = make_model(nodes, ROWS, "loss", {"w": random(32, 2)})
    package = tk.compile(model, training=tk.Training("loss", ["w"], optimizer=tk.Adam()))
    package.save(store.folder / "training.0.kiln")
    trainer = tk.Runner(package)
    trainer.run(ROWS)
    trainer.save_checkpoint(store.folder / "training.1.kiln")
    store.record("training", ROWS)
