"""Progress with the time left: a bar on a terminal, log lines elsewhere."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeRemainingColumn

Item = TypeVar("Item")

log = logging.getLogger(__name__)
console = Console(stderr=True)

SECONDS_BETWEEN_LINES = 15


def duration(seconds: float) -> str:
    """A span of time, no more exact than an estimate deserves."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    if seconds < 90 * 60:
        return f"{round(seconds / 60)} min"
    return f"{seconds / 3600:.1f} h"


def track(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield the items while showing how many have arrived."""
    if console.is_terminal:
        name, bar = Progress.get_default_columns()[:2]
        columns = (name, bar, MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True))
        with Progress(*columns, console=console, speed_estimate_period=3600) as progress:
            yield from progress.track(items, total=total, description=description)
        return

    started = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        now = time.monotonic()
        if done == total:
            log.info("%s: %d/%d, took %s", description, done, total, duration(now - started))
        elif now - last_line >= SECONDS_BETWEEN_LINES:
            left = (now - started) / done * (total - done)
            log.info("%s: %d/%d, about %s left", description, done, total, duration(left))
            last_line = now
        yield item
