from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from tensorkiln import _core


class RequestFuture(Future[dict[str, Any]]):
    """It is done only once the runner has let go of the request's inputs and outputs."""

    def __init__(self, pending: set[Future[dict[str, Any]]]) -> None:
        """It is in `pending` while the runner has its request."""
        super().__init__()
        self._pending = pending
        self._stop = _core.StopSource()

    def _submit(
        self,
        target: _core.Runner | _core.Stream,
        feeds: Mapping[str, Any],
        outputs: Mapping[str, Any] | None,
        timeout: float | None,
        device: str | None,
    ) -> None:
        self._pending.add(self)
        try:
            target._submit(feeds, outputs, timeout, self._stop, self._finish, device)
        except BaseException as error:
            self._pending.discard(self)
            is_refusal = isinstance(error, _core.QueueFull | _core.Cancelled)
            if is_refusal or not isinstance(error, _core.Error):
                raise
            self.set_exception(error)

    def cancel(self) -> bool:
        # A request that is still in the queue finishes within this call.
        self._stop.request_stop()
        return self.cancelled()

    def _finish(self, outcome: dict[str, Any] | BaseException) -> None:
        self._pending.discard(self)
        if isinstance(outcome, dict):
            self.set_result(outcome)
        elif isinstance(outcome, _core.Cancelled) and self._stop.stop_requested:
            try:
                super().cancel()
            finally:
                self.set_running_or_notify_cancel()
        else:
            self.set_exception(outcome)
