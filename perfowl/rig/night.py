"""One run of a rig file: waits for the phones that it selects, and gives each its jobs, one after another."""

import re
from collections.abc import Callable, Mapping
from functools import partial

import trio

from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure
from perfowl.rig.file import MOST_PHONES, Entry, RigFile
from perfowl.rig.host import unexpected
from perfowl.rig.jobs import NOT_STARTED, Job, Outcome, Phone, Result, Site, failed
from perfowl.rig.news import DeviceEvent, DeviceFound, News, Waiting

_LOOK_S = 1.0


class Night:
    def __init__(
        self,
        rig: RigFile,
        budget: bytes | None,
        owners: Mapping[str, int],
        site: Site,
        tell: Callable[[News], None],
    ) -> None:
        """`owners` gives, for each virtual phone's id, the index of the entry that asked for it."""
        self._rig = rig
        self._budget = budget
        self._owners = owners
        self._site = site
        self._tell = tell
        self._found: list[set[str]] = [set() for _ in rig.entries]
        self._seated: set[str] = set()
        self._folders: set[str] = set()
        self._busy = 0
        self._stopped = False
        self._looking = trio.CancelScope()
        self._obstacle = ""
        self._results: list[Result] = []

    def stop(self, cause: str) -> None:
        self._stopped = True
        self._looking.cancel()
        self._site.stop(cause)

    async def run(self) -> list[Result]:
        async with trio.open_nursery() as phones:
            with self._looking:
                await self._look(phones)
            for entry, found in zip(self._rig.entries, self._found, strict=True):
                if len(found) < entry.count:
                    self._report_missing(entry, len(found))
        return self._results

    async def _look(self, nursery: trio.Nursery) -> None:
        """Until `wait` is over, or until nobody is missing and nobody else could join a running rig."""
        entries, told = self._rig.entries, None
        deadline = trio.current_time() + self._rig.wait_ns / SECOND_NS
        is_open = any(not (entry.virtual or entry.is_one_phone) for entry in entries)
        while True:
            try:
                phones, self._obstacle = await self._site.phones(), ""
            except PerfowlError as error:
                phones, self._obstacle = [], f" {error.sentence}"
            for phone in phones:
                self._consider(phone, nursery)
            missing = [
                e.describe() for e, found in zip(entries, self._found, strict=True) if len(found) < e.count
            ]
            if trio.current_time() >= deadline or not (missing or (is_open and self._busy)):
                return
            if missing and missing != told:
                self._tell(Waiting(told := missing, deadline - trio.current_time()))
            await trio.sleep(_LOOK_S)

    def _consider(self, phone: Phone, nursery: trio.Nursery) -> None:
        entries = self._rig.entries
        if phone.udid in self._owners:
            indexes = [self._owners[phone.udid]]
        else:
            indexes = [i for i, entry in enumerate(entries) if not entry.virtual and entry.matches(phone)]
        if indexes and phone.udid not in self._seated and len(self._seated) < MOST_PHONES:
            # An entry that lists the phone speaks for it before one that merely fits it.
            entry = entries[min(indexes, key=lambda index: not entries[index].is_one_phone)]
            self._seated.add(phone.udid)
            self._busy += 1
            name, folder = self._name(entry, phone)
            self._tell(DeviceFound(name, phone.udid, phone.model, phone.ios, self._rig.repeats))
            nursery.start_soon(self._run_jobs, entry, phone, name, folder)
        if phone.udid in self._seated:
            for index in indexes:
                self._found[index].add(phone.udid)

    def _name(self, entry: Entry, phone: Phone) -> tuple[str, str]:
        """A name and a folder's name that are the phone's alone, also where case does not count."""
        wanted, number = entry.name or f"{phone.model or 'iPhone'}-{phone.udid[-6:]}", 1
        while True:
            name = f"{wanted}-{number}" if number > 1 or (entry.name and entry.count > 1) else wanted
            stem = re.sub(r"[^A-Za-z0-9]+", "-", wanted).strip("-")[:80] or "phone"
            folder = stem + name.removeprefix(wanted)
            if folder.lower() not in self._folders:
                self._folders.add(folder.lower())
                return name, folder
            number += 1

    async def _run_jobs(self, entry: Entry, phone: Phone, name: str, folder: str) -> None:
        rig, hopeless = self._rig, False
        for repeat in range(1, rig.repeats + 1):
            job = Job(
                name=name,
                phone=phone,
                repeat=repeat,
                repeats=rig.repeats,
                folder=f"{folder}/{repeat}",
                prepare=rig.prepare(entry),
                start=rig.start(entry),
                wait_s=rig.wait_ns / SECOND_NS,
                stagger_s=rig.stagger_ns / SECOND_NS,
                tunneld=rig.tunneld,
                workload=rig.workload,
                budget=self._budget,
            )
            outcome = NOT_STARTED if hopeless or self._stopped else await self._record(job)
            if repeat > 1 and outcome.causes == NOT_STARTED.causes:
                why = "an earlier one could not be" if hopeless else "the rig was stopped"
                cause = Failure("not-run", f"This repeat was not run, since {why}.")
                outcome = Outcome(status=Status.PARTIAL, causes=[cause])
            hopeless = hopeless or outcome.status is Status.WRONG_INPUT
            self._finish(
                Result(
                    device_name=name,
                    udid=phone.udid,
                    model=phone.model,
                    ios=phone.ios,
                    repeat=repeat,
                    outcome=outcome,
                )
            )
        self._busy -= 1

    async def _record(self, job: Job) -> Outcome:
        tagged = partial(DeviceEvent, job.name, job.phone.udid, job.repeat)
        try:
            return await self._site.record(job, lambda event: self._tell(tagged(event)))
        except Exception as error:
            return unexpected(error)

    def _report_missing(self, entry: Entry, found: int) -> None:
        who = f"Only {found} of {entry.count} phones" if found else "No phone"
        when = "before the stop" if self._stopped else f"within {self._rig.wait_ns / SECOND_NS:g} s"
        sentence = f"{who} appeared for `{entry.describe()}` {when}.{self._obstacle}"
        self._finish(
            Result(
                device_name=entry.name or entry.describe(),
                udid=entry.udid if entry.is_one_phone else None,
                model=None,
                ios=None,
                repeat=None,
                outcome=failed("never-appeared", sentence),
            )
        )

    def _finish(self, result: Result) -> None:
        self._results.append(result)
        self._tell(result)
