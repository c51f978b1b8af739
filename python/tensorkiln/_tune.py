from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tensorkiln import _core
from tensorkiln._profile import require_many
from tensorkiln._progress import ProgressBar
from tensorkiln._quantize import set_quantize
from tensorkiln._reading import model_source, reading_options

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from os import PathLike
    from typing import Any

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
    """

    error: float
    top1: float | None


@dataclass(frozen=True, kw_only=True)
class LayerHarm:
    """`harm` is `Quality.error` when only this layer is quantized."""

    name: str
    kind: str
    harm: float
    keeps_float: bool


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What `tune` found. Printing it gives the table.

    Attributes:
        profile: The one that was given, with the layers to keep in float. Pass it to `compile`.
        layers: Those that the options would quantize, the most harmful first.
    """

    profile: _core.Profile
    layers: list[LayerHarm]
    in_float: Quality
    untuned: Quality
    tuned: Quality

    def __str__(self) -> str:
        layers = [("Rank", "Layer", "Kind", "Error alone", "Precision")]
        for rank, layer in enumerate(self.layers, start=1):
            precision = "float" if layer.keeps_float else "quantized"
            layers.append((str(rank), layer.name, layer.kind, f"{layer.harm:.3g}", precision))
        totals = [("Model", "Layers in float", "Error", "" if self.tuned.top1 is None else "Top-1")]
        for title, count, quality in (
            ("Float", len(self.layers), self.in_float),
            ("Quantized", 0, self.untuned),
            ("Tuned", sum(layer.keeps_float for layer in self.layers), self.tuned),
        ):
            top1 = "" if quality.top1 is None else f"{quality.top1:.2f}%"
            totals.append((title, str(count), f"{quality.error:.3g}", top1))
        return f"{_table('><<><', layers)}\n\n{_table('<>>>', totals)}"


def tune(
    model: Model,
    feeds: Iterable[Mapping[str, Any]],
    *,
    profile: _core.Profile | str | PathLike[str],
    max_error: float | None = None,
    max_top1_drop: float | None = None,
    labels: Iterable[ArrayLike] = (),
    quantize: QuantizeOptions | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    frozen_inputs: Mapping[str, ArrayLike] | None = None,
    plugins: Paths | None = None,
    ranking_runs: int = 8,
    threads: int = 0,
    progress: bool | None = None,
) -> Tuning:
    """Finds the fewest layers to keep in float that bring a quantized model within a budget.

    Args:
        model: As for `compile`, and so are `profile`, `quantize`, `dims`, `input_shapes`,
            `frozen_inputs` and `plugins`.
        feeds: Dicts of inputs by name. All are kept in memory, since they are run many times.
        max_error: The most that `Quality.error` may be.
        max_top1_drop: The most that top-1 may fall, in percentage points. It needs labels.
        labels: For each dict, the right class of each row of the model's first output.
        ranking_runs: Layers are ranked on this many dicts. Budgets are always checked on all.
        threads: That share each run. With 0, every core that the process may use.
        progress: Whether to draw a bar on standard error. By default, if that is a terminal.

    Raises:
        Error: There is no budget, or the profile, the feeds or the labels do not suit the model.
    """
    require_many(feeds)
    options = reading_options(dims, input_shapes, frozen_inputs, plugins)
    set_quantize(options, profile, quantize)
    budgets = max_error, max_top1_drop
    source = model_source(model)
    with ProgressBar("Tuning", progress) as bar:
        tuned, layers, qualities = _core.tune(
            source, feeds, _classes(labels), options, *budgets, ranking_runs, threads, bar.show
        )
    in_float, untuned, after = (Quality(error=error, top1=top1) for error, top1 in qualities)
    harms = [
        LayerHarm(name=name, kind=kind, harm=harm, keeps_float=keeps_float)
        for name, kind, harm, keeps_float in layers
    ]
    return Tuning(profile=tuned, layers=harms, in_float=in_float, untuned=untuned, tuned=after)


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
