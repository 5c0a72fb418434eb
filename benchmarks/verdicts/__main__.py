"""`python -m benchmarks.verdicts [leaks|comparison|speed]` prints the tables, and exits 1 on a missed target."""

import argparse
import sys

from benchmarks.verdicts import app_set, comparison, held_out_set, leaks, speed, tuning_set

SETS = {"held-out": held_out_set, "tuning": tuning_set, "apps": app_set}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("part", nargs="?", choices=("leaks", "comparison", "speed"))
    parser.add_argument("--set", choices=SETS, default="held-out")
    parser.add_argument(
        "--series", type=int, default=200, help="healthy series a family, and as many leaking"
    )
    parser.add_argument("--trials", type=int, default=500, help="comparisons for each figure")
    options = parser.parse_args()
    met = True
    if options.part in (None, "leaks"):
        met &= leaks.report(SETS[options.set], options.series)
    if options.part in (None, "comparison"):
        met &= comparison.report(options.trials)
    if options.part in (None, "speed"):
        speed.report()
    if not met:
        print("A target was missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
