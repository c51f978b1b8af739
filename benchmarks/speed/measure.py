"""Measures one case: checks each engine's answer, picks its best settings, then times it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from benchmarks import reference, report
from benchmarks.answers import require_close
from benchmarks.common import BenchmarkError, Tensors, progress
from benchmarks.engines import Settings, Workload, kiln, openvino, ort
from benchmarks.speed.results import Row, Timing
from benchmarks.speed.suite import CASES
from benchmarks.timing import best_times
from benchmarks.zoo.catalog import MODELS


class Engine(Protocol):
    def version(self) -> str: ...
    def settings(self, workload: Workload) -> Settings: ...


ENGINES: dict[str, Engine] = {"kiln": kiln, "onnxruntime": ort, "openvino": openvino}


@dataclass(frozen=True)
class _Contender:
    call: Callable[[], Tensors]
    settings: str
    error: float


def measure(
    name: str, engines: Sequence[str], thread_counts: Sequence[int], seconds: float
) -> list[Row]:
    """One row for each thread count. An engine that fails is recorded and the others go on."""
    case = CASES[name]
    model = MODELS[case.model]
    path, feeds = model.fetch(), model.feeds(*case.sizes)
    expected = reference.evaluate(path, feeds)
    workload = Workload(path, feeds, expected.sizes, case.transformer)

    settings: dict[str, Settings] = {}
    rows = []
    for threads in thread_counts:
        progress(f"{case.title}, {report.threads(threads)}")
        row = Row(name, case.title, threads, expected.gflop, model.has_random_weights())
        contenders = {}
        for engine in engines:
            try:
                if engine not in settings:
                    settings[engine] = ENGINES[engine].settings(workload)
                contenders[engine] = _fastest(settings[engine], threads, feeds, expected.outputs)
            except Exception as error:  # Each engine has its own exception types.
                row.failures[engine] = str(error)
        best = best_times({engine: c.call for engine, c in contenders.items()}, seconds)
        row.timings = {e: Timing(best[e], c.settings, c.error) for e, c in contenders.items()}
        rows.append(row)
    return rows


def _fastest(settings: Settings, threads: int, feeds: Tensors, expected: Tensors) -> _Contender:
    """The winner of a short heat among those settings that give the right answer."""
    right, problems = {}, []
    for label, load in settings.items():
        try:
            call = partial(load(threads), feeds)
            right[label] = _Contender(call, label, require_close(call(), expected))
        except Exception as error:
            problems.append(f"{label}: {error}")
            progress(f"  not timed with {problems[-1]}")
    if not right:
        raise BenchmarkError("; ".join(problems))
    if len(right) == 1:
        return next(iter(right.values()))
    heat = best_times({label: c.call for label, c in right.items()}, seconds=0, min_rounds=3)
    return right[min(heat, key=heat.__getitem__)]
