"""screenshot: a PNG of the screen."""

import hashlib

from perfowl.chaos.instruments.archive import archive
from perfowl.chaos.instruments.channel import SERVICES, Archived, Channel, selector
from perfowl.chaos.instruments.picture import draw
from perfowl.chaos.scenario import FaultKind


class Screenshot(Channel):
    IDENTIFIER = SERVICES + "screenshot"
    NAME = "screenshot"

    def opened(self) -> None:
        self._captures = self.replays(self.NAME)
        self._taken = 0

    @selector("takeScreenshot")
    def take(self) -> Archived:
        plan = self.phone.scenario.screenshots
        pace = self.conditions.get(FaultKind.SLOW_SCREENSHOT) or plan
        if self._captures:
            png = self._captures[self._taken % len(self._captures)]
        else:
            changed_s = self.clock.seconds(self.phone.display.last_change_ticks() - self.clock.power_on)
            moment_ms = int(changed_s * 1000) if plan.changes else 0
            png = draw(plan.width, plan.height, int(pace.size_mb * 2**20), moment_ms)
        self._taken += 1
        if self.phone.truth.enabled:
            self.note("screenshot", sha256=hashlib.sha256(png).hexdigest(), size_bytes=len(png))
        return Archived(archive(png), pace.delay_ns)
