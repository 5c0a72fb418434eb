"""Runs the command in its arguments, and prints its status, wall seconds, CPU seconds and peak MiB.

A child's peak memory starts at its parent's size. So the parent is this script, which stays small.
"""

import os
import resource
import sys
import time


def peak_mib(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


if __name__ == "__main__":
    began = time.perf_counter()
    silenced = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, used = os.wait4(
        os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silenced), 0
    )
    wall_s, cpu_s = time.perf_counter() - began, used.ru_utime + used.ru_stime
    print(os.waitstatus_to_exitcode(status), wall_s, cpu_s, peak_mib(used))
