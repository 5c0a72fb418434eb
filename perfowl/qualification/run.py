"""Takes each phone through the steps, one phone after another, since someone has to scroll."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from perfowl.checkup.trial import SETTINGS_APP
from perfowl.checkup.watch import Watch
from perfowl.protocol import commands
from perfowl.protocol.device import AttachedDevice, Device
from perfowl.protocol.errors import InputError, PerfowlError, no_phone
from perfowl.qualification.evidence import Evidence, read_evidence
from perfowl.qualification.judgements import STOPPED
from perfowl.qualification.steps import INSTRUCTIONS, Lengths, Step, record
from perfowl.supervisor.controller import Controller, Setting, open_controller

SESSIONS = "sessions"


@dataclass
class PhoneRun:
    """`unsaved` has the reason code of each step that was not played to its end."""

    number: int
    device: Device | AttachedDevice | None
    steps: dict[Step, Evidence] = field(default_factory=dict)
    unsaved: dict[Step, str] = field(default_factory=dict)


class Qualifier:
    def __init__(
        self, out: Path, bundle_id: str | None, lengths: Lengths, watch: Watch, say: Callable[[str], None]
    ) -> None:
        self._out = out
        self._bundle_id = bundle_id
        self._lengths = lengths
        self._watch = watch
        self._say = say
        self.runs: list[PhoneRun] = []

    async def qualify_attached(self, setting: Setting, udid: str | None, tunneld: str | None) -> None:
        """The phone named, or the tunneld's only one, or else every phone that usbmuxd lists."""
        bundle_id = self._bundle_id or setting.bundle_id or SETTINGS_APP
        async with open_controller(setting, self._watch.hear) as controller:
            if udid or tunneld:
                select = commands.SelectDevice(udid=udid, tunneld=tunneld)
                return await self._qualify(controller, select, None, bundle_id, alone=not self.runs)
            attached = (await controller.ask(commands.ListDevices())).devices
            if not attached and self.runs:
                return await self._qualify(controller, commands.SelectDevice(), None, bundle_id, alone=False)
            if not attached:
                raise no_phone()
            for phone in attached:
                alone = len(attached) == 1 and not self.runs
                await self._qualify(
                    controller, commands.SelectDevice(udid=phone.udid), phone, bundle_id, alone=alone
                )
        return None

    async def _qualify(
        self,
        controller: Controller,
        select: commands.SelectDevice,
        listed: AttachedDevice | None,
        bundle_id: str,
        *,
        alone: bool,
    ) -> None:
        """Among several phones, one that lacks the app is a failed row. Alone, it is wrong input."""
        run, steps = PhoneRun(len(self.runs) + 1, listed), self._lengths.steps
        self.runs.append(run)
        for position, step in enumerate(steps, 1):
            if self._watch.interrupted:
                run.unsaved[step] = STOPPED
                continue
            folder = self._out / SESSIONS / f"phone-{run.number}" / step
            try:
                if position == 1:
                    run.device = device = (await controller.ask(select)).device
                    assert device is not None
                    self._say(f"Phone {run.number}: {device.udid}, iOS {device.ios}, with {bundle_id}")
                self._say(f"  {position}/{len(steps)} {step}: {INSTRUCTIONS[step]}")
                await record(step, controller, self._watch, bundle_id, self._lengths, folder)
                if self._watch.interrupted:
                    run.unsaved[step] = STOPPED
                # What a long run has recorded is worth judging, however it ended.
                if step is Step.LONG or not self._watch.interrupted:
                    run.steps[step] = read_evidence(step, folder)
            except PerfowlError as error:
                if alone and position == 1 and (isinstance(error, InputError) or error.code == "no-device"):
                    raise
                self._say(f"  Phone {run.number}: {error.sentence}")
                run.unsaved[step] = error.code
                # Asking more of a phone that cannot record at all would only wear out its Instruments.
                if position == 1:
                    run.unsaved |= dict.fromkeys(steps[1:], STOPPED)
                    return
