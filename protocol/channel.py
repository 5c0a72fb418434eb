"""One ordered, flow-controlled message channel between two processes, for trio and asyncio alike.

nng neither lingers on close nor reports loss, and it reconnects in silence. So both ends say hello,
every message is numbered, the receiver grants credit in bytes, and the end is acknowledged.

Waking a process costs more than a small message does, so messages that are ready together travel as one batch.
"""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, Self, TypeVar

import anyio
import msgspec
import pynng

from perfowl.protocol.codec import CodecError, Decoder, encode
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.sources import Actor

PROTOCOL_VERSION = 2
# A sender waits once this much is unconsumed, so a receiver holds at most this plus one batch.
CREDIT_BYTES = 4 << 20
# pymobiledevice3 takes no more than 30 MiB in one message from the phone.
MESSAGE_LIMIT_BYTES = 32 << 20
# A batch is one message, or several within both of these.
BATCH_BYTES, BATCH_MESSAGES = 256 << 10, 256

_FRAME_LIMIT_BYTES = MESSAGE_LIMIT_BYTES + 64

Incoming = TypeVar("Incoming")


class ChannelError(PerfowlError):
    """The other end is not who it should be, or messages went missing on the way."""

    def __init__(self, sentence: str) -> None:
        super().__init__("channel-broken", sentence)


class ChannelEnded(Exception):
    """The other end has sent its last message, and all of them have been received."""


class _Frame(msgspec.Struct, frozen=True, array_like=True):
    pass


class _Hello(_Frame, frozen=True, tag="hello"):
    version: int
    actor: str
    epoch: int


class _Data(_Frame, frozen=True, tag="data"):
    """`sequence` is that of the first body."""

    epoch: int
    sequence: int
    bodies: Sequence[bytes]


class _Credit(_Frame, frozen=True, tag="credit"):
    consumed_bytes: int


class _End(_Frame, frozen=True, tag="end"):
    sequence: int


class _EndAcknowledged(_Frame, frozen=True, tag="ended"):
    pass


_decode_frame: Decoder[_Frame] = Decoder(_Hello | _Data | _Credit | _End | _EndAcknowledged)


@functools.cache
def _limit_threads() -> None:
    """nng would size its pools by the host's cores, in each of a rack's many processes."""
    for name, count in {"TASK": 2, "EXPIRE": 1, "POLLER": 1, "RESOLVER": 1}.items():
        pynng.lib.nng_init_set_parameter(getattr(pynng.lib, f"NNG_INIT_NUM_{name}_THREADS"), count)


class Channel(Generic[Incoming]):
    """Either end. Both name the same `actor` and `epoch`: those of the process that dials.

    Sending and receiving may go on in different tasks, and either may be cancelled without loss.
    """

    def __init__(
        self, path: str, *, listen: bool, actor: Actor, epoch: int, decode: Callable[[bytes], Incoming]
    ) -> None:
        _limit_threads()
        self._hello = _Hello(PROTOCOL_VERSION, actor, epoch)
        self._decode = decode
        try:
            with contextlib.ExitStack() as unless_open:
                self._socket = unless_open.enter_context(
                    pynng.Pair1(recv_max_size=_FRAME_LIMIT_BYTES, send_buffer_size=16, recv_buffer_size=16)
                )
                # nng makes each at its first use, which can fail.
                self._recv_fd, self._send_fd = self._socket.recv_fd, self._socket.send_fd
                if listen:
                    self._socket.listen(f"ipc://{path}")
                else:
                    # A blocking dial would hold up the whole loop for 10 s if the listener hung.
                    self._socket.dial(f"ipc://{path}", block=False)
                unless_open.pop_all()
        except pynng.NNGException as error:
            raise ChannelError(f"The {actor} channel could not be opened at {path}: {error}.") from error
        self._writing = anyio.Lock(fast_acquire=True)
        self._reading = False
        self._read_one: anyio.Event | None = None
        self._inbox: deque[bytes] = deque()
        self._greeted = self._peer_ended = self._end_acknowledged = False
        self._sent = self._arrived = 0
        self._sent_bytes = self._credited_bytes = self._consumed_bytes = self._granted_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    @property
    def received(self) -> int:
        """The sequence number of the message that `receive` returned last."""
        return self._arrived - len(self._inbox)

    @property
    def has_more(self) -> bool:
        """Whether `receive` has a message that it need not wait for."""
        return bool(self._inbox)

    async def greet(self) -> None:
        await self._write(self._hello)
        await self._read_until(lambda: self._greeted)

    async def send(self, message: object) -> None:
        await self.send_batch([encode(message)])

    async def send_batch(self, bodies: Sequence[bytes], *, needs_credit: bool = True) -> None:
        """Of messages that are already encoded. `batch_of` picks as many as fit."""
        size = sum(map(len, bodies))
        if size > MESSAGE_LIMIT_BYTES:
            raise ChannelError(f"A message of {size} bytes is over the limit of {MESSAGE_LIMIT_BYTES}.")
        if needs_credit:
            await self._read_until(lambda: self._sent_bytes - self._credited_bytes < CREDIT_BYTES)
        async with self._writing:
            await self._write_unlocked(_Data(self._hello.epoch, self._sent + 1, bodies))
            self._sent += len(bodies)
            self._sent_bytes += size

    async def end(self) -> None:
        """Return once the other end has taken every message."""
        async with self._writing:
            await self._write_unlocked(_End(self._sent))
        await self._read_until(lambda: self._end_acknowledged)

    async def receive(self) -> Incoming:
        if self._consumed_bytes - self._granted_bytes >= CREDIT_BYTES // 4:
            await self._write(_Credit(self._consumed_bytes))
            self._granted_bytes = self._consumed_bytes
        await self._read_until(lambda: bool(self._inbox) or self._peer_ended)
        if not self._inbox:
            await self._write(_EndAcknowledged())
            raise ChannelEnded
        body = self._inbox.popleft()
        self._consumed_bytes += len(body)
        try:
            return self._decode(body)
        except CodecError as error:
            raise ChannelError(f"The {self._hello.actor} channel carried a bad message: {error}.") from error

    async def _write(self, frame: _Frame) -> None:
        async with self._writing:
            await self._write_unlocked(frame)

    async def _write_unlocked(self, frame: _Frame) -> None:
        # pynng's own async calls leak a message when cancelled, so wait on its descriptors instead.
        data = encode(frame)
        while True:
            try:
                self._socket.send(data, block=False)
                return
            except pynng.TryAgain:
                await anyio.wait_readable(self._send_fd)

    async def _read_until(self, satisfied: Callable[[], bool]) -> None:
        """Whichever task gets here first reads for all, since only one may wait on a descriptor."""
        while not satisfied():
            if self._reading:
                self._read_one = self._read_one or anyio.Event()
                await self._read_one.wait()
                continue
            # Waiting comes first even if a frame is there, which lets other tasks run between batches.
            self._reading = True
            try:
                await anyio.wait_readable(self._recv_fd)
            finally:
                if self._read_one:
                    self._read_one.set()
                self._reading, self._read_one = False, None
            with contextlib.suppress(pynng.TryAgain):
                self._take(self._socket.recv_msg(block=False).bytes)

    def _take(self, data: bytes) -> None:
        actor, epoch = self._hello.actor, self._hello.epoch
        try:
            frame = _decode_frame(data)
        except CodecError as error:
            raise ChannelError(f"The {actor} channel carried a bad frame: {error}.") from error
        match frame:
            case _Hello(version=version) if version != PROTOCOL_VERSION:
                raise ChannelError(
                    f"The {actor} channel's ends speak protocol versions {PROTOCOL_VERSION} and {version}; "
                    "Perfowl may have been upgraded while it ran, so start it again."
                )
            case _Hello() if frame == self._hello and not self._greeted:
                self._greeted = True
            case _Data() if self._greeted and (frame.epoch, frame.sequence) == (epoch, self._arrived + 1):
                self._arrived += len(frame.bodies)
                self._inbox += frame.bodies
            case _Credit():
                self._credited_bytes = frame.consumed_bytes
            case _End(sequence=sequence) if sequence == self._arrived:
                self._peer_ended = True
            case _EndAcknowledged():
                self._end_acknowledged = True
            case _:
                raise ChannelError(
                    f"The {actor} channel lost messages or changed peers after message {self._arrived} "
                    f"of epoch {epoch}."
                )


def batch_of(bodies: Iterable[bytes]) -> list[bytes]:
    """The first of these, and those after it that fit in a batch."""
    batch, size = list[bytes](), 0
    for body in bodies:
        size += len(body)
        if batch and (size > BATCH_BYTES or len(batch) == BATCH_MESSAGES):
            break
        batch.append(body)
    return batch


def dial_one_way(path: str, actor: Actor, epoch: int) -> Channel[None]:
    """The sending end of a stream of records, on which only credit and the acknowledgement come back."""
    return Channel(path, listen=False, actor=actor, epoch=epoch, decode=Decoder[None](None))
