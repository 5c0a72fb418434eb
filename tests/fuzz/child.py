"""The capped process. It works in a scratch folder and prints one line of JSON for each input."""

import importlib
import json
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import psutil

# On top of what the process has mapped once the target is loaded.
ADDRESS_SPACE_BYTES = 384 << 20
# CPU time, so that a busy machine changes nothing. The wall clock only catches an input that blocks.
CPU_LIMIT_S = 3
WALL_LIMIT_S = 30


def main(target, seed, first, count, seconds):
    module = importlib.import_module(f"tests.fuzz.targets.{target}")
    if seed is not None:
        # Seeds are built on first use, which is neither capped nor timed.
        module.generate(random.Random(0))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS does not enforce this limit.
    if sys.platform != "darwin":
        limit = psutil.Process().memory_info().vms + ADDRESS_SPACE_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    warnings.simplefilter("error", RuntimeWarning)
    began, current = time.monotonic(), Path("input")
    for number in range(first, count):
        if seconds is not None and time.monotonic() - began > seconds:
            break
        if seed is None:
            data = Path(f"given-{number}").read_bytes()
        else:
            data = module.generate(random.Random(f"{seed} {number}"))
        current.write_bytes(data)
        line = _judge(module, data)
        if line[0] == "failed":
            line.append(current.rename(f"failed-{number}").name)
        else:
            current.unlink()
        print(json.dumps(line), flush=True)


def _judge(module, data):
    # Neither signal has a handler, so they also end a loop in C.
    signal.setitimer(signal.ITIMER_PROF, CPU_LIMIT_S)
    signal.setitimer(signal.ITIMER_REAL, WALL_LIMIT_S)
    try:
        module.check(data)
    except Exception as error:
        if isinstance(error, module.REFUSALS) and not _ran_out_of_memory(error):
            return ["refused"]
        kind = "MemoryError" if _ran_out_of_memory(error) else type(error).__name__
        return ["failed", f"{kind} at {_place(error)}", str(error)[:160]]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
    return ["taken"]


def _ran_out_of_memory(error):
    return error is not None and (isinstance(error, MemoryError) or _ran_out_of_memory(error.__context__))


def _place(error):
    """The innermost line of the project's own."""
    project = Path(__file__).parents[2]
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(project) and "site-packages" not in frame.filename
    ]
    return f"{Path(own[-1].filename).relative_to(project)}:{own[-1].lineno}"


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
