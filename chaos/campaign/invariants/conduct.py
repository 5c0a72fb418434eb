"""What a user sees of a run: its exit status, its events, its manifests, and how long its stop takes."""

from collections.abc import Iterator

from perfowl.chaos.campaign.play import Played
from perfowl.chaos.campaign.reading import Files
from perfowl.chaos.campaign.schedule import VITAL, Blow, StopBy
from perfowl.chaos.campaign.stage import SESSION
from perfowl.chaos.campaign.tap import Call, Step

# The contract's figures, and not the recorder's constants, which are among the things under test.
_DRAIN_S, _SEAL_S = 2, 10
# Less than a second drain, so that draining stuck sources in turn cannot pass.
_SLACK_S = 1.5


def accounts_agree(played: Played, sessions: dict[str, Files], trace: list[Step]) -> Iterator[str]:
    announced = {_name(e["folder"]): e["dataCompleteness"] for e in played.of_kind("session_saved")}
    announced |= {_name(e["recoveredFolder"]): "partial" for e in played.of_kind("session_recovered")}
    for name, completeness in announced.items():
        files = sessions.get(name)
        if files is None or not files.saved:
            yield f"{name} was announced as saved, and its manifest does not say so"
        elif {files.manifest["dataCompleteness"], files.report["dataCompleteness"]} != {completeness}:
            yield f"{name} was announced as {completeness}, and its files disagree"
        if any(step.call is Call.FAILED and step.path.startswith(f"{name}/") for step in trace):
            yield f"{name} was announced as saved, although one of its writes or syncs had failed"
    if played.supervisor_killed or played.status is None:
        return
    for name, files in sessions.items():
        # A manifest whose name could not be synced is in place, and cannot always be taken back.
        unsynced = any(s.call is Call.FAILED and s.path == f"{name}/manifest.json" for s in trace)
        if files.saved and name not in announced and not unsynced:
            yield f"{name} is saved, and no event said so"
    expected = {"complete": (0,), "partial": (3,)}.get(announced.get(SESSION, ""), (1, 2))
    # The recorder gets status 2 only for what the user asked: an unwritable folder, an app that is not there.
    if played.status not in expected or (played.status == 2) != bool(played.of_kind("control_rejected")):
        yield f"the exit status is {played.status}, with {announced or 'nothing'} saved"
    last = played.events[-1]["kind"] if played.events else None
    if (played.status == 1) != (last == "error"):
        yield f"the exit status is {played.status}, and the last event is {last}"
    if played.status in (1, 2) and not played.errors.strip():
        yield "the run failed, and standard error does not say why"


def night_is_kept(played: Played, sessions: dict[str, Files], trace: list[Step]) -> Iterator[str]:
    """Only the loss of the writer, the report actor or the disk ends a session, and then the run rebuilds it."""
    first = sessions.get(SESSION)
    if not played.of_kind("recording") or played.supervisor_killed or played.status is None or not first:
        return
    disk_failed = any(step.call in (Call.FAILED, Call.TAMPERED) for step in trace)
    struck = any(s.target in VITAL and s.blow is not Blow.PAUSE for s in played.landed)
    if not first.saved and not struck and not disk_failed:
        yield f"the session was lost to a fault that it should outlive: {played.errors.strip()}"
    if first.raw and not first.saved and not played.storage_armed and not played.of_kind("session_recovered"):
        yield "the poisoned session was not recovered"
    had_time_left = played.schedule.duration_s and played.schedule.stop_by is not StopBy.DURATION
    if had_time_left and not (played.signalled or played.storage_armed or played.of_kind("stopping")):
        yield f"the run gave up with most of its time left: {played.errors.strip()}"
    for name, files in sessions.items():
        if "-part" in name and files.manifest and not files.manifest["previousSessionID"]:
            yield f"{name} does not name the session before it"


def launches_once(played: Played) -> Iterator[str]:
    calls = sum(e["kind"] == "call" and e["selector"].startswith("launch") for e in played.truth)
    launches = calls - sum(event["kind"] == "launch-refused" for event in played.truth)
    arguments = played.schedule.arguments
    if "relaunch" not in arguments and launches > ("attach" not in arguments):
        yield f"the recorder launched the app {launches} times"


def stop_is_bounded(played: Played, sessions: dict[str, Files]) -> Iterator[str]:
    # A stop that fails leaves no times in the manifest, so it is timed from outside, and more loosely.
    if (played.failed_stop_s or 0) > _DRAIN_S + _SEAL_S + 4 * _SLACK_S + played.delay_s:
        yield f"the stop took {played.failed_stop_s:.1f} s to fail"
    for times in filter(None, (files.manifest.get("stop") for files in sessions.values())):
        for field, limit_s in (("sourcesReleasedMs", _DRAIN_S), ("sealDurableMs", _DRAIN_S + _SEAL_S)):
            if times[field] / 1000 > limit_s + _SLACK_S + played.delay_s:
                yield f"{field} is {times[field]:.0f}, and faults and load explain {played.delay_s:.1f} s"


def fails_cleanly(played: Played, sessions: dict[str, Files]) -> Iterator[str]:
    if "Traceback" in played.errors or "Exception ignored" in played.errors:
        yield f"standard error has a traceback, which ends: {played.errors.strip().splitlines()[-1]}"
    problems = [problem for files in sessions.values() for problem in files.report.get("problems", ())]
    for told in (*played.events, *problems):
        if told.get("reason") == "internal-error":
            yield f"an exception escaped: {told.get('message') or told['sentence']}"
            return


def _name(folder: str) -> str:
    return folder.rpartition("/")[2]
