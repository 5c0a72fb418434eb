"""The processes of a session, and the sources of data that each one reads."""

from enum import StrEnum


class Actor(StrEnum):
    SUPERVISOR = "supervisor"
    LINK = "link"
    DVT = "dvt"
    ACTIVITY_TRACE = "activity-trace"
    CORE_PROFILE = "core-profile"
    SCREENSHOTS = "screenshots"
    WRITER = "writer"
    REPORT = "report"


class Source(StrEnum):
    """One stream from the phone. It can fail alone, even where it shares an actor."""

    DISPLAY = "display-performance"
    GRAPHICS = "graphics"
    SYSMON_PROCESS = "sysmon-process"
    SYSMON_SYSTEM = "sysmon-system"
    PROCESS_NETWORK = "process-network"
    ENERGY = "energy"
    BATTERY = "battery"
    STARTUP = "startup"
    LIFECYCLE = "lifecycle"
    CRASH_REPORTS = "crash-reports"
    SCREENSHOTS = "screenshots"

    @property
    def actor(self) -> Actor:
        return _ACTORS.get(self, Actor.DVT)


_ACTORS = {
    Source.DISPLAY: Actor.ACTIVITY_TRACE,
    Source.BATTERY: Actor.LINK,
    Source.CRASH_REPORTS: Actor.LINK,
    Source.STARTUP: Actor.CORE_PROFILE,
    Source.SCREENSHOTS: Actor.SCREENSHOTS,
}
