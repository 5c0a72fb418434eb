"""Looks for the phones on this host's usbmuxd. A phone is asked what it is once each time that it is plugged in."""

import contextlib
from collections.abc import AsyncIterator

from perfowl.protocol import control
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.sources import Actor
from perfowl.rig.jobs import Phone
from perfowl.supervisor.crew import Crew, open_crew
from perfowl.supervisor.spawner import Template, open_spawner


class Scout:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._known: dict[str, Phone] = {}

    async def look(self) -> list[Phone]:
        link = self._crew.children.get(Actor.LINK)
        if link is None or link.dead.is_set():
            link = await self._crew.hire(Actor.LINK)
        try:
            attached = (await link.ask(control.Survey(tuple(self._known)), control.Surveyed)).devices
        except PerfowlError:
            self._known.clear()
            raise
        phones = [self._known.get(d.udid) or Phone(d.udid, d.model, d.ios) for d in attached]
        self._known = {phone.udid: phone for phone in phones if phone.ios}
        return phones


@contextlib.asynccontextmanager
async def open_scout(template: Template) -> AsyncIterator[Scout]:
    async with open_spawner({}, template=template) as spawner, open_crew(spawner, lambda _: None) as crew:
        yield Scout(crew)
