"""Reads an `.ips` report: whether it is about the app, what happened, and which part may be kept.

The file is one line of JSON and then a body, which is JSON for crashes and jetsams and text for the rest.
"""

import json
import re
from datetime import datetime
from typing import Any

from perfowl.actors.instruments import integer
from perfowl.protocol.device import App
from perfowl.protocol.records import CrashReport, IncidentKind

_JETSAM = ("298",)
_CRASH = ("309", "109")
_RESOURCE = {
    "142": "wakeups",
    "145": "disk writes",
    "202": "CPU use",
    "206": "CPU use",
    "385": "resource limit",
}
_WATCHDOG_CODE = 0x8BADF00D
_REASON_LENGTH = 300
# A list or a table takes 3 bytes in the file and over 60 in memory. A real one has about 100 in the file.
MAX_CONTAINERS = 500_000
# The header and one process's entry are under 1 KiB each.
MAX_JETSAM_KEPT_BYTES = 1 << 20


class UnreadableError(Exception):
    """It is malformed or beyond a limit. The phone may still be writing it."""


def _json_object(text: str) -> dict[str, Any]:
    if text.count("[") + text.count("{") > MAX_CONTAINERS:
        raise UnreadableError
    try:
        # Apple leaves raw line breaks inside strings.
        found = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise UnreadableError from error
    if not isinstance(found, dict):
        raise UnreadableError
    return found


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    found = parent.get(key)
    return found if isinstance(found, dict) else {}


def _line(body: str, label: str) -> str:
    found = re.search(rf"^{label}:[ \t]*(.*)$", body, re.MULTILINE)
    return found[1].strip() if found else ""


def _pid(text: str) -> int | None:
    found = re.search(r"([0-9]{1,9})\]?$", text)
    return int(found[1]) if found else None


def _unix_s(*stamps: object) -> float | None:
    for stamp in stamps:
        try:
            return datetime.strptime(str(stamp), "%Y-%m-%d %H:%M:%S.%f %z").timestamp()
        except ValueError:
            continue
    return None


def read_report(content: bytes, app: App, host_ns: int) -> CrashReport | None:
    """None if the report is not the app's. Merely being listed in a jetsam report is not a kill."""
    header_line, _, body = content.decode(errors="replace").partition("\n")
    header = _json_object(header_line)
    bug_type, when = str(header.get("bug_type")), header.get("timestamp")
    footprint_bytes = None
    if bug_type in _JETSAM:
        report = _json_object(body)
        listed = report.get("processes")
        entries = [entry for entry in (listed if isinstance(listed, list) else ()) if isinstance(entry, dict)]
        own = next((e for e in entries if e.get("reason") and e.get("name") == app.executable), None)
        if own is None:
            return None
        pages, page_size = integer(own.get("rpages")), integer(_table(report, "memoryStatus").get("pageSize"))
        if pages and page_size and 0 < pages < 2**63 // page_size:
            footprint_bytes = pages * page_size
        kept = {"date": report.get("date"), "memoryStatus": {"pageSize": page_size}, "processes": [own]}
        content = f"{header_line}\n{json.dumps(kept)}\n".encode()
        if len(content) > MAX_JETSAM_KEPT_BYTES:
            raise UnreadableError
        kind, pid, reason, when = (
            IncidentKind.JETSAM,
            integer(own.get("pid")),
            own["reason"],
            report.get("date"),
        )
    elif not _is_about(header, app):
        return None
    elif bug_type in _CRASH and body.lstrip().startswith("{"):
        report = _json_object(body)
        exception, termination = _table(report, "exception"), _table(report, "termination")
        watchdog = integer(termination.get("code")) == _WATCHDOG_CODE
        kind = IncidentKind.WATCHDOG if watchdog else IncidentKind.CRASH
        reason = " ".join(str(exception[key]) for key in ("type", "signal", "subtype") if key in exception)
        if watchdog:
            reasons = termination.get("reasons")
            reason = "0x8badf00d " + " ".join(map(str, reasons if isinstance(reasons, list) else ()))
        elif exception.get("type") == "EXC_RESOURCE" and report.get("isNonFatal"):
            kind = IncidentKind.RESOURCE
        pid, when = integer(report.get("pid")), report.get("captureTime")
    elif bug_type in _CRASH:
        watchdog = f"{_WATCHDOG_CODE:x}" in _line(body, "Termination Reason").lower()
        kind = IncidentKind.WATCHDOG if watchdog else IncidentKind.CRASH
        pid, reason = _pid(_line(body, "Process")), _line(body, "Exception Type")
    elif bug_type in _RESOURCE:
        kind, reason = IncidentKind.RESOURCE, _line(body, "Event") or _RESOURCE[bug_type]
        pid = _pid(_line(body, "PID") or _line(body, "Process"))
    else:
        return None
    return CrashReport(
        host_ns=host_ns,
        suffix=".ips",
        content=content,
        verdict=kind,
        pid=pid,
        unix_s=_unix_s(when, header.get("timestamp")),
        # JSON can spell half of a surrogate pair, which CBOR cannot carry.
        reason=str(reason).strip()[:_REASON_LENGTH].encode(errors="replace").decode() or None,
        footprint_bytes=footprint_bytes,
    )


def _is_about(header: dict[str, Any], app: App) -> bool:
    if bundle_id := header.get("bundleID"):
        return bool(bundle_id == app.bundle_id)
    return app.executable in (header.get("name"), header.get("app_name"))
