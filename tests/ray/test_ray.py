"""`tensorkiln.ray`, on a local cluster of two nodes."""

import json
import os
import signal
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import ray
import tensorkiln as tk
import tensorkiln.ray as kiln_ray
from harness import assert_same, random
from partitioning import cpus, layers
from server import inference

SMALL = tk.compile(layers(2, 8))


def workers(title):
    """The processes of this cluster, which is alone in its namespace, that run such an actor."""
    commands = Path("/proc").glob("[0-9]*/cmdline")
    return [int(path.parent.name) for path in commands if title.encode() in path.read_bytes()]


def test_a_model_larger_than_either_node(cluster):
    model = layers(8, 512)
    package = tk.compile(model, devices=cpus(2, "5MiB"), max_dims={"n": 16})
    assert sum(partition.memory_bytes for partition in package.partitions) > cluster
    runner = kiln_ray.PartitionedRunner(package)
    assert len(set(runner.nodes)) == 2

    requests = [{"x": random(rows, 512)} for rows in (1, 16, 3)]
    expected = [tk.Runner(tk.compile(model)).run(feeds) for feeds in requests]
    pending = [runner.submit(feeds) for feeds in requests]
    assert_same([{"relu7": ray.get(each["relu7"])} for each in pending], expected)
    with pytest.raises(tk.Error, match="input 'x' has shape"):
        runner.run({"x": random(1, 3)})
    with pytest.raises(tk.Error, match="the model's are"):
        runner.run({"y": random(1, 512)})

    os.kill(workers("ray::_Stage")[0], signal.SIGKILL)
    assert_same(runner.run(requests[0]), expected[0])
    runner.close()
    with pytest.raises(tk.Error, match=r"no room within 1 s: 'main' needs \d+ bytes"):
        kiln_ray.PartitionedRunner(tk.compile(model), timeout=1)


def test_a_partition_for_a_second_gpu_runs_on_the_one_that_its_actor_sees():
    model, feeds = layers(2, 8), {"x": random(3, 8)}
    devices = [{"name": "second", "backendName": "opencl", "deviceID": 1}]
    runner = kiln_ray.PartitionedRunner(tk.compile(model, devices=devices, max_dims={"n": 4}))
    assert_same(runner.run(feeds), tk.Runner(SMALL).run(feeds))
    runner.close()


def test_killing_a_worker_loses_and_repeats_no_row(tmp_path):
    x = random(2000, 8)
    blocks = np.array_split(np.arange(len(x)), 20)

    def read(batch):
        (block,) = batch["data"]
        # The second half waits for the kill, so that it comes in the middle of the job.
        while block >= 10 and not (tmp_path / "killed").exists():
            time.sleep(0.05)
        return {"row": blocks[block], "x": x[blocks[block]]}

    dataset = ray.data.from_numpy([np.array([block]) for block in range(20)])
    dataset = dataset.map_batches(read, batch_size=1, compute=ray.data.TaskPoolStrategy(size=1))
    rows, results, killed = [], [], None
    predictions = kiln_ray.predict(dataset, SMALL, batch_size=16, workers=2)
    for batch in predictions.iter_batches(batch_size=None, prefetch_batches=0):
        if killed is None:
            killed = workers("_BatchWorker")[0]
            os.kill(killed, signal.SIGKILL)
            (tmp_path / "killed").touch()
        rows.append(batch["row"])
        results.append(batch["relu1"])
    rows = np.concatenate(rows)
    assert sorted(rows) == list(range(len(x)))
    assert_same(np.concatenate(results), tk.Runner(SMALL).run({"x": x[rows]})["relu1"])


def post(body, path="/"):
    request = urllib.request.Request(f"http://127.0.0.1:8000{path}", json.dumps(body).encode())
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_a_deployment_serves_handles_and_http():
    from ray import serve

    serve.start(proxy_location="HeadOnly")
    options = {"batching": tk.Batching("n")}
    handle = serve.run(kiln_ray.application(SMALL, runner_options=options))
    feeds = {"x": random(3, 8)}
    expected = tk.Runner(SMALL).run(feeds)
    assert_same(handle.run.remote(feeds).result(), expected)
    status, outputs = post({"x": feeds["x"].tolist()})
    assert status == 200
    assert_same(np.float32(outputs["relu1"]), expected["relu1"])
    for body, words in [({"x": [[1]]}, "input 'x' has shape"), ([], "JSON object"), ({}, "'x'")]:
        status, answer = post(body)
        assert (status, words in answer["error"]) == (400, True)
    status, answer = post(inference(**feeds), "/v2/models/model/infer")
    assert_same(np.float32(answer["outputs"][0]["data"]), expected["relu1"].ravel())
    serve.shutdown()


def test_a_replica_takes_enough_requests_to_batch():
    from ray import serve

    serve.start(proxy_location="Disabled")
    # Only a full batch runs before the test's patience ends.
    options = {"batching": tk.Batching("n", max_size=24, timeout=3600)}
    handle = serve.run(kiln_ray.application(SMALL, runner_options=options))
    pending = [handle.run.remote({"x": random(1, 8)}) for _ in range(24)]
    assert {each.result(timeout_s=60)["relu1"].shape for each in pending} == {(1, 8)}
    serve.shutdown()
