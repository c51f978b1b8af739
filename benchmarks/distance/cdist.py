"""Times the pairwise distances and their gradients against torch.cdist."""

import argparse
import json
import math
import subprocess
from dataclasses import asdict
from typing import Any

import numpy as np
import tensorkiln as tk
from onnx import TensorProto, helper

from benchmarks import options, report
from benchmarks.common import REPOSITORY, BenchmarkError, progress
from benchmarks.distance.cases import Case, norms
from benchmarks.timing import best_times, wait_until_quiet
from benchmarks.zoo.environment import export_python

_SHAPES = ((512, 4096, 256), (128, 14541, 200))
_DOMAIN = "ai.graphcore"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--metrics", ("L1", "L2"))
    parser.add_argument("--threads", type=options.count, default=2)
    parser.add_argument("--rounds", type=options.count, default=5, help="turns for each side")


def run(args: argparse.Namespace) -> bool:
    cases = [
        Case(*shape, int(metric[1]), backward)
        for metric in args.metrics
        for shape in _SHAPES
        for backward in (False, True)
    ]
    command = [str(export_python()), "-m", "benchmarks.distance.torch_cdist", str(args.threads)]
    pipe = subprocess.PIPE
    rows = []
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=REPOSITORY) as peer:
        for case in cases:
            labels = [
                f"L{case.order}",
                f"{case.m}, {case.n}, {case.k}",
                "forward and backward" if case.backward else "forward",
            ]
            progress(" ".join(labels))
            ours, theirs, version = _measure(case, peer, args)
            rows.append(
                [*labels, *map(report.milliseconds, (ours, theirs)), f"{theirs / ours:.2f}x"]
            )
    print(f"{report.processor()}, {report.threads(args.threads)}, PyTorch {version}\n")
    header = ["Metric", "M, N, K", "Pass", "Kiln, ms", "torch.cdist, ms", "Speedup"]
    print(report.table(header, rows, text_columns=3))
    return True


def _model(case: Case) -> bytes:
    name = f"L{case.order}Distance"
    nodes = [helper.make_node(name, ["a", "b"], ["d"], domain=_DOMAIN)]
    if case.backward:
        inputs = ["g", "a", "b"] + ["d"] * (case.order == 2)
        nodes.append(helper.make_node(f"{name}Grad", inputs, ["da", "db"], domain=_DOMAIN))
    graph = helper.make_graph(
        nodes,
        name,
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)
            for name, array in case.inputs().items()
        ],
        [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(_DOMAIN, 1)])
    return bytes(model.SerializeToString())


def _measure(
    case: Case, peer: "subprocess.Popen[str]", args: argparse.Namespace
) -> tuple[float, float, str]:
    """Kiln's best time, PyTorch's, and PyTorch's version."""
    runner = tk.Runner(tk.compile(_model(case)), threads=args.threads)
    inputs = case.inputs()
    answer = norms([np.asarray(result) for result in runner.run(inputs).values()])
    ours = theirs = math.inf
    for _ in range(args.rounds):
        ours = min(ours, best_times({"kiln": lambda: runner.run(inputs)}, 0, min_rounds=1)["kiln"])
        wait_until_quiet()
        reply = _take_turn(peer, case)
        theirs = min(theirs, reply["seconds"])
    if not np.allclose(answer, reply["norms"], rtol=1e-5):
        raise BenchmarkError(f"the norms of Kiln's results are {answer}, not {reply['norms']}")
    return ours, theirs, reply["version"]


def _take_turn(peer: "subprocess.Popen[str]", case: Case) -> Any:
    assert peer.stdin and peer.stdout
    print(json.dumps(asdict(case)), file=peer.stdin, flush=True)
    if not (line := peer.stdout.readline()):
        raise BenchmarkError("PyTorch's process ended early")
    return json.loads(line)
