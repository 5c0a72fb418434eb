"""A source actor's queue to the writer. It is bounded in bytes, and says so when it has had to drop."""

import time
from collections import Counter, deque
from typing import NamedTuple

import anyio

from perfowl.actors.post import Post
from perfowl.protocol.channel import MESSAGE_LIMIT_BYTES, batch_of, dial_one_way
from perfowl.protocol.codec import encode
from perfowl.protocol.events import Diagnostic
from perfowl.protocol.records import HighWater, Loss, Record
from perfowl.protocol.sources import Source

QUEUE_BYTES = 32 << 20
# What Python spends on a queued record, besides its bytes.
_OVERHEAD_BYTES = 160
_LAG_NS = 500_000_000


class _Queued(NamedTuple):
    body: bytes
    queued_ns: int
    needs_credit: bool


class Outbox:
    def __init__(self, post: Post) -> None:
        self._post = post
        self._queue: deque[_Queued] = deque()
        self._queued_bytes = 0
        self._dropped: Counter[Source] = Counter()
        self._wake = anyio.Event()
        self._closed = self._lagging = False
        self._peak_bytes = self._peak_lag_ns = self._woken_ns = 0

    def put(self, record: Record) -> None:
        """For the small records that explain the rest. These are never dropped."""
        self.hold(record)
        self._send_soon()

    def hold(self, record: Record) -> None:
        """As `put`, but it waits to go with the next record, which must follow within seconds."""
        self._report_drops()
        self._append(encode(record), needs_credit=True)

    def offer(self, source: Source, record: Record) -> bool:
        """For data. Never waits, since the phone does not. Returns false if the record was dropped."""
        body = encode(record)
        # Once it has overflowed the queue drains to half, so that a stall is one loss and not thousands.
        room = (QUEUE_BYTES // 2 if self._dropped else QUEUE_BYTES) - self._queued_bytes
        if (self._queue and len(body) > room) or len(body) > MESSAGE_LIMIT_BYTES:
            self._dropped[source] += 1
            return False
        self._report_drops()
        self._append(body, needs_credit=True)
        self._send_soon()
        return True

    def close(self) -> None:
        self._report_drops()
        self._closed = True
        self._send_soon()

    async def deliver(self, address: str) -> None:
        """Returns once the outbox is closed and the writer has confirmed every record."""
        post = self._post
        with dial_one_way(address, post.actor, post.epoch) as channel:
            await channel.greet()
            while self._queue or not self._closed:
                if not self._queue:
                    self._wake = anyio.Event()
                    await self._wake.wait()
                    continue
                first = self._queue[0]
                batch = (
                    batch_of(queued.body for queued in self._queue) if first.needs_credit else [first.body]
                )
                await channel.send_batch(batch, needs_credit=first.needs_credit)
                for _ in batch:
                    self._queued_bytes -= len(self._queue.popleft().body) + _OVERHEAD_BYTES
                self._note_lag(time.monotonic_ns() - max(first.queued_ns, self._woken_ns))
            await channel.send_batch(
                [encode(HighWater(self._peak_bytes, self._peak_lag_ns))], needs_credit=False
            )
            await channel.end()

    def _send_soon(self) -> None:
        if not self._wake.is_set():
            # Lag counts from here, since the wait of a record that was held is not the writer's doing.
            self._woken_ns = time.monotonic_ns()
            self._wake.set()

    def _append(self, body: bytes, *, needs_credit: bool) -> None:
        self._queue.append(_Queued(body, time.monotonic_ns(), needs_credit))
        self._queued_bytes += len(body) + _OVERHEAD_BYTES
        self._peak_bytes = max(self._peak_bytes, self._queued_bytes)

    def _report_drops(self) -> None:
        for source, count in self._dropped.items():
            self._append(encode(Loss(source, "queue-overflow", count)), needs_credit=False)
        self._dropped.clear()

    def _note_lag(self, lag_ns: int) -> None:
        self._peak_lag_ns = max(self._peak_lag_ns, lag_ns)
        if lag_ns > _LAG_NS and not self._lagging:
            self._append(encode(HighWater(self._peak_bytes, self._peak_lag_ns)), needs_credit=True)
            sentence = f"The writer is {lag_ns / 1e9:.1f} s behind {self._post.actor}; the disk may be slow."
            self._post.tell_soon(Diagnostic("writer-lag", sentence))
        self._lagging = lag_ns > _LAG_NS
