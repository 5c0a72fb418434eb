"""The virtual iPhones of a rig or a worker: each with an id of its own, and all started together."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from perfowl.chaos.scenario import Device, Scenario, built_in_names, load_scenario
from perfowl.commands.options import start_virtual
from perfowl.protocol.device import same_id
from perfowl.protocol.errors import InputError
from perfowl.protocol.plan import LaunchMode
from perfowl.rig.file import Entry, RigFile
from perfowl.rig.host import VirtualPhones
from perfowl.rig.jobs import Phone
from perfowl.supervisor.controller import Setting


def _scenario_of(entry: Entry, name: str, home: Path, launch: LaunchMode) -> Scenario:
    scenario = load_scenario(name if name in built_in_names() else str(home.absolute() / name))
    given = {key: value.strip() for key, value in (("udid", entry.udid), ("model", entry.model)) if value}
    try:
        changes: dict[str, Any] = {
            "ios": (entry.ios or scenario.ios).strip(),
            "device": msgspec.convert(asdict(scenario.device) | given, Device),
            "app": replace(scenario.app, running=scenario.app.running or launch is LaunchMode.ATTACH),
        }
        return Scenario(**asdict(scenario) | changes)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(
            "bad-rig",
            f"The virtual phone with {entry.describe()} cannot be made; give it a plain udid, a model such as "
            '"iPhone15,2" and an iOS version from "15.0" on, with no wildcards.',
        ) from error


def _with_own_ids(scenarios: Sequence[Scenario], salt: str) -> list[Scenario]:
    """An id that someone chose is kept, once. The salt keeps one worker's phones apart from another's."""
    chosen = {same_id(s.device.udid) for s in scenarios if s.device.udid != Scenario(seed=s.seed).device.udid}
    distinct = []
    for index, scenario in enumerate(scenarios):
        if (udid := same_id(scenario.device.udid)) in chosen:
            chosen.remove(udid)
        else:
            udid = "00008120-" + hashlib.sha256(f"{udid} {index} {salt}".encode()).hexdigest()[:16].upper()
            scenario = replace(scenario, device=replace(scenario.device, udid=udid))
        distinct.append(scenario)
    return distinct


def rig_scenarios(rig: RigFile, home: Path) -> list[tuple[int, Scenario]]:
    """Each with the index of its entry."""
    indexes, scenarios = [], []
    for index, entry in enumerate(rig.entries):
        if entry.virtual:
            indexes += [index] * entry.count
            scenarios += [_scenario_of(entry, entry.virtual, home, rig.launch)] * entry.count
    return list(zip(indexes, _with_own_ids(scenarios, ""), strict=True))


def worker_scenarios(names: Sequence[str], worker_name: str) -> list[Scenario]:
    return _with_own_ids([load_scenario(name) for name in names], worker_name)


@contextlib.contextmanager
def virtual_phones(scenarios: Sequence[Scenario]) -> Iterator[VirtualPhones]:
    with contextlib.ExitStack() as cleanup:

        def start(scenario: Scenario) -> tuple[Phone, Setting]:
            phone = cleanup.enter_context(start_virtual(scenario))
            setting = Setting(phone.environment, phone.bundle_id, phone.tunneld)
            return Phone(phone.udid, scenario.device.model, scenario.ios), setting

        with ThreadPoolExecutor(os.cpu_count()) as starting:
            phones = dict(starting.map(start, scenarios))
        yield phones
