import pytest

from perfowl.protocol.records import AppState, Frames
from perfowl.protocol.report import Quality
from perfowl.protocol.sources import Actor, Source
from tests.analysis.sessions import DIED, Log, analyse

FPS, FRAME_TIME = "ios.foreground.fps", "ios.frame.time"
VALID, WARMUP, BROKEN = Quality.VALID, Quality.WARMUP, Quality.DISCONTINUITY


@pytest.fixture
def log():
    return Log().begin()


def ended(log, seconds, **cut):
    log.watch(1, int(seconds))
    return analyse(log.finish(seconds).entries(**cut))


def test_no_interval_joins_two_epochs(log):
    log.frame(log.at(0.09))
    log.frame(log.at(0.1))
    log.end(Actor.ACTIVITY_TRACE, log.at(0.1), DIED)
    log.start(Actor.ACTIVITY_TRACE, log.at(0.15))
    log.frame(log.at(0.2))
    result = ended(log, 1)
    assert result.qualities() == [WARMUP, VALID, WARMUP]
    assert result.value("frame.time.max") == 10


def test_ninety_frames_of_which_thirty_one_are_unchained_give_59_intervals(log):
    for number in range(90):
        log.frame(400_000 * (number + 1), chained=number > 30)
    result = ended(log, 2)
    assert result.qualities() == [WARMUP] + [BROKEN] * 30 + [VALID] * 59
    assert result.report.summary["frame.time.avg"].sample_count == 59
    assert result.report.data_completeness == "complete"


def test_a_repeated_or_reversed_time_gives_no_interval_and_no_time_is_covered_twice(log):
    for ms in (100, 200, 200, 300, 250, 400, 500):
        log.frame(log.at(ms / 1000))
    result = ended(log, 1)
    assert result.qualities() == [WARMUP, VALID, BROKEN, VALID, BROKEN, BROKEN, VALID]
    assert result.series(FPS) == [5]


@pytest.mark.parametrize("batch", [1, 30, 1000])
@pytest.mark.parametrize(("delay_s", "stalls"), [(0, 1), (0.5, 1), (3, 0)])
def test_a_late_copy_counts_once_and_marks_its_frame_only_within_a_second(log, batch, delay_s, stalls):
    swap_id = log.frame(0)
    log.steady(1 / 60, 1 / 60 + delay_s)
    log.frame(0, swap_id=swap_id, late=True, arrives=log.at(delay_s))
    log.steady(1 / 60 + delay_s, 4)
    result = ended(log, 4, batch=batch)
    assert result.qualities() == [WARMUP] + [VALID] * 239
    assert result.value("ios.frame.stall.total") == stalls


def test_a_second_display_alone_gives_no_value(log):
    log.frame(log.at(0.5), display=2)
    statistic = ended(log, 2).report.summary["fps.avg"]
    assert (statistic.value, statistic.reason) == (None, "only-other-displays")


def test_no_frames_ever_is_null_and_not_zero(log):
    log.heartbeat(log.at(39))
    result = ended(log, 40)
    assert [result.value(name) for name in ("fps.avg", "fps.idle_seconds", "frame.jank")] == [None] * 3
    assert result.row(FPS).reason == "no-frames-seen"


def test_a_zero_refresh_interval_gives_no_rate(log):
    log.frame(1, refresh=0)
    result = ended(log, 1)
    assert (result.value("display.refresh_rate"), result.series("ios.display.refresh_rate")) == (None, [None])


def test_still_seconds_are_zeros_and_the_interval_across_them_counts_whole(log):
    log.steady(0, 1)
    log.steady(4, 5)
    result = ended(log, 6)
    assert result.series(FPS) == [60, 0, 0, 0, 60, 0]
    assert result.value("fps.idle_seconds") == 4
    assert result.value("frame.time.max") == pytest.approx(3000 + 1000 / 60)


def test_the_last_partial_second_has_no_fps_and_frames_after_the_cutoff_count_nowhere(log):
    log.steady(0, 2.75)
    log.frame(log.at(2.8), chained=False)
    result = ended(log, 2.5)
    assert (result.series(FPS), len(result.frames())) == ([60, 60], 150)
    assert {check.id: check.value for check in result.report.self_check}["frames.chain"] == 100


@pytest.mark.parametrize("cause", ["queue-overflow", "frames-missing", "frames-misplaced"])
def test_lost_frames_end_the_window_and_never_read_as_a_still_screen(log, cause):
    log.steady(0, 1.5)
    if cause == "queue-overflow":
        log.lose(Source.DISPLAY, log.at(1.5))
    if cause == "frames-misplaced":
        log.frame(log.at(10**6), arrives=log.at(1.5))
    log.previous_frame = log.at(3.9)
    log.steady(4, 6)
    result = ended(log, 6)
    assert (result.series(FPS), result.problems()) == ([60] * 3, {cause: 1})
    assert result.value("frame.time.max") == pytest.approx(1000 / 60, abs=1e-3)
    assert (result.row(FPS).window_count, result.report.data_completeness) == (2, "partial")


def test_a_loss_after_the_cutoff_leaves_the_session_complete(log):
    log.steady(0, 2.05)
    log.lose(Source.DISPLAY, log.at(2.05))
    assert ended(log, 2).report.data_completeness == "complete"


@pytest.mark.parametrize(
    ("told", "until_s"),
    [(AppState.BACKGROUND, 1.5), (AppState.UNKNOWN, 1.5), (AppState.SUSPENDED, 1), (None, 1)],
)
def test_frames_between_polls_that_disagree_count_only_up_to_a_dated_change(log, told, until_s):
    log.steady(0, 3)
    log.watch(1, 1)
    if told:
        log.notice(log.at(1.5), told)
    log.watch(2, 3, foreground=False)
    result = analyse(log.finish(3, foreground=False).entries())
    assert result.windows(FPS) == [(0, until_s)]
    qualities, unknown = result.qualities(), {AppState.SUSPENDED: 30, None: 60}.get(told, 0)
    assert qualities.count(Quality.UNATTRIBUTED) == unknown
    assert qualities.count(Quality.NOT_FOREGROUND) == 60 * (3 - until_s) - unknown


@pytest.mark.parametrize("lagging", [None, Actor.DVT, Actor.SUPERVISOR])
def test_polls_that_agree_across_a_long_silence_attribute_nothing_and_hold_up_no_other_source(log, lagging):
    log.steady(0, 100, hz=2)
    log.watch(1, 2)
    for second in range(3, 95):
        log.tick(log.at(second))
        log.read(Source.BATTERY, log.at(second), {"Voltage": 4000})
    log.watch(95, 100)
    result = analyse(log.finish(100).entries(lagging=lagging))
    assert result.windows(FPS) == [(0, 2), (95, 100)]
    assert result.windows("ios.battery.voltage") == [(3, 94)]
    assert len(result.windows("ios.app.state")) == 2


def shown(log, seconds, metric_id, *, after_s=1.5, **cut):
    log.watch(1, seconds)
    until_ns = log.host(log.at(seconds))
    entries = log.finish(seconds).entries(**cut)
    snapshots = analyse(entries, look=lambda entry: entry.received_ns < until_ns).snapshots
    return [snapshot.metrics[metric_id] for snapshot in snapshots if snapshot.time_s > after_s]


@pytest.mark.parametrize("hz", [60, 120])
def test_a_steady_stream_shows_a_steady_fps_even_when_a_batch_is_late(log, hz):
    log.steady(0, 3, hz)
    for number in range(3 * hz, 4 * hz):
        log.frame(log.at(number / hz), arrives=log.at(5.5))
    log.steady(4, 8, hz)
    assert {(latest.value, latest.quality) for latest in shown(log, 8, FPS, batch=hz // 2)} == {(hz, VALID)}


def test_a_still_screen_falls_to_zero_and_a_silent_source_is_missing(log):
    log.steady(0, 2)
    for half in range(5, 10):
        log.heartbeat(log.at(half / 2))
    changes = list(dict.fromkeys((latest.value, latest.quality) for latest in shown(log, 12, FPS)))
    assert changes == [(60, VALID), (0, Quality.CANDIDATE_IDLE), (None, Quality.MISSING)]


def test_a_frame_time_is_shown_once(log):
    log.steady(0, 4)
    batches = sum(isinstance(entry.record, Frames) for entry in log.entries())
    latests = shown(log, 5, FRAME_TIME, after_s=0.4)
    assert [latest.quality for latest in latests].count(VALID) == batches
    assert {latest.quality for latest in latests} == {VALID, Quality.NO_NEW_FRAME}
