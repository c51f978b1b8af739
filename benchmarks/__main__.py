"""Measures Kiln against its peers. Exit status: 0 done, 1 failed, 2 wrong usage."""

import argparse
import sys


def main() -> int:
    # Imported here so that a missing requirement gets advice instead of a traceback.
    from benchmarks import bfloat16, embedding, fetch, gpu, partition, scaling, startup, verify
    from benchmarks.common import BenchmarkError
    from benchmarks.distance import cdist, transe
    from benchmarks.generation import command as generation
    from benchmarks.generation import quality
    from benchmarks.gradients import command as gradients
    from benchmarks.int8 import accuracy, calibration, image_model
    from benchmarks.int8 import speed as int8_speed
    from benchmarks.reach import bundle, provider
    from benchmarks.serving import overhead, padding, server, throughput
    from benchmarks.speed import command as speed
    from benchmarks.wide import command as wide

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    commands = {
        "fetch": fetch,
        "speed": speed,
        "wide": wide,
        "bfloat16": bfloat16,
        "generation": generation,
        "generation-quality": quality,
        "startup": startup,
        "scaling": scaling,
        "verify": verify,
        "gpu": gpu,
        "partition": partition,
        "embedding": embedding,
        "throughput": throughput,
        "overhead": overhead,
        "padding": padding,
        "server": server,
        "bundle": bundle,
        "provider": provider,
        "int8-speed": int8_speed,
        "int8-model": image_model,
        "int8-accuracy": accuracy,
        "int8-calibration": calibration,
        "distance": cdist,
        "transe": transe,
        "gradients": gradients,
    }
    for name, module in commands.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(subparser)
        subparser.set_defaults(run=module.run)

    args = parser.parse_args()
    try:
        return 0 if args.run(args) else 1
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ModuleNotFoundError as missing:
        sys.exit(f"error: {missing}; run `pip install . -r benchmarks/requirements.txt`")
