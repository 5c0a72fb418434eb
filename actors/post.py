"""An actor's line to the supervisor. Each command is handled in a task of its own."""

from collections.abc import Awaitable, Callable
from typing import NoReturn, Protocol

import anyio
from anyio.abc import TaskGroup

from perfowl.protocol.channel import Channel
from perfowl.protocol.codec import Decoder
from perfowl.protocol.control import Birth, Command, Done, News, Outcome, Rejected, Reply, Request
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.records import Failure

Fail = Callable[[BaseException], NoReturn]


class Handler(Protocol):
    async def handle(self, command: Command) -> Outcome | None:
        """Raise `PerfowlError` to reject the command. Any other exception ends the actor."""


class Post:
    def __init__(self, birth: Birth, channel: Channel[Request], tasks: TaskGroup, fail: Fail) -> None:
        self.actor = birth.actor
        self.epoch = birth.epoch
        self._channel = channel
        self._tasks = tasks
        self._fail = fail

    async def tell(self, news: News | Reply) -> None:
        await self._channel.send(news)

    def tell_soon(self, news: News) -> None:
        self.start_soon(lambda: self.tell(news))

    def start_soon(self, work: Callable[[], Awaitable[object]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                self._fail(error)

        self._tasks.start_soon(guarded)


def unknown_command(command: Command) -> PerfowlError:
    return PerfowlError("unknown-command", f"This actor does not take {type(command).__name__}.")


async def serve(birth: Birth, create: Callable[[Post], Handler], fail: Fail) -> None:
    decode: Decoder[Request] = Decoder(Request)
    with Channel(
        birth.control_path, listen=False, actor=birth.actor, epoch=birth.epoch, decode=decode
    ) as channel:
        await channel.greet()
        async with anyio.create_task_group() as tasks:
            post = Post(birth, channel, tasks, fail)
            handler = create(post)

            def answering(request: Request) -> Callable[[], Awaitable[None]]:
                async def answer() -> None:
                    try:
                        outcome = await handler.handle(request.command)
                    except PerfowlError as error:
                        outcome = Rejected(Failure(error.code, error.sentence), isinstance(error, InputError))
                    await post.tell(Reply(request.stamp, outcome or Done()))

                return answer

            while True:
                post.start_soon(answering(await channel.receive()))
