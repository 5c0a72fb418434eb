"""graphics.opengl: the whole display's frame rate, which stops at 60, and the GPU's statistics."""

from typing import Annotated, Any

from msgspec import Meta

from perfowl.chaos.instruments.archive import archive_like_before
from perfowl.chaos.instruments.channel import SERVICES, Channel, selector
from perfowl.chaos.instruments.framing import Kind
from perfowl.chaos.phone.display import MAIN_DISPLAY, Frame

_HIGHEST_FPS = 60
# Taking a sample adds to the period, so the samples drift.
_SAMPLING_MS = 1


class Graphics(Channel):
    IDENTIFIER = SERVICES + "graphics.opengl"
    NAME = "graphics"

    def opened(self) -> None:
        self._period_s = 1.0

    @selector("availableStatistics")
    def statistics(self) -> list[str]:
        return list(self._driver_statistics(0))

    @selector("driverNames")
    def drivers(self) -> list[str]:
        return ["Built-In"]

    @selector("setSamplingRate:")
    def set_rate(self, tenths_of_a_second: Annotated[float, Meta(ge=0.1, le=36_000)]) -> None:
        self._period_s = tenths_of_a_second / 10

    @selector("startSamplingAtTimeInterval:")
    def start(self, _ignored: Any) -> None:
        self.stop()
        self._start_wall_ticks, self._samples = self.clock.wall_ticks(self.clock.now), 0
        self._window_s = self._period_s
        self._frames: list[Frame] = []
        self.running.callback(self.phone.display.watch(self._frames.extend))
        self.running.callback(self.clock.after(_SAMPLING_MS * 1_000_000, self._first_sample).cancel)

    @selector("stopSampling")
    def stop(self) -> None:
        self.running.close()

    def _first_sample(self) -> None:
        self._sample()
        self.every(self.clock.ticks(seconds=self._window_s, ms=_SAMPLING_MS), self._sample)

    def _sample(self) -> None:
        self.phone.display.catch_up()
        since = self.clock.now - self.clock.ticks(seconds=self._window_s)
        count = sum(frame.display == MAIN_DISPLAY and frame.present_ticks > since for frame in self._frames)
        self._frames.clear()
        # The first sample has no period behind it.
        fps = int(count / self._window_s) if self._samples else 0
        wall_ticks = self.clock.wall_ticks(self.clock.now) - self._start_wall_ticks
        sample = self._driver_statistics(fps) | {
            "CoreAnimationFramesPerSecond": min(fps, _HIGHEST_FPS),
            "XRVideoCardRunTimeStamp": round(self.clock.seconds(wall_ticks) * 1e6),
        }
        self.note("graphics", first=not self._samples, true_fps=fps, sample=sample)
        self._samples += 1
        # Unlike a tap's data, these ask for a reply, and tidevice reads only those that do.
        self.push(Kind.OBJECT, archive_like_before(sample | self.unknown_fields()), expects_reply=True)

    def _driver_statistics(self, fps: int) -> dict[str, object]:
        percent = self.phone.scenario.device.gpu_percent if fps else 0
        return {
            "Device Utilization %": percent,
            "Renderer Utilization %": percent * 9 // 10,
            "Tiler Utilization %": percent // 2,
            "Alloc system memory": 96 << 20,
            "In use system memory": 28 << 20,
            "In use system memory (driver)": 0,
            "Allocated PB Size": 2 << 20,
            "TiledSceneBytes": 320 << 10,
            "SplitSceneCount": 0,
            "recoveryCount": 0,
            "lastRecoveryTime": 0,
            "IOGLBundleName": "Built-In",
        }
