"""Gives the program of make_package.py new weights, and runs it in three ways."""

import argparse
from pathlib import Path

import numpy as np
import tensorkiln as tk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    weights = tk.Blob.of_tensor("weights", np.array([2, 3], np.float32))
    package = tk.Package.from_blobs([*tk.read_blobs(parser.parse_args().program), weights])
    feeds = {"A": np.array([1, 2], np.float32), "B": np.array([10, 20], np.float32)}

    runner = tk.Runner(package)
    print("blocking:", *runner.run(feeds)["output"])
    print("asynchronous:", *runner.run_async(feeds).result()["output"])

    session = tk.Session(package)
    main_anchors = tk.AnchorFilter.by_flow("main")
    session.bind_inputs(main_anchors, lambda anchor: feeds[anchor.name])
    session.bind_outputs(main_anchors, lambda _, output: print("callbacks:", *output))
    session.run_flow("load")
    session.run_flow("main")


if __name__ == "__main__":
    main()
