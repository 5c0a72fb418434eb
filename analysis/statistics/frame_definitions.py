"""The id, unit and formula of every frame statistic: the one list behind the summary and the docs."""

from perfowl.protocol.report import StatisticDefinition

_JANK = "intervals over {} ms and over twice the mean of the three before them in their chain"
_PERFDOG = "by PerfDog's rule, under which the three intervals after a jank cannot be janks"

FRAME_STATISTICS = tuple(
    StatisticDefinition(id=name, unit=unit, formula=formula)
    for name, unit, formula in (
        ("fps.avg", "1/s", "Mean of the FPS series: the frames in each whole second of covered time"),
        ("fps.var", "1/s²", "Population variance of the FPS series"),
        ("fps.std", "1/s", "Square root of fps.var"),
        ("fps.min", "1/s", "Fewest frames in any second of the FPS series"),
        ("fps.ge_18", "%", "Share of the FPS series' seconds with at least 18 frames"),
        ("fps.ge_25", "%", "Share of the FPS series' seconds with at least 25 frames"),
        (
            "fps.drop_per_hour",
            "1/h",
            "Seconds with over 8 frames fewer than the second before in their window, per hour of the series",
        ),
        ("fps.idle_seconds", "s", "Seconds of the FPS series with no frame"),
        ("fps.median", "1/s", "Median of the frame rates 1000/t, with t each valid interval in ms"),
        ("fps.med_range", "%", "Share of the frame rates from 0.8 to 1.2 times fps.median, both included"),
        (
            "fps.one_percent_low",
            "1/s",
            "1000 over the mean, in ms, of the longest ceil(n/100) of n intervals",
        ),
        ("frame.time.avg", "ms", "Mean of the valid intervals"),
        ("frame.time.var", "ms²", "Population variance of the valid intervals"),
        ("frame.time.std", "ms", "Square root of frame.time.var"),
        ("frame.time.max", "ms", "Longest valid interval"),
        ("frame.time.p50", "ms", "Median interval; of an even number, the mean of the middle two"),
        ("frame.time.p90", "ms", "The ceil(0.90 n)-th shortest of n intervals"),
        ("frame.time.p95", "ms", "The ceil(0.95 n)-th shortest of n intervals"),
        ("frame.time.p99", "ms", "The ceil(0.99 n)-th shortest of n intervals"),
        ("frame.jitter", "ms", "frame.time.p95 minus frame.time.p50"),
        ("frame.time.ge_100ms", "%", "Share of the intervals that last at least 100 ms"),
        (
            "frame.time.delta_per_hour",
            "1/h",
            "Intervals over 100 ms longer than the one before in their chain, per hour of covered time",
        ),
        (
            "frame.smooth",
            "%",
            "100 * sqrt(variance + (mean - median)^2) / median, of at least 4 intervals. "
            "Lower is smoother. Not comparable with PerfDog's Smooth",
        ),
        ("frame.tiny_jank", "count", f"Number of {_JANK.format(42)}; includes janks"),
        ("frame.tiny_jank_per_10min", "1/10min", "frame.tiny_jank per 10 minutes of covered time"),
        ("frame.jank", "count", f"Number of {_JANK.format(84)}; includes big janks"),
        ("frame.jank_per_10min", "1/10min", "frame.jank per 10 minutes of covered time"),
        ("frame.big_jank", "count", f"Number of {_JANK.format(125)}"),
        ("frame.big_jank_per_10min", "1/10min", "frame.big_jank per 10 minutes of covered time"),
        ("frame.stutter", "%", "Total length of the frame.jank intervals over covered time; at most 100"),
        ("perfdog.jank", "count", f"frame.jank {_PERFDOG}"),
        ("perfdog.jank_per_10min", "1/10min", "perfdog.jank per 10 minutes of covered time"),
        ("perfdog.big_jank", "count", f"frame.big_jank {_PERFDOG}"),
        ("perfdog.big_jank_per_10min", "1/10min", "perfdog.big_jank per 10 minutes of covered time"),
        ("perfdog.stutter", "%", "Total length of the perfdog.jank intervals over covered time; at most 100"),
        ("display.refresh_rate", "Hz", "The refresh rate that most frames report; in a tie, the higher"),
    )
)
