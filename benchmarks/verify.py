"""Check Kiln's answers on the zoo against ONNX Runtime's, with a line for each check."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import checks, options
from benchmarks.engines import kiln
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS, Model

_Check = Callable[[checks.Subject], str]

_SPECIAL_CHECKS: dict[str, dict[str, _Check]] = {
    "resnet18": {"new checkpoint": checks.second_checkpoint},
    "minilm": {"padded batches": checks.padded_batches, "new checkpoint": checks.second_checkpoint},
    "gpt2-past": {"greedy tokens": checks.greedy_tokens},
    "gpt2-past-dynamo": {"greedy tokens": checks.greedy_tokens},
    "matmul-stack": {"compile memory": checks.compile_memory},
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--models", MODELS)
    parser.add_argument(
        "--images",
        type=Path,
        metavar="LIST",
        help="also compare ResNet-50's top-1 class on these: one relative path starts each line",
    )


def run(args: argparse.Namespace) -> bool:
    print(f"Kiln {kiln.version()}")
    outcomes = []
    for name in args.models:
        with cache.scratch() as folder:
            subject = checks.Subject(MODELS[name], folder)
            outcomes.append(_report(subject, "compiles", checks.compiles))
            if outcomes[-1]:
                planned = _plan(MODELS[name], args.images)
                outcomes += [_report(subject, label, check) for label, check in planned.items()]
    print(f"{sum(outcomes)} of {len(outcomes)} checks passed")
    return all(outcomes)


def _plan(model: Model, images: Path | None) -> dict[str, _Check]:
    planned: dict[str, _Check] = {
        f"at {' x '.join(map(str, sizes))}": partial(checks.matches_reference, sizes=sizes)
        for sizes in model.sizes
    }
    planned["1 and 2 threads"] = checks.same_bits_on_any_threads
    if model.name == "resnet50" and images is not None:
        planned["top-1"] = partial(checks.top1_agreement, listing=images)
    return planned | _SPECIAL_CHECKS.get(model.name, {})


def _report(subject: checks.Subject, label: str, check: _Check) -> bool:
    try:
        passed, detail = True, check(subject)
    except Exception as error:  # One failure must not hide the remaining checks.
        passed, detail = False, " ".join(str(error).split()) or repr(error)
    status = "ok" if passed else "FAIL"
    print(f"{status:4}  {subject.model.name:22}  {label:16}  {detail}", flush=True)
    return passed
