"""The Open Inference Protocol, and Triton's model repository."""

import gc
import gzip
import json
import subprocess
import weakref

import numpy as np
import onnx
import pytest
from harness import assert_same, random
from server import Server, command, inference, write_version
from serving import TABLE, ids, lookup
from tensorkiln.serve import _triton_config

HEADER = "Inference-Header-Content-Length"
LOOKUP, SCALE = "/v2/models/lookup/infer", "/v2/models/scale/infer"
X = random(2, 4)
CONFIG = """\
# As Triton's tutorials write it.
name: "scale"
platform: "onnxruntime_onnx"
max_batch_size: 8
input [ { name: "x", data_type: TYPE_FP32, dims: [ 4 ] } ]
output { name: "y" data_type: TYPE_FP32 dims: 4 label_filename: "labels.txt" }
dynamic_batching { preferred_batch_size: [ 4, 8 ] max_queue_delay_microseconds: 100 }
instance_group [ { kind: KIND_CPU, count: 2 } ]
optimization { graph { level: 1 } }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protocol")
    onnx.save(lookup(), folder / "lookup.onnx")
    write_version(folder / "models", 1)
    write_version(folder / "models", 3, "\ufeff" + CONFIG.replace("\n", "\r\n"))
    with Server(folder / "lookup.onnx", "--model-repository", folder / "models") as server:
        yield server


def scaled(server, path=SCALE):
    answer = server.call(path, inference(x=X))
    assert_same(np.float32(answer["outputs"][0]["data"]), X.ravel() * int(answer["model_version"]))
    return answer["model_version"]


def test_metadata_and_statistics(server):
    assert server.call("/v2/health/ready") == server.call("/v2/models/lookup/ready") == ""
    assert "binary_tensor_data" in server.call("/v2")["extensions"]
    described = {"name": "ids", "datatype": "INT64", "shape": [-1, -1]}
    assert server.call("/v2/models/lookup")["inputs"] == [described]
    config = server.call("/v2/models/scale/config")
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (8, [4])

    def rows():
        return server.call("/v2/models/scale/stats")["model_stats"][0]["inference_count"]

    before = rows()
    assert (scaled(server), rows()) == ("3", before + 2)
    assert "/v2/models/{name}/infer" in server.call("/openapi.json")["paths"]
    assert "POST /v1/embeddings" in server.call("/docs")


def test_json_binary_and_compressed_tensors(server):
    feeds = ids(2, 3)
    request = inference(**feeds) | {"id": "<é>", "outputs": [{"name": "sums"}]}
    answer = server.call(LOOKUP, request)
    assert (answer["id"], answer["outputs"][0]["data"]) == ("<é>", feeds["ids"].sum(1).tolist())
    packed = gzip.compress(json.dumps(request).encode())
    assert server.call(LOOKUP, packed, {"Content-Encoding": "gzip"}) == answer

    entry = {"name": "ids", "datatype": "INT64", "shape": [2, 3]}
    entry["parameters"] = {"binary_data_size": 48}
    head = json.dumps({"inputs": [entry], "parameters": {"binary_data_output": True}}).encode()
    response, body = server.exchange(LOOKUP, head + feeds["ids"].tobytes(), {HEADER: len(head)})
    expected = TABLE[feeds["ids"]].tobytes() + feeds["ids"].sum(1).tobytes()
    assert body[int(response.getheader(HEADER)) :] == expected
    assert server.exchange(SCALE, X[0].tobytes(), {HEADER: 0})[1].endswith((3 * X[0]).tobytes())


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"name": "other"}, 400, "no input 'other'; its inputs are 'ids'"),
        ({"datatype": "FP32"}, 400, "is INT64, not 'FP32'"),
        ({"shape": [2, 2]}, 400, "has shape [2, 2], but data of [2]"),
        ({"shape": [-1, 2]}, 400, "whole numbers"),
        ({"shape": [0, 2**40], "data": []}, 413, "larger than the limit"),
        ({"shape": [2]}, 400, "input 'ids' has shape"),
        ({"data": [1, 2.5]}, 400, "no value of INT64"),
        ({"data": [1, 2**64]}, 400, "no value of INT64"),
        ({"data": [1, "2"]}, 400, "not all INT64"),
        ({"data": [1, 99]}, 400, "99"),
        ({"data": None, "parameters": {"binary_data_size": 16}}, 400, "the body has only 0"),
        ({"parameters": {"shared_memory_region": "a"}}, 400, "is not supported"),
    ],
)
def test_a_bad_tensor_is_refused(server, changes, status, message):
    entry = {"name": "ids", "datatype": "INT64", "shape": [1, 2], "data": [1, 2]} | changes
    assert message in server.refusal(LOOKUP, {"inputs": [entry]}, status=status)


def test_a_bad_request_is_refused(server):
    for body in (b"{", b"\xff", b"[" * 100_000):
        assert "not valid JSON" in server.refusal(LOOKUP, body)
    assert "must be a number of bytes" in server.refusal(LOOKUP, b"{}", {HEADER: 3})
    assert "'sequence_id'" in server.refusal(
        LOOKUP, {"inputs": [], "parameters": {"sequence_id": 1}}
    )
    assert "max_batch_size is 8" in server.refusal(SCALE, inference(x=random(9, 4)))
    assert "no model 'a'" in server.refusal("/v2/models/a", status=404)
    assert "no version '1'" in server.refusal("/v2/models/scale/versions/1", status=404)
    assert "no repository" in server.refusal("/v2/repository/models/../load", b"", status=404)
    sent = {"parameters": {"file:1/model.onnx": ""}}
    assert "supported only" in server.refusal("/v2/repository/models/scale/load", sent)


def test_each_ignored_key_is_named(server):
    keys = [line.split("'")[3] for line in server.log().splitlines()]
    assert keys == [
        "output.label_filename",
        "dynamic_batching.preferred_batch_size",
        "optimization",
    ]


def test_versions_come_and_go(tmp_path):
    load = "/v2/repository/models/scale/load"
    write_version(tmp_path, 1, "version_policy { latest { num_versions: 2 } }")
    with Server("--model-repository", tmp_path) as server:
        write_version(tmp_path, 2)
        assert scaled(server) == "1"
        server.call(load, b"")
        assert (scaled(server), scaled(server, "/v2/models/scale/versions/1/infer")) == ("2", "1")
        (write_version(tmp_path, 3) / "scale/3/model.onnx").write_text("damaged")
        assert "model 'scale'" in server.refusal(load, b"")
        assert scaled(server) == "2"
        server.call("/v2/repository/models/scale/unload", b"")
        assert server.call("/v2/repository/index", b"") == [
            {"name": "scale", "state": "UNAVAILABLE"}
        ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("input {", "config.pbtxt"),
        ('name: "other"', "not its folder's name"),
        ('backend: "python"', "it is for 'python'"),
        ('input { name: "z" }', "input 'z', which the model lacks"),
        ('input { name: "x" data_type: TYPE_INT8 }', "the model's is TYPE_FP32"),
        ("version_policy { specific { versions: 7 } }", "version 7"),
        ('default_model_filename: "../../x"', "plain name"),
    ],
)
def test_a_wrong_configuration_stops_the_start(tmp_path, config, message):
    started = command("--model-repository", write_version(tmp_path, 1, config))
    result = subprocess.run(**started, capture_output=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_reading_a_configuration_makes_no_class_again():
    inner = weakref.ref(type(_triton_config.parse("dynamic_batching {}")[0].dynamic_batching))
    gc.collect()
    assert inner() is not None
