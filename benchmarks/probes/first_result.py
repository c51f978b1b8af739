# mypy: disable-error-code="import-not-found,import-untyped"
"""first_result.py ENGINE MODEL THREADS NAME=FILE...: loads a model and runs it once."""

import sys
import time

import numpy as np


def main(engine: str, model: str, threads: str, *inputs: str) -> None:
    numpy_imported = time.monotonic()
    feeds = {name: np.load(file) for name, file in (item.split("=", 1) for item in inputs)}
    # The engine stays in a variable so that its teardown comes after the clock is read.
    if engine == "kiln":
        import tensorkiln

        runner = tensorkiln.Runner(model, threads=int(threads))
        runner.run(feeds)
    else:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(threads)
        if engine == "onnxruntime-prepacked":
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.run(None, feeds)
    print("probe answered", time.monotonic())
    print("probe numpy_imported", numpy_imported)


if __name__ == "__main__":
    main(*sys.argv[1:])
