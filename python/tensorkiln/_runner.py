"""The runner as a service: blocking and asynchronous calls, batching, and streams."""

from __future__ import annotations

import atexit
import os
from operator import index
from typing import TYPE_CHECKING, Any

from tensorkiln import _core

if TYPE_CHECKING:
    from collections.abc import Mapping
    from concurrent.futures import Future

    from typing_extensions import Self

    from tensorkiln._reading import Paths
    from tensorkiln._serving import Batching, Statistics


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
        shares_cores: bool = False,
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
            shares_cores: Has each run wait its turn for cores, among the process's runners and
                generators that do so.
        """
        if not isinstance(package, _core.Package):
            package = _core.Package.load(package)
        options = _core.RunnerOptions(
            index(threads), index(replicas), index(queue_size), trace, plugins
        )
        options.shares_cores = bool(shares_cores)
        if batching is not None:
            axis = batching.axis if isinstance(batching.axis, str) else index(batching.axis)
            padding = {name: float(value) for name, value in batching.padding.items()}
            rows, tokens = index(batching.max_size), index(batching.max_tokens)
            options.set_batching(axis, rows, float(batching.timeout), padding, tokens)
        super().__init__(package, options, frozen_inputs or {})

    def run_async(
        self,
        feeds: Mapping[str, Any],
        *,
        outputs: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        device: str | None = None,
    ) -> Future[dict[str, Any]]:
        """Queues what `run` does. Do not write to the inputs until the future is done.

        `cancel()` takes a waiting request off the queue. If the request is running, it returns
        False, and the future becomes cancelled if the run stops in time.

        Raises:
            QueueFull: Too many requests are waiting.
            Cancelled: The runner is closed. Any other error goes to the future.
        """
        return _submit(self, feeds, outputs, timeout, device)

    def stream(self, feedback: Mapping[str, str], state: Mapping[str, Any] | None = None) -> Stream:
        """Starts a series of runs with a state of its own.

        Args:
            feedback: Maps outputs to the inputs that they become in the next run.
            state: The first values of those inputs, which are copied. Otherwise the first run
                must give them.
        """
        return Stream(self, dict(feedback), state or {})

    def statistics(self) -> Statistics:
        # Defining dataclasses takes milliseconds, which a start need not pay.
        from tensorkiln._serving import Latency, Statistics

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
        device: str | None = None,
    ) -> Future[dict[str, Any]]:
        """Queues what `run` does, as `Runner.run_async` does."""
        return _submit(self, feeds, outputs, timeout, device)


# The futures that are not done.
_pending: set[Future[dict[str, Any]]] = set()


def _submit(
    target: _core.Runner | _core.Stream,
    feeds: Mapping[str, Any],
    outputs: Mapping[str, Any] | None,
    timeout: float | None,
    device: str | None,
) -> Future[dict[str, Any]]:
    # concurrent.futures brings in logging, which takes longer to import than all of Kiln.
    from tensorkiln._future import RequestFuture

    future = RequestFuture(_pending)
    future._submit(target, feeds, outputs, timeout, device)
    return future


def _cancel_pending() -> None:
    for future in list(_pending):
        future.cancel()


# A worker that finished a request any later would find no interpreter to report to.
atexit.register(_core.end_requests, _cancel_pending)
os.register_at_fork(after_in_child=_pending.clear)
