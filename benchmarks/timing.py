"""Running a process for a benchmark. Linux only."""

import os
import subprocess
import sys
import time


def run_python(*arguments):
    """Seconds from a cold start, and the resources that the process used."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage
