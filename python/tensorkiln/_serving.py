"""How a runner batches requests, and what it counts."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping


@dataclass(frozen=True)
class Batching:
    """Joins requests into one run. The model must treat each row along `axis` on its own.

    Attributes:
        axis: The batch axis: its name, or its position in the inputs and outputs. Requests share a
            batch only if they agree on each input that lacks it.
        max_size: Rows in one run. With 0: the package's size for the axis if that is fixed, and
            otherwise 32, or 1,024 if it has a padding mask.
        timeout: The longest that a request waits for its batch to fill, in seconds.
        padding: By input, the value that pads its other dynamic axes at their ends. The model must
            ignore it. An input with none is never padded, so requests are grouped by its shape.
            The inputs that a padding mask covers need none.
        max_tokens: For a package with a padding mask: the real tokens in one run. With 0, 2,048.
    """

    axis: str | int
    _: KW_ONLY
    max_size: int = 0
    timeout: float = 0.001
    padding: Mapping[str, float] = field(default_factory=dict)
    max_tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class Latency:
    """In seconds. Percentiles are within 2% of the true ones."""

    mean: float
    p50: float
    p90: float
    p99: float
    max: float


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """Counted since the runner was made. Each request that has ended is in one of the first five.

    Attributes:
        refused: Those that met `QueueFull`.
        expired: Those that met `DeadlineExceeded`.
        waiting: Requests in the queue now.
        runs: Of the main program. A batch is one.
        latency: Of completed requests, from the call to the result.
        queue_time: Of the requests that went through the queue, from the call to their run.
    """

    completed: int
    failed: int
    refused: int
    expired: int
    cancelled: int
    waiting: int
    runs: int
    latency: Latency
    queue_time: Latency
