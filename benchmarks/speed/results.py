"""What a speed run found. The table, the chart and the JSON file are views of this."""

from dataclasses import dataclass, field
from statistics import geometric_mean

ENGINE_TITLES = {"kiln": "Kiln", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    settings: str
    #: As a share of the largest output.
    error: float


@dataclass
class Row:
    case: str
    title: str
    threads: int
    gflop: float
    random_weights: bool
    #: By engine. Each engine that took part is in exactly one of these two.
    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def speedup(self, engine: str, peer: str) -> float | None:
        """How many times faster `engine` is than `peer`, if both were timed."""
        if engine not in self.timings or peer not in self.timings:
            return None
        return self.timings[peer].seconds / self.timings[engine].seconds


@dataclass(frozen=True)
class Results:
    processor: str
    #: By engine. The first is the subject, with which the others are compared.
    versions: dict[str, str]
    peak_gflops_per_core: float | None
    rows: list[Row]

    def by_threads(self) -> dict[int, list[Row]]:
        groups: dict[int, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.threads, []).append(row)
        return groups


def mean_speedup(rows: list[Row], engine: str, peer: str) -> float | None:
    """The geometric mean, or None if any case is missing: a partial mean would mislead."""
    speedups = [s for row in rows if (s := row.speedup(engine, peer)) is not None]
    return geometric_mean(speedups) if len(speedups) == len(rows) else None
