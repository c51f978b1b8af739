"""Times contenders in turn, so that a noisy machine treats them all alike."""

import math
import time
from collections.abc import Callable, Mapping

from benchmarks.common import BenchmarkError

_TURN_SECONDS = 0.15
_QUIET_SECONDS = 0.01
_QUIET_TIMEOUT_SECONDS = 5.0


def wait_until_quiet() -> None:
    """Returns once no thread of this process is using the processor.

    Thread pools spin for a while after their work ends, and would take cores from whoever is
    timed next. Turning the spinning off instead would make those engines slower than they are.
    """
    deadline = time.monotonic() + _QUIET_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - before < 0.05 * _QUIET_SECONDS:
            return
    raise BenchmarkError("an engine's idle threads never stop spinning, so timing would be unfair")


def best_times(
    contenders: Mapping[str, Callable[[], object]], seconds: float, min_rounds: int = 4
) -> dict[str, float]:
    """Each contender's quickest call, in seconds, from rounds that last about `seconds` in all.

    In each round, each contender has a turn of consecutive calls, which lets its caches warm.
    """
    best = dict.fromkeys(contenders, math.inf)
    order = list(contenders)
    deadline = time.perf_counter() + seconds
    rounds = 0
    while order and (rounds < min_rounds or time.perf_counter() < deadline):
        for name in order:
            wait_until_quiet()
            best[name] = min(best[name], _turn(contenders[name]))
        order.append(order.pop(0))
        rounds += 1
    return best


def _turn(call: Callable[[], object]) -> float:
    best = math.inf
    deadline = time.perf_counter() + _TURN_SECONDS
    while (start := time.perf_counter()) < deadline or best == math.inf:
        call()
        best = min(best, time.perf_counter() - start)
    return best
