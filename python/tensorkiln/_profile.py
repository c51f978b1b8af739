from __future__ import annotations

from operator import length_hint
from typing import TYPE_CHECKING

from tensorkiln import _core
from tensorkiln._progress import ProgressBar
from tensorkiln._reading import model_source, reading_options

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from numpy.typing import ArrayLike

    from tensorkiln._reading import Model, Paths


def profile(
    model: Model,
    feeds: Iterable[Mapping[str, Any]],
    *,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    frozen_inputs: Mapping[str, ArrayLike] | None = None,
    plugins: Paths | None = None,
    bins: int = 1024,
    threads: int = 0,
    progress: bool | None = None,
) -> _core.Profile:
    """Runs a model over a data set, and records each float tensor's range and histogram.

    Args:
        model: As for `compile`, and so are `dims`, `input_shapes`, `frozen_inputs` and `plugins`.
        feeds: Dicts of inputs by name. They are read one at a time, and none is kept.
        bins: Of each histogram. KL calibration needs more than 255.
        threads: That share each run. With 0, every core that the process may use.
        progress: Whether to draw a bar on standard error. By default, if that is a terminal.

    Raises:
        Error: The model cannot be compiled, there are no feeds, or one does not suit the model or
            holds NaN or plus infinity.
    """
    require_many(feeds)
    options = reading_options(dims, input_shapes, frozen_inputs, plugins)
    profiler = _core.Profiler(model_source(model), options, bins, threads)
    total = length_hint(feeds)
    with ProgressBar("Profiling", progress) as bar:
        for index, inputs in enumerate(feeds):
            try:
                profiler.add(inputs)
            except _core.Error as error:
                raise _core.Error(f"feeds[{index}]: {error}") from None
            bar.show(index + 1, total)
    return profiler.profile()


def require_many(feeds: object) -> None:
    if hasattr(feeds, "keys"):
        raise _core.Error("feeds must be an iterable of dicts, not one dict; put it in a list")
