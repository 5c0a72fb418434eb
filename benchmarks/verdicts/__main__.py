"""Prints the verdicts' error rates, and exits 1 on a missed target.

`sessions` and `builds`, which run unless a part is named, go through the product's analysis and comparison.
`leaks` and `comparison` call the statistics directly, which is quick enough for many more cases.
"""

import argparse
import sys

from benchmarks.verdicts import app_set, builds, comparison, held_out_set, leaks, sessions, speed, tuning_set

SETS = {"held-out": held_out_set, "tuning": tuning_set, "apps": app_set}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("part", nargs="?", choices=("sessions", "builds", "leaks", "comparison", "speed"))
    parser.add_argument("--set", choices=SETS, default="held-out")
    parser.add_argument("--series", type=int, help="healthy series a family, and as many leaking")
    parser.add_argument("--trials", type=int, default=500, help="comparisons for each figure")
    options = parser.parse_args()
    met = True
    if options.part in (None, "sessions"):
        met &= sessions.report(SETS[options.set], options.series or 32)
    if options.part in (None, "builds"):
        met &= builds.report(options.trials)
    if options.part == "leaks":
        met &= leaks.report(SETS[options.set], options.series or 200)
    if options.part == "comparison":
        met &= comparison.report(options.trials)
    if options.part == "speed":
        speed.report()
    if not met:
        print("A target was missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
