"""The runner as a service: blocking and asynchronous calls, batching, and streams."""

from __future__ import annotations

import atexit
import os
from dataclasses import KW_ONLY, dataclass, field
from operator import index
from typing import TYPE_CHECKING, Any

from tensorkiln import _core

if TYPE_CHECKING:
    from collections.abc import Mapping
    from concurrent.futures import Future

    from typing_extensions import Self

    from tensorkiln._reading import Paths


@dataclass(frozen=True)
class Batching:
    """Joins requests into one run. The model must treat each row along `axis` on its own.

    Attributes:
        axis: The batch axis: its name, or its position in the inputs and outputs. Requests share a
            batch only if they agree on each input that lacks it.
        max_size: Rows in one run. With 0: the package's size for the axis if that is fixed, and
            otherwise 32.
        timeout: The longest that a request waits for its batch to fill, in seconds.
        padding: By input, the value that pads its other dynamic axes at their ends. The model must
            ignore it. An input with none is never padded, so requests are grouped by its shape.
    """

    axis: str | int
    _: KW_ONLY
    max_size: int = 0
    timeout: float = 0.001
    padding: Mapping[str, float] = field(default_factory=dict)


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


class Runner(_core.Runner):
    """Runs a package. Any number of threads may call it at once, and so may a forked child."""

    def __init__(
        self,
        package: _core.Package | Paths,
        *,
        threads: int = 0,
        replicas: int = 1,
        frozen_inputs: Mapping[str, Any] | None = None,
        batching: Batching | None = None,
        queue_size: int = 4096,
        trace: _core.Trace | None = None,
        plugins: Paths | None = None,
    ) -> None:
        """Loads the package. No thread starts until one is needed.

        Args:
            package: A `Package`, or the one or more files of one.
            threads: They share one run. With 0, the replicas divide the cores that the process
                may use.
            replicas: Instances that run side by side. They share one copy of the weights.
            frozen_inputs: Inputs that requests leave out, and new values for replaceable weights.
                They are copied.
            batching: How to join requests into one run.
            queue_size: How many requests may wait. One more is refused with `QueueFull`.
            trace: Receives the events of every run.
            plugins: The libraries that implement the package's custom operators.
        """
        if not isinstance(package, _core.Package):
            package = _core.Package.load(package)
        options = _core.RunnerOptions(
            index(threads), index(replicas), index(queue_size), trace, plugins
        )
        if batching is not None:
            axis = batching.axis if isinstance(batching.axis, str) else index(batching.axis)
            padding = {name: float(value) for name, value in batching.padding.items()}
            options.set_batching(axis, index(batching.max_size), float(batching.timeout), padding)
        super().__init__(package, options, frozen_inputs or {})

    def run_async(
        self,
        feeds: Mapping[str, Any],
        *,
        outputs: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Future[dict[str, Any]]:
        """Queues what `run` does. Do not write to the inputs until the future is done.

        `cancel()` takes a waiting request off the queue. If the request is running, it returns
        False, and the future becomes cancelled if the run stops in time.

        Raises:
            QueueFull: Too many requests are waiting.
            Cancelled: The runner is closed. Any other error goes to the future.
        """
        return _submit(self, feeds, outputs, timeout)

    def stream(self, feedback: Mapping[str, str], state: Mapping[str, Any] | None = None) -> Stream:
        """Starts a series of runs with a state of its own.

        Args:
            feedback: Maps outputs to the inputs that they become in the next run.
            state: The first values of those inputs, which are copied. Otherwise the first run
                must give them.
        """
        return Stream(self, dict(feedback), state or {})

    def statistics(self) -> Statistics:
        counts, latency, queue_time = self._statistics()
        return Statistics(**counts, latency=Latency(**latency), queue_time=Latency(**queue_time))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self.close(cancel=error_type is not None)


class Stream(_core.Stream):
    """Runs in which some outputs stay behind as the next run's inputs. See `Runner.stream`.

    They happen one at a time, in the order of the calls, and are never batched. One that fails
    leaves the state as it was.
    """

    def run_async(
        self,
        feeds: Mapping[str, Any],
        *,
        outputs: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Future[dict[str, Any]]:
        """Queues what `run` does, as `Runner.run_async` does."""
        return _submit(self, feeds, outputs, timeout)


# The futures that are not done.
_pending: set[Future[dict[str, Any]]] = set()


def _submit(
    target: _core.Runner | _core.Stream,
    feeds: Mapping[str, Any],
    outputs: Mapping[str, Any] | None,
    timeout: float | None,
) -> Future[dict[str, Any]]:
    # concurrent.futures brings in logging, which takes longer to import than all of Kiln.
    from tensorkiln._future import RequestFuture

    future = RequestFuture(_pending)
    future._submit(target, feeds, outputs, timeout)
    return future


def _cancel_pending() -> None:
    for future in list(_pending):
        future.cancel()


# A worker that finished a request any later would find no interpreter to report to.
atexit.register(_core.end_requests, _cancel_pending)
os.register_at_fork(after_in_child=_pending.clear)
