from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tensorkiln import _core
from tensorkiln._profile import require_many
from tensorkiln._progress import ProgressBar
from tensorkiln._quantize import set_quantize
from tensorkiln._reading import model_source, reading_options

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from os import PathLike
    from typing import Any, Literal

    from numpy.typing import ArrayLike

    from tensorkiln._quantize import QuantizeOptions
    from tensorkiln._reading import Model, Paths


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How good a model's outputs are.

    Attributes:
        error: The root mean square of an output's difference from the float model's, over that of
            the float model's. For integers, the share that differ. The worst output counts.
        top1: In percent. None without labels.
        score: Of the metric, if one was given.
        seconds: For one run, at best.
    """

    error: float
    top1: float | None
    score: float | None = None
    seconds: float = field(default=0, compare=False)


@dataclass(frozen=True, kw_only=True)
class LayerHarm:
    """What one layer costs in accuracy, and what became of it.

    Attributes:
        harm: `Quality.error` when only this layer is quantized or, if it cannot be, in bfloat16.
        keeps_float: Whether its precision is "float32" or "bfloat16".
    """

    name: str
    kind: str
    harm: float
    keeps_float: bool
    precision: str


@dataclass(frozen=True, kw_only=True)
class TradeOff:
    """One way to compile the model. Its title is Float, bfloat16, Mixed, Quantized or Tuned."""

    title: str
    float32_layers: int
    bfloat16_layers: int
    integer_layers: int
    quality: Quality


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What `tune` found. Printing it gives the tables.

    With no budget there is no package, and `profile` and `tuned` are of the wholly quantized model.

    Attributes:
        profile: It holds each layer's precision, so `compile` makes the package from it.
        layers: Those whose harm was measured, the most harmful first.
    """

    profile: _core.Profile
    layers: list[LayerHarm]
    in_float: Quality
    untuned: Quality
    tuned: Quality
    trade_offs: list[TradeOff]
    package: _core.Package | None = field(compare=False)

    def __str__(self) -> str:
        layers = [("Rank", "Layer", "Kind", "Error alone", "Precision")]
        for rank, layer in enumerate(self.layers, start=1):
            layers.append((str(rank), layer.name, layer.kind, f"{layer.harm:.3g}", layer.precision))
        header = ["Model", "Layers: float32", "bfloat16", "integer", "Time, ms", "Speed", "Error"]
        header += ["Top-1"] * (self.tuned.top1 is not None) + ["Metric"] * (
            self.tuned.score is not None
        )
        rows = [header, *map(self._cells, self.trade_offs)]
        totals = _table("<".ljust(len(header), ">"), rows)
        return totals if self.package is None else f"{_table('><<><', layers)}\n\n{totals}"

    def _cells(self, row: TradeOff) -> list[str]:
        quality = row.quality
        return [
            row.title,
            *map(str, (row.float32_layers, row.bfloat16_layers, row.integer_layers)),
            f"{quality.seconds * 1e3:.3f}",
            f"{self.in_float.seconds / quality.seconds:.2f}x",
            f"{quality.error:.3g}",
            *([] if quality.top1 is None else [f"{quality.top1:.2f}%"]),
            *([] if quality.score is None else [f"{quality.score:.4g}"]),
        ]


def tune(
    model: Model,
    feeds: Iterable[Mapping[str, Any]],
    *,
    profile: _core.Profile | str | PathLike[str] | None = None,
    max_error: float | None = None,
    max_top1_drop: float | None = None,
    labels: Iterable[ArrayLike] = (),
    metric: Callable[[list[dict[str, Any]]], float] | None = None,
    max_metric_drop: float | None = None,
    compute_type: Literal["float32", "bfloat16"] | None = None,
    quantize: QuantizeOptions | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    frozen_inputs: Mapping[str, ArrayLike] | None = None,
    plugins: Paths | None = None,
    ranking_runs: int = 8,
    threads: int = 0,
    timer: Callable[[_core.Package], float] | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Chooses float32, bfloat16 or int8 for each layer, for the least time within the budgets.

    If nothing is faster than float32, it chooses that. With no budget, it reports the trade-offs.

    Args:
        model: As for `compile`, and so are `quantize`, `dims`, `input_shapes`, `frozen_inputs` and
            `plugins`.
        feeds: Dicts of inputs by name. All are kept in memory, and the first is timed.
        profile: By default, one is made from the feeds.
        max_error: The most that `Quality.error` may be.
        max_top1_drop: The most that top-1 may fall, in percentage points. It needs labels.
        labels: For each dict, the right class of each row of the model's first output.
        metric: Scores a model by its outputs, which are a dict for each feed. Higher is better.
        max_metric_drop: The most that the metric may fall.
        compute_type: Rules bfloat16 in or out. By default it is used if it is fast here.
        ranking_runs: Layers are ranked on this many dicts. Budgets are always checked on all.
        threads: That share each run. With 0, every core that the process may use.
        timer: Gives a package's seconds for one run, in place of timing it on this machine.
        progress: Whether to draw a bar on standard error. By default, if that is a terminal.

    Raises:
        Error: The profile, the feeds or the labels do not suit the model.
    """
    require_many(feeds)
    options = reading_options(dims, input_shapes, frozen_inputs, plugins)
    set_quantize(options, profile, quantize)
    if compute_type is not None:
        options.set_compute_type(compute_type)
    data = model_source(model), feeds, _classes(labels)
    budgets = max_error, max_top1_drop, max_metric_drop
    with ProgressBar("Tuning", progress) as bar:
        tuned, layers, qualities, rows, package = _core.tune(
            *data, options, *budgets, ranking_runs, threads, bar.show, metric, timer
        )
    in_float, untuned, after = map(_quality, qualities)
    return Tuning(
        profile=tuned,
        layers=[
            LayerHarm(name=name, kind=kind, harm=harm, keeps_float=kept, precision=precision)
            for name, kind, harm, kept, precision in layers
        ],
        in_float=in_float,
        untuned=untuned,
        tuned=after,
        trade_offs=[
            TradeOff(
                title=title,
                float32_layers=floats,
                bfloat16_layers=halves,
                integer_layers=integers,
                quality=_quality(quality),
            )
            for title, floats, halves, integers, quality in rows
        ],
        package=package,
    )


def _quality(fields: tuple[float, float | None, float | None, float]) -> Quality:
    error, top1, score, seconds = fields
    return Quality(error=error, top1=top1, score=score, seconds=seconds)


def _classes(labels: Iterable[ArrayLike]) -> list[int]:
    import numpy as np

    arrays = [np.asarray(label) for label in labels]
    if any(array.dtype.kind not in "iu" for array in arrays):
        raise _core.Error("labels must be integers")
    return [label for array in arrays for label in array.ravel().tolist()]


def _table(alignment: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignment, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
