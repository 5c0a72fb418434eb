"""A byte stream as lines, in bounded memory."""

from collections.abc import AsyncIterable, AsyncIterator

LONGEST_LINE_BYTES = 1 << 20


async def read_lines(
    stream: AsyncIterable[bytes | bytearray], limit: int = LONGEST_LINE_BYTES
) -> AsyncIterator[bytes]:
    """A line that is too long is cut short, though still over the limit, so that its reader can refuse it."""
    unfinished = b""
    async for data in stream:
        *lines, rest = bytes(data).split(b"\n")
        for line in lines:
            yield unfinished + line
            unfinished = b""
        if len(unfinished) <= limit:
            unfinished += rest
    if unfinished:
        yield unfinished
