"""What every request must pass: the token, its Host and Origin, and the limit on reads at once."""

import secrets

import msgspec
from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Commands are not counted, so that no reader can keep a stop out.
MOST_READS = 64

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def refusal(status: int, reason: str, message: str) -> Response:
    content = msgspec.json.encode({"reason": reason, "message": message.encode(errors="replace").decode()})
    return Response(content, status, media_type="application/json")


class Guard:
    def __init__(self, app: ASGIApp, *, token: str, port: int, policy: str) -> None:
        self._app = app
        self._token = token.encode()
        # A browser leaves the default port out.
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self._headers = {**_HEADERS, "Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}
        self._reads = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        answer, counted = self._refuse(scope) or self._app, scope["method"] != "POST"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        self._reads += counted
        try:
            await answer(scope, receive, send_with_headers)
        finally:
            self._reads -= counted
        return None

    def _refuse(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if (host := headers.get("host", "")) not in self._hosts:
            return refusal(
                403, "wrong-host", "The workbench answers only at 127.0.0.1 or localhost, on its own port."
            )
        if headers.get("origin") not in (None, f"http://{host}"):
            return refusal(403, "wrong-origin", "The workbench takes no request from another site's page.")
        # A browser can send no header when it opens the page, so only there is the token in the address.
        if scope["path"] == "/":
            given = QueryParams(scope["query_string"]).get("token", "")
        else:
            given = headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(given.encode(), self._token):
            sentence = (
                "Open the address that `perfowl serve` printed, or send its token as `Authorization: Bearer`."
            )
            return refusal(401, "wrong-token", sentence)
        if scope["method"] != "POST" and self._reads >= MOST_READS:
            return refusal(503, "too-fast", f"{MOST_READS} requests are being answered; wait for them.")
        return None
