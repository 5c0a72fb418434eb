"""A phone served over a socket pair, with pymobiledevice3 as its client."""

import asyncio
import contextlib
import json
import socket

import pytest
from bpylist2 import archiver
from pymobiledevice3.dtx import DTXConnection, DTXService, dtx_on_data, dtx_on_dispatch, dtx_on_notification

from perfowl.chaos.instruments import serve_instruments
from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import load_scenario

SERVICES = "com.apple.instruments.server.services."
APP = "com.example.aviary"
LAUNCH = "launchSuspendedProcessWithDevicePath:bundleIdentifier:environment:arguments:options:"
WANTS_EXITS = "com.apple.instruments.client.processcontrol.capability.terminationCallback"


class Recorder(DTXService):
    """Queues all that the phone pushes: bytes for data, an object for a message, a tuple for a call."""

    def __init__(self, ctx):
        super().__init__(ctx)
        self.pushes = asyncio.Queue()

    @dtx_on_data
    async def _data(self, payload):
        self.pushes.put_nowait(payload)

    @dtx_on_notification
    async def _message(self, payload):
        self.pushes.put_nowait(payload)

    @dtx_on_dispatch
    async def _call(self, selector, *arguments):
        self.pushes.put_nowait((selector, *arguments))

    async def call(self, selector, *arguments):
        return await self._channel.invoke(selector, *arguments)

    async def until(self, wanted):
        """The pushes up to and with the first that is wanted."""
        pushes = [await self.pushes.get()]
        while not wanted(pushes[-1]):
            pushes.append(await self.pushes.get())
        return pushes

    async def stop_tap(self):
        await self.call("stop")
        return await self.until(lambda push: push == {"k": 5})


class Client:
    def __init__(self, folder, toml):
        (folder / "scenario.toml").write_text(toml)
        self._truth_path = folder / "truth.jsonl"
        self.phone = Phone(load_scenario(str(folder / "scenario.toml")), self._truth_path)
        self.servers = []
        self.exits = contextlib.AsyncExitStack()

    async def stream(self):
        ours, theirs = socket.socketpair()
        served = await asyncio.open_unix_connection(sock=theirs)
        self.servers.append(asyncio.create_task(serve_instruments(self.phone, *served)))
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        self.exits.callback(writer.close)
        return reader, writer

    async def connect(self, capabilities=(WANTS_EXITS,)):
        connection = DTXConnection(*await self.stream())
        connection.sent_capabilities |= dict.fromkeys(capabilities, 1)
        return await self.exits.enter_async_context(connection)

    async def open(self, name, connection=None):
        connection = connection or await self.connect()
        return await connection.open_channel(name if name.startswith("com.") else SERVICES + name, Recorder)

    async def tap(self, name, config, connection=None):
        tap = await self.open(name, connection)
        await tap.call("setConfig:", config)
        await tap.call("start")
        return tap

    async def launch(self, control=None, **options):
        control = control or await self.open("processcontrol")
        return await control.call(LAUNCH, "", APP, {}, [], {"StartSuspendedKey": False, **options})

    async def play(self, seconds):
        """Wait until this much more device time has been played."""
        done = asyncio.Event()
        with self.phone.clock.moment():
            self.phone.clock.after(int(seconds * 1e9), done.set)
        await done.wait()

    def start_app(self):
        start_app(self.phone)

    async def until_fault_ends(self):
        await fault_end(self.phone)

    def truth(self, kind):
        events = map(json.loads, self._truth_path.read_text().splitlines())
        return [event for event in events if event["kind"] == kind]


def start_app(phone):
    """With no call from a client. Timed faults count from here."""
    with phone.clock.moment():
        phone.launcher.launch(phone.processes.subject)


async def fault_end(phone):
    ended = asyncio.Event()
    stop_listening = phone.fault_ended.listen(lambda _: ended.set())
    await ended.wait()
    stop_listening()


def run(folder, toml, story):
    """Play `story(client)` against the scenario, and return the client and the story's result."""

    async def main():
        client = Client(folder, toml)
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            world = group.create_task(client.phone.run())
            async with client.exits:
                result = await story(client)
            await asyncio.gather(*client.servers)
            world.cancel()
        return client, result

    return asyncio.run(main())


def fault(kind, **keys):
    return f'\n[[fault]]\nkind = "{kind}"\n' + "".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys)


def rows(pushes):
    return [row for push in pushes if isinstance(push, bytes) for row in archiver.unarchive(push)]


async def refusal(error_type, call):
    with pytest.raises(error_type) as caught:
        await call
    return caught.value
