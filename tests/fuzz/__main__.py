"""`python -m tests.fuzz --seconds N [--target NAME] [--seed N]` fuzzes the parsers. It exits 1 on a finding."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from tests.fuzz.runner import TARGETS, fuzz, replay

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("--seconds", type=float, default=60, help="in all, shared among the targets")
parser.add_argument("--target", choices=TARGETS, action="append", help="default: every one")
parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
parser.add_argument("--replay", type=Path, help="give one saved input to --target instead")
options = parser.parse_args()
if options.replay and len(options.target or ()) != 1:
    parser.error("--replay needs one --target")

targets, failed = options.target or TARGETS, False
folder = Path(tempfile.mkdtemp(prefix="perfowl-fuzz-"))
print(f"seed {options.seed}")
for target in targets:
    if options.replay:
        result = replay(target, [options.replay.read_bytes()], folder)
    else:
        result = fuzz(target, options.seed, folder, seconds=options.seconds / len(targets))
    print(f"{target}: {result.outcomes.total()} inputs, {dict(result.outcomes)}", flush=True)
    for finding in result.findings.values():
        failed = True
        print(f"  {finding}", flush=True)
if not failed:
    folder.rmdir()
sys.exit(failed)
