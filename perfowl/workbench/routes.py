"""The HTTP API: the control protocol's commands and events, and the sessions in the folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.lines import LONGEST_LINE_BYTES
from perfowl.viewer.history import BEGINNING, Bookmark
from perfowl.viewer.page import Page
from perfowl.workbench import reading
from perfowl.workbench.guard import refusal
from perfowl.workbench.phones import Phones

LONGEST_WAIT_S = 25
_JSON = "application/json"


class _EventQuery(msgspec.Struct):
    after: Annotated[int, msgspec.Meta(ge=0)] = 0
    wait: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_WAIT_S)] = LONGEST_WAIT_S


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type=_JSON)


def _session(request: Request) -> str:
    return request.query_params.get("session", "")


def _event_query(request: Request) -> _EventQuery:
    try:
        return msgspec.convert(dict(request.query_params), _EventQuery, strict=False)
    except msgspec.ValidationError as error:
        remedy = (
            f"give `wait` 0 to {LONGEST_WAIT_S} seconds"
            if "$.wait" in str(error)
            else "give `after` 0, or the `last` of an earlier answer"
        )
        raise InputError(
            "bad-request", f"A value in the query is not a number in its range; {remedy}."
        ) from error


def _bookmark(request: Request) -> Bookmark:
    text = request.query_params.get("bookmark")
    try:
        return msgspec.json.decode(text, type=Bookmark) if text else BEGINNING
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            "bad-request",
            "That is not a bookmark; send the one that came with the last part, or none to begin.",
        ) from error


def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        if allowed := (error.headers or {}).get("Allow"):
            answer = refusal(405, "wrong-method", f"That address takes no {request.method}; use {allowed}.")
            answer.headers["Allow"] = allowed
            return answer
        return refusal(
            404, "unknown-address", "The workbench has no such address; docs/workbench.md lists them."
        )
    if not isinstance(error, PerfowlError):
        return refusal(400, "bad-request", "The request ended before its body did; send it again.")
    status = 404 if error.code == "unknown-session" else 400 if isinstance(error, InputError) else 409
    return refusal(status, error.code, error.sentence)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(1 << 18):
            yield piece


def make_app(root: Path, phones: Phones, page: Page) -> Starlette:
    read = reading.Readers().read

    async def workbench(request: Request) -> Response:
        return HTMLResponse(page.opening + page.closing)

    async def command(request: Request) -> Response:
        line = b""
        async for piece in request.stream():
            if len(line := line + piece) > LONGEST_LINE_BYTES:
                break
        return _json(await phones.command(request.path_params.get("udid"), line))

    async def events(request: Request) -> Response:
        query = _event_query(request)
        return _json(await phones.log.after(query.after, query.wait))

    async def states(request: Request) -> Response:
        return _json(phones.states())

    async def sessions(request: Request) -> Response:
        return Response(await read(reading.listing, root), media_type=_JSON)

    async def overview(request: Request) -> Response:
        return Response(await read(reading.overview, root, _session(request)), media_type=_JSON)

    async def history(request: Request) -> Response:
        content = await read(reading.part, root, _session(request), _bookmark(request))
        return Response(content, media_type="application/octet-stream")

    async def screen(request: Request) -> Response:
        key = request.query_params.get("key", "")
        return Response(await read(reading.screen, root, _session(request), key), media_type="image/jpeg")

    async def comparison(request: Request) -> Response:
        base, candidate = (request.query_params.getlist(side) for side in ("base", "candidate"))
        return Response(await read(reading.comparison, root, base, candidate, long=True), media_type=_JSON)

    async def report(request: Request) -> Response:
        with tempfile.TemporaryDirectory(prefix="perfowl-") as scratch:
            await read(
                reading.report_file, root, _session(request), out := Path(scratch, "report.html"), long=True
            )
            # The open file outlives its name, so nothing is left however the download ends.
            headers = {"Content-Disposition": 'attachment; filename="report.html"'}
            return StreamingResponse(_pieces(out.open("rb")), headers=headers, media_type="text/html")

    routes = [
        Route("/", workbench),
        Route("/api/commands", command, methods=["POST"]),
        Route("/api/phones/{udid}/commands", command, methods=["POST"]),
        Route("/api/phones", states),
        Route("/api/events", events),
        Route("/api/sessions", sessions),
        Route("/api/overview", overview),
        Route("/api/history", history),
        Route("/api/screen", screen),
        Route("/api/comparison", comparison),
        Route("/api/report", report),
    ]
    handled = (PerfowlError, HTTPException, ClientDisconnect)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, _on_error))
