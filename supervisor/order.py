"""A user's command on its way to its one reply."""

from collections.abc import Callable

import trio

from perfowl.protocol.commands import UserCommand
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.events import Answer, ControlRejected, Done
from perfowl.protocol.plan import UnknownMetricsError

Reply = Done | ControlRejected
Generations = tuple[int, int, str | None]


def rejection(
    error: PerfowlError, request_id: int | str | None = None, generations: Generations = (0, 0, None)
) -> ControlRejected:
    return ControlRejected(
        request_id=request_id,
        device_generation=generations[0],
        app_generation=generations[1],
        capture_plan_hash=generations[2],
        reason=error.code,
        # What was typed may hold bytes that are no text.
        message=error.sentence.encode(errors="replace").decode(),
        wrong_input=isinstance(error, InputError),
        unknown_metric_ids=tuple(error.patterns) if isinstance(error, UnknownMetricsError) else (),
    )


class Order:
    def __init__(
        self, command: UserCommand, generations: Callable[[], Generations], on_reply: Callable[[Reply], None]
    ) -> None:
        self.command = command
        self._generations = generations
        self._on_reply = on_reply
        self._outcome: Answer | PerfowlError = Answer()
        self.settled = trio.Event()

    def settle(self, outcome: Answer | PerfowlError) -> None:
        """Only the first outcome counts."""
        if self.settled.is_set():
            return
        self._outcome, generations = outcome, self._generations()
        self.settled.set()
        if isinstance(outcome, PerfowlError):
            self._on_reply(rejection(outcome, self.command.request_id, generations))
        else:
            device, app, plan_hash = generations
            self._on_reply(
                Done(
                    request_id=self.command.request_id,
                    device_generation=device,
                    app_generation=app,
                    capture_plan_hash=plan_hash,
                    answer=outcome,
                )
            )

    async def result(self) -> Answer:
        await self.settled.wait()
        if isinstance(self._outcome, PerfowlError):
            raise self._outcome
        return self._outcome
