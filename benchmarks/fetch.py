"""Download or export models into the cache, and print their paths."""

import argparse

from benchmarks import options
from benchmarks.common import BenchmarkError, progress
from benchmarks.zoo.catalog import MODELS


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--models", MODELS)


def run(args: argparse.Namespace) -> bool:
    succeeded = True
    for name in args.models:
        try:
            print(MODELS[name].fetch(), flush=True)
        except BenchmarkError as error:
            progress(f"{name}: {error}")
            succeeded = False
    return succeeded
