"""One screenshot a second, with one request in flight. A preview is scaled, and stored only if it is new."""

import io
import time
from collections import deque

import anyio
import anyio.to_thread
from PIL import Image, JpegImagePlugin, PngImagePlugin

from perfowl.actors.instruments import SERVICES
from perfowl.actors.post import Post
from perfowl.actors.source import Feed, SourceActor, Stream
from perfowl.protocol.control import Abandon, Command, Investigate, Outcome, Prepare
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.plan import ScreenshotMode
from perfowl.protocol.records import Limitation, Screenshot
from perfowl.protocol.sources import Source

PREVIEW_PIXELS = 720
ORIGINALS_BEFORE, ORIGINALS_AFTER = 3, 2
# An app that crashes all night would otherwise fill the disk with originals.
ILLUSTRATED_INCIDENTS = 50
_ANSWER_S = 15


def preview(png: bytes) -> bytes | None:
    """A JPEG whose longer side is at most `PREVIEW_PIXELS`, or None if this is no picture."""
    try:
        with Image.open(io.BytesIO(png), formats=[PngImagePlugin.PngImageFile.format]) as image:
            # Reducing an image with alpha first multiplies every pixel by it, which costs more than this.
            opaque = image if image.mode == "RGB" else image.convert("RGB")
            small = opaque.reduce(-(-max(image.size) // PREVIEW_PIXELS))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    jpeg = io.BytesIO()
    small.save(jpeg, JpegImagePlugin.JpegImageFile.format, quality=70)
    return jpeg.getvalue()


class Screenshots(SourceActor):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self._in_flight = anyio.CancelScope()
        self._originals: deque[tuple[int, bytes]] = deque(maxlen=ORIGINALS_BEFORE)
        self._owed: dict[int, int] = {}
        self._stored_png: bytes | None = None
        self._stored_jpeg: bytes | None = None

    async def prepare(self, command: Prepare) -> tuple[list[Stream], list[Limitation]]:
        self._service = await (await self.instruments(command.link_path)).open(SERVICES + "screenshot")
        self._mode = command.plan.screenshots
        self._launch_is_timed = not command.plan.untraced_reason()
        return [Stream((Source.SCREENSHOTS,), self._run, vital=True)], []

    async def handle(self, command: Command) -> Outcome | None:
        match command:
            case Abandon():
                self._in_flight.cancel()
            case Investigate(incident=incident):
                if incident <= ILLUSTRATED_INCIDENTS and not self.stopping.is_set():
                    for host_ns, png in self._originals:
                        self._offer(host_ns, png, ".png", incident)
                    self._owed[incident] = ORIGINALS_AFTER
            case _:
                return await super().handle(command)
        return None

    async def _run(self, feed: Feed) -> None:
        feed.started()
        # Taking one would slow the launch that is being timed.
        wait_s = 1.0 if self._launch_is_timed and not self.handover.process else 0.0
        while await feed.rest(wait_s):
            host_ns, png = time.monotonic_ns(), None
            with anyio.CancelScope() as self._in_flight:
                png = await self._service.call("takeScreenshot", within_s=_ANSWER_S)
            if isinstance(png, bytes) and png:
                await self._keep_screen(host_ns, png)
            else:
                reason = "in-flight-at-stop" if self._in_flight.cancel_called else "no-image"
                feed.put(Screenshot(host_ns=host_ns, missing=reason))
            wait_s = 1 - (time.monotonic_ns() - host_ns) / SECOND_NS

    async def _keep_screen(self, host_ns: int, png: bytes) -> None:
        self._originals.append((host_ns, png))
        for incident in self._owed:
            self._offer(host_ns, png, ".png", incident)
        self._owed = {incident: owed - 1 for incident, owed in self._owed.items() if owed > 1}
        if self._mode is ScreenshotMode.FULL:
            self._offer(host_ns, png, ".png")
            return
        jpeg = self._stored_jpeg if png == self._stored_png else await anyio.to_thread.run_sync(preview, png)
        if jpeg is None:
            self.outbox.put(Screenshot(host_ns=host_ns, missing="unreadable-image"))
        elif self._offer(host_ns, None if jpeg == self._stored_jpeg else jpeg, ".jpg"):
            self._stored_png, self._stored_jpeg = png, jpeg

    def _offer(self, host_ns: int, content: bytes | None, suffix: str, incident: int | None = None) -> bool:
        record = Screenshot(host_ns=host_ns, content=content, suffix=suffix, incident=incident)
        return self.outbox.offer(Source.SCREENSHOTS, record)


def create(post: Post) -> Screenshots:
    return Screenshots(post)
