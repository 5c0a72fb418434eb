"""One DTX connection: the handshake, the table of channels, and the control channel that opens them."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta

from perfowl.chaos.instruments.activity_trace import ActivityTrace
from perfowl.chaos.instruments.application_listing import ApplicationListing
from perfowl.chaos.instruments.channel import Channel, Refusal, selector
from perfowl.chaos.instruments.condition_inducer import ConditionInducer
from perfowl.chaos.instruments.connection import Connection
from perfowl.chaos.instruments.core_profile import CoreProfile
from perfowl.chaos.instruments.device_info import DeviceInfo
from perfowl.chaos.instruments.energy import Energy
from perfowl.chaos.instruments.framing import Kind, Message, MessageReader
from perfowl.chaos.instruments.graphics import Graphics
from perfowl.chaos.instruments.network_statistics import NetworkStatistics
from perfowl.chaos.instruments.networking import Networking
from perfowl.chaos.instruments.notifications import Notifications
from perfowl.chaos.instruments.process_control import ProcessControl
from perfowl.chaos.instruments.screenshot import Screenshot
from perfowl.chaos.instruments.sysmontap import Sysmontap
from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import FaultKind

CHANNELS: dict[str, type[Channel]] = {
    channel.IDENTIFIER: channel
    for channel in (
        ActivityTrace,
        ApplicationListing,
        ConditionInducer,
        CoreProfile,
        DeviceInfo,
        Energy,
        Graphics,
        Networking,
        NetworkStatistics,
        Notifications,
        ProcessControl,
        Screenshot,
        Sysmontap,
    )
}


class Control(Channel):
    NAME = "control"

    def opened(self) -> None:
        self._channels: dict[int, Channel] = {}
        self.connection.cancel_channel = self._withdraw
        scenario = self.phone.scenario
        capabilities = {
            "com.apple.private.DTXBlockCompression": 2,
            "com.apple.private.DTXConnection": 1,
            "com.apple.instruments.target.user-page-size": scenario.device.page_size,
            "com.apple.instruments.target.logical-cpus": scenario.device.cpu_count,
            "com.apple.instruments.target.physical-cpus": scenario.device.cpu_count,
            "com.apple.instruments.target.mtb.numer": scenario.timebase[0],
            "com.apple.instruments.target.mtb.denom": scenario.timebase[1],
            f"{ProcessControl.IDENTIFIER}.capability.signal": 1,
            f"{ProcessControl.IDENTIFIER}.capability.terminationCallback": 1,
        }
        self.invoke("_notifyOfPublishedCapabilities:", capabilities | dict.fromkeys(CHANNELS, 1))

    def close(self) -> None:
        for code in list(self._channels):
            self.cancel(code)

    def route(self, message: Message) -> None:
        if message.conversation or self.connection.end_reason:
            return
        channel = self._channels.get(message.channel) if message.channel else self
        if channel is None:
            self.connection.reply(message, Kind.ERROR, Refusal(f"No channel {message.channel}").payload)
        elif message.kind == Kind.CALL:
            channel.answer(message)
        else:
            self.connection.reply(message, Kind.OK)

    @selector("_notifyOfPublishedCapabilities:")
    def learn_capabilities(self, capabilities: dict[str, Any]) -> None:
        self.connection.client_capabilities = capabilities

    @selector("_requestChannelWithCode:identifier:")
    def open(self, code: Annotated[int, Meta(ge=1, lt=2**31)], identifier: str) -> None:
        if identifier not in CHANNELS or code in self._channels:
            raise Refusal(f"Unable to create channel {code} for service {identifier}")
        self.note("channel", channel=CHANNELS[identifier].NAME, identifier=identifier, code=code)
        self.connection.channel_names[code] = CHANNELS[identifier].NAME
        self._channels[code] = CHANNELS[identifier](self.connection, code)

    @selector("_channelCanceled:")
    def cancel(self, code: int) -> None:
        if channel := self._channels.pop(code, None):
            channel.close()

    def _withdraw(self, code: int) -> None:
        self.cancel(code)
        # The phone names the channel from its own side.
        self.invoke("_channelCanceled:", -code)


async def serve_instruments(phone: Phone, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serve one connection until it ends. `phone.run()` must be running beside it."""
    connection = Connection(phone)
    with phone.clock.moment():
        connection.note("instruments-connection")
        control = Control(connection, 0)
    closed = False

    def close(reason: str) -> None:
        nonlocal closed
        if not closed:
            closed = True
            with phone.clock.moment():
                control.close()
                connection.note("instruments-closed", reason=reason, unsent_bytes=connection.unsent_bytes)

    def kill(reason: str) -> None:
        """The channels stop at this very moment, however long the tasks take to end."""
        connection.give_up(reason, reset=True)
        close(reason)

    stop_listening = phone.instruments_killed.listen(kill)
    tasks: list[asyncio.Task[object]] = [
        asyncio.create_task(_receive(control, MessageReader(reader))),
        asyncio.create_task(connection.send_until_ended(writer)),
        asyncio.create_task(connection.given_up.wait()),
    ]
    reason = "cancelled"
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    except (EOFError, OSError):
        reason = "closed"
    finally:
        for task in tasks:
            task.cancel()
        stop_listening()
        close(connection.end_reason or reason)
        if connection.resets and not writer.is_closing():
            writer.transport.abort()
        else:
            writer.close()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _receive(control: Control, reader: MessageReader) -> None:
    conditions = control.conditions
    while True:
        try:
            message = await reader.read()
        except ValueError as problem:
            control.connection.give_up(str(problem))
            return
        while not _route_if_awake(control, message):
            await conditions.outlast(
                lambda: conditions.get(FaultKind.SLEEP) or conditions.get(FaultKind.REBOOT)
            )
        # Buffered requests are read without waiting, and would keep the replies from going out.
        await asyncio.sleep(0)


def _route_if_awake(control: Control, message: Message) -> bool:
    with control.clock.moment():
        if not control.clock.paused:
            control.route(message)
        return not control.clock.paused
