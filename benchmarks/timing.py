"""CPU time on one thread, so that ratios do not depend on the number of cores."""

import compileall
import subprocess
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

CHECKOUT = Path(__file__).resolve().parents[1]


def timed(function, repeats=1):
    """The least CPU seconds of several calls, and the result."""
    seconds = []
    with threadpool_limits(1):
        for _ in range(repeats):
            started = time.process_time()
            result = function()
            seconds.append(time.process_time() - started)
    return min(seconds), result


def compile_package():
    """As pip does when it installs. Otherwise a command's time may include compiling its source."""
    compileall.compile_dir(CHECKOUT / "bidsapp", quiet=1)


def measured_command(*arguments, checkout=CHECKOUT):
    """CPU seconds and peak memory in MB of `alzlearn` in a process of its own, on one core."""
    # A process inherits its parent's peak memory, so a small one stands between.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    command = [
        sys.executable,
        "-c",
        launcher,
        sys.executable,
        checkout / "run.py",
        *arguments,
        "--n-cpus",
        1,
    ]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    seconds, kilobytes = map(float, result.stdout.split())
    return seconds, kilobytes * 1024 / 1e6
