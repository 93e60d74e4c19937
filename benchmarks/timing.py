"""CPU time on one thread, so that ratios do not depend on the number of cores."""

import time

from threadpoolctl import threadpool_limits


def timed(function, repeats=1):
    """The least CPU seconds of several calls, and the result."""
    seconds = []
    with threadpool_limits(1):
        for _ in range(repeats):
            started = time.process_time()
            result = function()
            seconds.append(time.process_time() - started)
    return min(seconds), result
