"""The workbench's routes for saved sessions, asked of a real `perfowl serve` over HTTP."""

import json
import struct
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.reading.calls import Cost
from perfowl.chaos.footprint import Meter, footprints
from tests.perfowl.workbench.serving import Server, serving

_POLL_S = 0.05


def _get(server: Server, path: str, **query: object) -> bytes:
    response = server.request(f"{path}?{urlencode(query, doseq=True)}")
    if response.status != 200:
        raise OSError(f"Status {response.status}. {response.content[:200]!r}")
    return response.content


def _stretches(server: Server, name: str) -> Iterator[dict]:
    """The head of each part of the history."""
    head = {"more": True}
    while head["more"]:
        bookmark = json.dumps(head["bookmark"]) if "bookmark" in head else ""
        part = zlib.decompress(_get(server, "/api/history", session=name, bookmark=bookmark))
        yield (head := json.loads(part[4 : 4 + struct.unpack_from("<I", part)[0]]))


def _cost(server: Server, ask: Callable[[], object]) -> Cost | str:
    """CPU is that of the server and its readers. Memory is that of the largest of them, polled."""

    def timed() -> float:
        began = time.perf_counter()
        ask()
        return time.perf_counter() - began

    meter, peak_bytes, done = Meter(server.process.pid), 0, False
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(timed)
        while not done:
            done = bool(wait([asking], _POLL_S).done)
            peak_bytes = max([peak_bytes, *(each.resident_bytes for each in footprints(server.process.pid))])
    if error := asking.exception():
        return str(error)
    used = meter.read()
    return Cost(asking.result(), sum(used.cpu_percent.values()) * used.window_s / 100, peak_bytes / 2**20)


def costs(home: Path, names: Sequence[str]) -> Iterator[tuple[str, Cost | str]]:
    """`names` are sessions in `home`/sessions. The light routes come first, since a reader keeps its size."""
    with serving(home) as server:
        get, name = partial(_get, server), names[0]
        yield "GET /", _cost(server, partial(get, "/", token=server.token))
        yield "GET /api/sessions, which starts a reader", _cost(server, partial(get, "/api/sessions"))
        yield "GET /api/sessions again", _cost(server, partial(get, "/api/sessions"))
        yield "GET /api/overview", _cost(server, partial(get, "/api/overview", session=name))
        yield "GET /api/history, first part", _cost(server, partial(get, "/api/history", session=name))
        yield "GET /api/history, every part", _cost(server, lambda: sum(1 for _ in _stretches(server, name)))
        key = next(key for _, key, _ in next(_stretches(server, name))["screens"] if key)
        yield "GET /api/screen", _cost(server, partial(get, "/api/screen", session=name, key=key))
        yield "GET /api/report", _cost(server, partial(get, "/api/report", session=name))
        sides = {"base": names[::2], "candidate": names[1::2]}
        yield "GET /api/comparison", _cost(server, partial(get, "/api/comparison", **sides))
