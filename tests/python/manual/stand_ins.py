"""Small files that stand for the reader's own, under the names that the manual uses."""

import numpy as np
import onnx
import tensorkiln as tk
from decoders import CHAT_FILES, write_folder
from harness import make_model, node, random
from PIL import Image

IMAGES = ("float32", ["batch", 3, 16, 16])
TOKENS = ("int64", ["batch", "sequence"])
SAMPLES = 4


def classifier(seed=0, with_loss=False):
    nodes = [
        node("Conv", "x conv1.weight", "stem", name="conv1"),
        node("Conv", "stem layer1.weight", "features", name="/layer1/conv"),
        node("Flatten", "features", "flat"),
        node("Gemm", "flat fc.weight fc.bias", "y", name="fc"),
    ]
    weights = {
        "conv1.weight": random(16, 3, 8, 8, seed=seed),
        "layer1.weight": random(16, 16, 9, 9, seed=seed),
        "fc.weight": random(16, 10, seed=seed),
        "fc.bias": random(10, seed=seed),
    }
    if not with_loss:
        return make_model(nodes, {"x": IMAGES}, "y", weights)
    nodes.append(node("SoftmaxCrossEntropyLoss", "y labels", "loss"))
    return make_model(nodes, {"x": IMAGES, "labels": ("int64", ["batch"])}, "loss", weights)


def encoder():
    nodes = [node("Mul", "input_ids attention_mask", "y")]
    return make_model(nodes, {"input_ids": TOKENS, "attention_mask": TOKENS}, "y")


def decoder():
    nodes = [
        node("Gather", "table token", "logits"),
        node("Concat", "past logits", "present", axis=0),
    ]
    inputs = {"token": ("int64", [1]), "past": ("float32", ["length", 64])}
    return make_model(nodes, inputs, "logits present", {"table": random(64, 64)})


def scaled():
    return make_model([node("Scale", "x", "y", domain="com.example")], {"x": IMAGES}, "y")


def write(folder):
    onnx.save(classifier(), folder / "model.onnx")
    onnx.save(classifier(seed=1), folder / "retrained.onnx")
    onnx.save(classifier(with_loss=True), folder / "loss.onnx")
    onnx.save(scaled(), folder / "scaled.onnx")
    onnx.save(encoder(), folder / "encoder.onnx")
    for name, model in {"model": classifier(), "encoder": encoder(), "decoder": decoder()}.items():
        tk.compile(model).save(folder / f"{name}.kiln")

    write_folder(folder / "llm", **CHAT_FILES)
    np.save(folder / "x.npy", random(1, 3, 16, 16))
    np.save(folder / "labels.npy", np.array([3]))
    (folder / "labels.txt").write_text("3\n" * SAMPLES)
    (folder / "samples").mkdir()
    (folder / "photos").mkdir()
    for seed in range(SAMPLES):
        np.save(folder / "samples" / f"{seed}.npy", random(1, 3, 16, 16, seed=seed))
        photo = Image.fromarray(random(16, 16, 3, dtype=np.uint8, low=0, high=256, seed=seed))
        photo.save(folder / "photos" / f"{seed}.jpg")
    photo.save(folder / "cat.jpg")
