"""Checks of a session against itself, so that a wrong number on a new iOS release announces itself."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.definitions import APP_CPU, TOTAL_CPU
from perfowl.analysis.display.chain import Link, Rows, forward
from perfowl.analysis.display.committed import Display
from perfowl.analysis.formulas import IMPLAUSIBLE
from perfowl.analysis.readings import COUNTER_RESET, Readings
from perfowl.analysis.statistics.moments import Tally
from perfowl.analysis.streams import Streams
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import COLUMNS_MISMATCH
from perfowl.protocol.report import Check, CheckStatus, Launch

_KEPT_FRAMES = 20_000
_LEAST_SAMPLES = 3
_CPU_MARGIN_POINTS = 5
_FPS_MARGIN = 3
_KERNEL_MARGIN_SHARE = 0.02


def _check(level: str, name: str, value: float | None, passed: bool, sentence: str) -> Check:
    status = CheckStatus.NOT_RUN if value is None else CheckStatus.PASSED if passed else CheckStatus.FAILED
    return Check(level, name, status, value, sentence)


class SelfCheck:
    def __init__(
        self, plan: CapturePlan, clock: Clock, books: Books, display: Display, streams: Streams
    ) -> None:
        self._comparing = bool(plan.compare_frames_ns)
        self._clock = clock
        self._books = books
        self._display = display
        self._streams = streams
        self._frame_times: list[int] = []

    def add_frames(self, rows: Rows) -> None:
        if self._comparing and len(self._frame_times) < _KEPT_FRAMES:
            self._frame_times += forward(rows)["time_ticks"].tolist()

    def checks(self, launch: Launch, kernel_frame_times: list[int], length: int) -> list[Check]:
        readings = list(self._streams.readings.values())
        return [
            *self._delivery(readings, self._clock.seconds(length)),
            *self._plausibility(readings),
            *self._agreement(launch),
            self._reference([time for time in kernel_frame_times if time < length]),
        ]

    def _delivery(self, readings: list[Readings], length_s: float) -> Iterator[Check]:
        for stream in readings:
            step_s = stream.longest_step_s if stream.count > 1 else None
            sentence = (
                f"The longest wait between readings, in seconds, is at most {stream.longest_allowed_s}."
            )
            passed = stream.longest_step_s <= stream.longest_allowed_s
            yield _check("L1", f"cadence.{stream.source}", step_s, passed, sentence)
        links = self._display.links
        linkable = links.total() - links[Link.FIRST]
        matched = 100 * links[Link.CHAINED] / linkable if linkable else None
        sentence = "100% of frames name the one before."
        yield _check("L1", "frames.chain", matched, links[Link.CHAINED] == linkable, sentence)
        losses = sum(problem.count for problem in self._books.ledger.problems() if problem.loses_data)
        yield _check("L1", "losses", losses, not losses, "No source lost data.")
        wire_bytes = self._display.runs.wire_bytes
        rate = wire_bytes / length_s if wire_bytes and length_s else None
        sentence = "The signpost stream, in bytes a second, is under 8 MiB/s, which one core can decode."
        yield _check("L1", "signposts.rate", rate, (rate or 0) < 8 << 20, sentence)

    def _plausibility(self, readings: list[Readings]) -> Iterator[Check]:
        nulls = sum((stream.nulls for stream in readings), Counter[str]())
        any_read = any(stream.count for stream in readings)
        for name, reason, sentence in (
            ("ranges", IMPLAUSIBLE, "No value lies outside its physical range."),
            ("counters", COUNTER_RESET, "No counter fell within a process's life."),
            ("columns", COLUMNS_MISMATCH, "No value came in a row whose columns contradict their names."),
        ):
            yield _check("L2", name, nulls[reason] if any_read else None, not nulls[reason], sentence)

    def _agreement(self, launch: Launch) -> Iterator[Check]:
        signposts, graphics = self._display.capped_fps, self._streams.foreground_graphics_fps
        apart = _difference(signposts, graphics)
        # The two count over different seconds, so each edge of a window can put one whole sample off.
        edges = (
            2 * self._books.ledger.display_windows.count * 60 / max(min(signposts.count, graphics.count), 1)
        )
        sentence = "Mean signpost FPS, capped at 60, less mean graphics FPS is near 0."
        yield _check("L3", "fps", apart, abs(apart or 0) <= _FPS_MARGIN + edges, sentence)

        tallies = self._books.summary.tallies
        over = _difference(tallies[APP_CPU], tallies[TOTAL_CPU])
        sentence = f"The app's mean CPU less the whole phone's is at most {_CPU_MARGIN_POINTS} points."
        yield _check("L3", "cpu", over, (over or 0) <= _CPU_MARGIN_POINTS, sentence)

        total_ms = launch.total.duration_ms
        share = 100 * sum(phase.duration_ms or 0 for phase in launch.phases) / total_ms if total_ms else None
        sentence = "The launch phases add up to between 50% and 100% of their total."
        yield _check("L3", "phases", share, 50 <= (share or 0) <= 100 + 1e-6, sentence)

    def _reference(self, kernel: list[int]) -> Check:
        sentence = "Signpost frames less kernel-trace frames, over the same time, is within 2%."
        if not self._comparing:
            return _check("L4", "frames", None, False, "Runs only with --compare-frames.")
        signposts = self._frame_times
        if not kernel or not signposts:
            sentence = "Frames came from only one of the signposts and the kernel trace, or from neither."
            return _check(
                "L4", "frames", len(signposts) - len(kernel) if kernel or signposts else None, False, sentence
            )
        begin, end = max(kernel[0], signposts[0]), min(kernel[-1], signposts[-1])
        ours, theirs = (bisect_left(times, end) - bisect_left(times, begin) for times in (signposts, kernel))
        # A swap is programmed before it is presented, so either end can differ by a frame.
        agreed = end > begin and abs(ours - theirs) <= 2 + _KERNEL_MARGIN_SHARE * theirs
        return _check("L4", "frames", ours - theirs, agreed, sentence)


def _difference(first: Tally, second: Tally) -> float | None:
    if first.mean is None or second.mean is None or min(first.count, second.count) < _LEAST_SAMPLES:
        return None
    return first.mean - second.mean
