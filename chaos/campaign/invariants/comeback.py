"""Once the faults are over, every source records again."""

from perfowl.chaos.campaign.reading import Files, Json
from perfowl.chaos.scenario import Scenario
from perfowl.protocol.sources import Source

# These send something every second, whatever the app does.
_STEADY = (Source.DISPLAY, Source.SYSMON_SYSTEM, Source.GRAPHICS)


def faults_are_over(scenario: Scenario, truth: list[Json]) -> bool | None:
    """None if they never will be."""
    # A phone that has lost its developer image needs its user.
    if any(fault.duration_ns is None or fault.variant == "unmounted" for fault in scenario.faults):
        return None
    return sum(event["kind"] == "fault-end" for event in truth) == len(scenario.faults)


def absent_sources(files: Files, calm_ns: int) -> list[str]:
    """Those that are not running, or have had nothing to show since `calm_ns` on the host's clock."""
    running, excused, heard = set[str](), {str(Source.STARTUP)}, set[str]()
    for entry in files.raw:
        record = entry["record"]
        source = Source.DISPLAY if record["kind"] == "frames" else record.get("source", "")
        reason = (record.get("failure") or {}).get("reason")
        match record["kind"]:
            # By contract, neither an unsupported source nor one that the disk guard ended is tried again.
            case "limitation" if record["state"] == "unsupported" or reason == "disk-low":
                excused.update([] if record["metricIDs"] else [source])
            case "source_ended" if reason == "unsupported-schema":
                excused.add(source)
            case "source_started":
                running.add(source)
            case "source_ended":
                running.discard(source)
            case "actor_ended":
                running -= {source for source in Source if source.actor == record["actor"]}
            case "frames" | "reading" if entry["receivedNs"] > calm_ns:
                heard.add(source)
    back = {source for source in running if source in heard or source not in _STEADY}
    return [str(source) for source in Source if source not in back | excused]
