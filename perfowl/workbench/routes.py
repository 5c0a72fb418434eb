"""The HTTP API: the control protocol's commands and events, and the sessions in the folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from starlette.applications import Starlette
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


def _on_error(request: Request, error: Exception) -> Response:
    if not isinstance(error, PerfowlError):
        return refusal(400, "bad-request", f"The request is wrong or unfinished ({error}).")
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
        query = msgspec.convert(dict(request.query_params), _EventQuery, strict=False)
        return _json(await phones.log.after(query.after, query.wait))

    async def states(request: Request) -> Response:
        return _json(phones.states())

    async def sessions(request: Request) -> Response:
        return Response(await read(reading.listing, root), media_type=_JSON)

    async def overview(request: Request) -> Response:
        return Response(await read(reading.overview, root, _session(request)), media_type=_JSON)

    async def history(request: Request) -> Response:
        text = request.query_params.get("bookmark")
        bookmark = msgspec.json.decode(text, type=Bookmark) if text else BEGINNING
        content = await read(reading.part, root, _session(request), bookmark)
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
    handled = (PerfowlError, msgspec.DecodeError, ClientDisconnect)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, _on_error))
