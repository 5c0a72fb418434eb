"""Each phone's health and headline metrics, for Prometheus. A missing value has no sample."""

import contextlib
import time
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.status import worst
from perfowl.rig.board import Board, Row, Stage
from perfowl.terminal.lines import GAUGES

_LABELS = ("device", "udid", "model", "ios")
# Prometheus asks for base units, named in the metric.
_UNITS = {
    "ms": ("_seconds", 1e-3),
    "%": ("_ratio", 1e-2),
    "B": ("_bytes", 1),
    "B/s": ("_bytes_per_second", 1),
    "W": ("_watts", 1),
    "mW": ("_watts", 1e-3),
}
# Snapshots come at least each second from a session that is sound.
_STALE_S = 15

Reading = Callable[[Row], float | None]


def _age_s(row: Row) -> float | None:
    return time.monotonic() - row.snapshot_at if row.snapshot and row.snapshot_at else None


def _headline(metric_id: str) -> tuple[str, str, Reading]:
    suffix, scale = _UNITS.get(BY_ID[metric_id].unit, ("", 1))

    def read(row: Row) -> float | None:
        value = row.value(metric_id)
        return None if value is None or (_age_s(row) or 0) > _STALE_S else value * scale

    return metric_id.removeprefix("ios.").replace(".", "_") + suffix, f"The latest {metric_id}", read


_GAUGES: tuple[tuple[str, str, Reading], ...] = (
    ("device_up", "1 while the phone is being recorded", lambda row: row.stage is Stage.RECORDING),
    ("device_data_lost", "1 if the running session has lost data", lambda row: row.lost_data),
    ("device_snapshot_age_seconds", "Time since the running session last sent values", _age_s),
    (
        "device_status",
        "The exit status of its jobs so far",
        lambda r: worst(r.statuses) if r.statuses else None,
    ),
    *(_headline(gauge.metric_id) for gauge in GAUGES),
)
_COUNTERS: tuple[tuple[str, str, Reading], ...] = (
    ("device_incidents", "Deaths of the app", lambda row: row.incidents),
    ("device_diagnostics", "Warnings, such as a restarted source", lambda row: row.diagnostics),
    ("device_jobs", "Finished jobs", lambda row: len(row.statuses)),
)


class _Collector(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        rows = [
            (row, [row.phone.device_name, row.phone.udid, row.phone.model or "", row.phone.ios or ""])
            for row in self._board.rows()
        ]
        stages = GaugeMetricFamily("perfowl_device_stage", "1 for its stage", labels=[*_LABELS, "stage"])
        for row, labels in rows:
            for stage in Stage:
                stages.add_metric([*labels, stage.value], row.stage is stage)
        yield stages
        for kind, table in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, meaning, read in table:
                family = kind(f"perfowl_{name}", meaning, labels=_LABELS)
                for row, labels in rows:
                    if (value := read(row)) is not None:
                        family.add_metric(labels, float(value))
                yield family


@contextlib.contextmanager
def serve_metrics(address: str, board: Board) -> Iterator[str]:
    """Yields the URL. An address without a host is on loopback."""
    host, _, port = address.rpartition(":")
    host = host or "127.0.0.1"
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 65536):
        raise InputError("bad-address", f"{address!r} is not PORT or HOST:PORT; write it like 9464.")
    registry = CollectorRegistry()
    registry.register(_Collector(board))
    try:
        server, _ = start_http_server(int(port), host.strip("[]"), registry)
    except (OSError, UnicodeError) as error:
        raise PerfowlError(
            "cannot-listen", f"Metrics cannot be served at {host}:{port} ({error}); name another address."
        ) from error
    try:
        yield f"http://{host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()
