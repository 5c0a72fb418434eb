"""What every channel shares: selectors with typed arguments, replies, pushes and tidying up."""

import contextlib
import typing
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import msgspec

from perfowl.chaos.instruments.archive import archive, error, unarchive
from perfowl.chaos.instruments.connection import Connection
from perfowl.chaos.instruments.framing import Kind, Message, decode_arguments, encode_arguments
from perfowl.chaos.scenario import Fault, FaultKind

SERVICES = "com.apple.instruments.server.services."
Method = TypeVar("Method", bound=Callable[..., object])


class Refusal(Exception):
    """Answered as an NSError."""

    def __init__(self, description: str, domain: str = "DTXMessage", code: int = 1) -> None:
        self.payload = archive(error(domain, code, description))


class _Ignored(Exception):
    """Neither carried out nor answered."""


class Archived(msgspec.Struct, frozen=True):
    """A reply that is already encoded, and the device time that it takes."""

    payload: bytes
    delay_ns: int = 0


def selector(*names: str) -> Callable[[Method], Method]:
    """Offer a method to clients. Its annotations say what its arguments must be."""

    def offer(method: Method) -> Method:
        vars(method)["selectors"] = names
        return method

    return offer


class Channel:
    IDENTIFIER: ClassVar[str]
    NAME: ClassVar[str]
    """Its name in scenarios and in the truth log."""
    _methods: ClassVar[dict[str, tuple[str, Any]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._methods = dict(cls._methods)
        for attribute, method in vars(cls).items():
            for name in getattr(method, "selectors", ()):
                hints = typing.get_type_hints(method, include_extras=True)
                types = tuple(hint for argument, hint in hints.items() if argument != "return")
                cls._methods[name] = attribute, tuple.__class_getitem__(types)

    def __init__(self, connection: Connection, code: int) -> None:
        self.connection, self.code = connection, code
        self.phone = connection.phone
        self.clock, self.conditions = self.phone.clock, self.phone.conditions
        self.note = connection.note
        self.running = contextlib.ExitStack()
        """Holds the timers and listeners, to be undone when the channel stops or closes."""
        self.opened()

    def opened(self) -> None:
        """Set up the channel's own state."""

    def close(self) -> None:
        self.running.close()

    def answer(self, request: Message) -> None:
        try:
            result = self._perform(request)
        except _Ignored:
            return
        except Refusal as refusal:
            self.connection.reply(request, Kind.ERROR, refusal.payload)
            return
        if result is None:
            self.connection.reply(request, Kind.OK)
        elif not isinstance(result, Archived):
            self.connection.reply(request, Kind.OBJECT, archive(result))
        elif result.delay_ns:
            self.clock.after(
                result.delay_ns, lambda: self.connection.reply(request, Kind.OBJECT, result.payload)
            )
        else:
            self.connection.reply(request, Kind.OBJECT, result.payload)

    def push(self, kind: Kind, payload: bytes = b"", *, expects_reply: bool = False) -> None:
        self.connection.push(self.code, kind, payload, expects_reply=expects_reply)

    def invoke(self, name: str, *arguments: object) -> None:
        self.connection.push(self.code, Kind.CALL, archive(name), encode_arguments(arguments))

    def every(self, period_ticks: int, action: Callable[[], object]) -> None:
        self.running.callback(self.clock.every(period_ticks, action).cancel)

    def note_struck(self, fault: Fault) -> None:
        self.note("fault-struck", fault=fault.kind, variant=fault.variant, channel=self.NAME)

    def replays(self, channel: str) -> list[bytes]:
        return [replay.payload() for replay in self.phone.scenario.replays if replay.channel == channel]

    def unknown_fields(self) -> dict[str, object]:
        """What a later iOS might add to a dictionary."""
        return {"futureField": [1, "two"]} if self.conditions.get(FaultKind.UNKNOWN_FIELDS) else {}

    def _perform(self, request: Message) -> object:
        try:
            name = msgspec.convert(unarchive(request.payload), str)
            arguments = decode_arguments(request.arguments)
        except ValueError as problem:
            raise Refusal(f"Unable to decode the message: {problem}") from None
        self.note("call", channel=self.NAME, selector=name, arguments=arguments)
        if ignored := self.conditions.strikes(FaultKind.NO_REPLY, None, lambda fault: fault.selector == name):
            self.note_struck(ignored)
            raise _Ignored
        withdrawn = [fault.selector for fault in self.conditions.all(FaultKind.UNKNOWN_SELECTOR)]
        if name not in self._methods or name in withdrawn:
            raise Refusal(f"Unable to invoke -[<{self.NAME}> {name}] - it does not respond to the selector")
        attribute, types = self._methods[name]
        try:
            # Clients differ in sending a flag as a boolean or a number, and a pid as an integer or a float.
            typed = msgspec.convert(arguments, types, strict=False)
        except msgspec.ValidationError as problem:
            raise Refusal(f"Unable to invoke -[<{self.NAME}> {name}]: {problem}") from None
        return getattr(self, attribute)(*typed)
