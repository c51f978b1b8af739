"""The public reader and writer of package files."""

import numpy as np
import pytest
import samples
import tensorkiln as tk
from harness import assert_same, make_model, node, random

FEEDS = {"left": random(2, 3), "right": random(2, 3, seed=1)}


@pytest.fixture
def blobs():
    return tk.compile(samples.difference()).blobs()


def test_every_kind_survives_loading_and_saving(blobs, tmp_path):
    words = np.array([["a", "é"]], object)
    extra = [
        tk.Blob.of_feed("left", words),
        tk.Blob.of_opaque("notes", b"\0\xff", executable="main"),
    ]
    tk.write_blobs(tmp_path / "model.kiln", blobs)
    tk.write_blobs(tmp_path / "extra.kiln", extra)
    tk.Package.load([tmp_path / "model.kiln", tmp_path / "extra.kiln"]).save(tmp_path / "all.kiln")

    metadata, flow, executable, feed, opaque = tk.read_blobs(tmp_path / "all.kiln")
    assert [anchor.name for anchor in metadata.metadata().anchors[:2]] == ["left", "right"]
    assert (flow.kind, executable.kind, executable.name) == ("flow", "executable", "main")
    assert_same(feed.tensor(), words)
    assert (opaque.name, opaque.payload(), opaque.executable()) == ("notes", b"\0\xff", "main")
    with pytest.raises(tk.Error, match="kind 'opaque' has no tensor"):
        opaque.tensor()


def test_a_mapped_tensor_cannot_be_written(tmp_path):
    tk.write_blobs(tmp_path / "w.kiln", [tk.Blob.of_tensor("w", random(4))])
    array = tk.read_blobs(tmp_path / "w.kiln")[0].tensor()
    assert_same(array, random(4))
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1


def test_anchors_can_be_renamed(blobs):
    metadata = blobs[0].metadata()
    blobs[0] = tk.Blob.of_metadata(metadata.renamed(metadata.anchors[0].handle, "a"))
    renamed = tk.Runner(tk.Package.from_blobs(blobs)).run(
        {"a": FEEDS["left"], "right": FEEDS["right"]}
    )
    assert_same(renamed, tk.Runner(tk.compile(samples.difference())).run(FEEDS))


def test_blobs_that_do_not_make_one_package_are_refused(blobs):
    other = tk.compile(make_model([node("Neg", "x", "y")], {"x": random(2)}, "y")).blobs()
    for wrong, message in [
        (blobs[1:], "the metadata blob is missing"),
        (blobs[:2], "executable 'main' is missing"),
        (blobs + other, "the metadata blob appears twice"),
        (other[:1] + blobs[1:], "does not describe the compiled code"),
        (blobs[:2] + other[2:], "does not match executable 'main'"),
        ([*blobs, "blob"], "expected a Blob"),
    ]:
        with pytest.raises(tk.Error, match=message):
            tk.Package.from_blobs(wrong)
