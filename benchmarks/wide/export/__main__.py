# mypy: disable-error-code="import-not-found,misc"
"""Exports a set's missing models as FOLDER/NAME/model.onnx, each with its inputs.json."""

import argparse
import importlib
import sys
import traceback
import warnings
from pathlib import Path

import torch

from benchmarks.zoo import cache


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", help="a module of this package that has CASES")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only those of these that the set has")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    status = 0
    for name, case in importlib.import_module(f"{__package__}.{args.set}").CASES.items():
        if (args.folder / name).exists() or (args.names and name not in args.names):
            continue
        print(f"exporting {name}", file=sys.stderr)
        try:
            with cache.staged(args.folder / name) as staging:
                case.write(staging)
        except Exception:  # One model's failure should not cost the others.
            traceback.print_exc(limit=-3)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
