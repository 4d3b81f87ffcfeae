"""Timing calls and processes for a benchmark. Linux only."""

import subprocess
import sys
import time
from statistics import median
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between them.
_GO_BETWEEN = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    core_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.core_seconds:.1f} on a core), {self.megabytes:.0f} MB"


def run_python(*arguments):
    """What a process costs, from a cold start."""
    command = [sys.executable, "-c", _GO_BETWEEN, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return Cost(*map(float, done.stdout.split()))


def run_command(*arguments):
    return run_python("-m", "bfrffusion", *arguments)


def seconds_of(call, repeats=3):
    """The median, after one call that warms up. With no repeats, that call itself."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times[1:] or times)
