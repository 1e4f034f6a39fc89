"""Time a piece of work."""

import time
from collections.abc import Callable


def fastest(work: Callable[[], object], tries: int = 3, budget: float = 8) -> float:
    """The least seconds of some tries. No further try begins once `budget` seconds are spent."""
    times: list[float] = []
    while len(times) < tries and sum(times) < budget:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
