"""Writes docs/metrics.md from the registry and the statistics' definitions. `make docs` runs it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from perfowl.analysis.budgets.catalogue import CATALOGUE
from perfowl.analysis.definitions import PEERS, STATISTICS, counts_events
from perfowl.protocol.metric import Grade, Metric
from perfowl.protocol.registry import BY_ID, CHANNELS, METRICS

PAGE = Path(__file__).with_name("metrics.md")

_GRADES = {
    Grade.PUBLISHED: "The field appears in published output of real phones",
    Grade.PEER_SOURCE: "Another tool's source code handles the field",
    Grade.SPARSE: "Shown on one iOS 17 phone, or read from Apple's code only",
}

_OPENING = f"""\
<!-- Written by docs/generate.py. Edit protocol/registry.py or analysis/definitions.py, then run `make docs`. -->

# Metrics and statistics

A [metric](#metrics) is a series of samples; there are {len(METRICS)}. A [statistic](#statistics) is one number
for a session or a scene; the summary has {len(STATISTICS)}. A value that was not measured is null with a reason,
never 0.

```sh
perfowl metrics --json                                 # the metrics, with their fields and bounds
perfowl record BUNDLE_ID --metrics 'ios.process.*'     # record only some
```

The column "PerfDog and Xcode" names the figure that corresponds, and says how it differs. It is empty where none is
known. The relations rest on published descriptions and column names: neither tool has been run beside Perfowl.

## Terms

| Term | Means |
|---|---|
| Covered time | The time over which a metric was measured. For frames, the app must also be in front. Rates per hour \
or per 10 minutes divide by it, so a gap does not dilute them |
| Chain | Frames of the main display, each naming the one before as its predecessor. A lost frame, a gap in the \
source or the app leaving the front breaks it |
| Valid interval | The time between two neighbours in a chain. It is never clipped, so a still screen makes one long \
interval |
| FPS series | The frames in each whole second of a covered stretch, counted from its start. A last partial second is \
dropped, and a still second is 0 |
| Jank | A valid interval over a threshold and over twice the mean of the three before it. The first three of a chain \
cannot be janks |
| PerfDog's pause | PerfDog forgets those three intervals after a jank, so the next three cannot be janks. The \
`perfdog.` statistics do the same; use them to carry a baseline over |

Means are over samples, not weighted by time. Medians and percentiles are exact.

## Metrics

The scope is the app's `process`, the whole `device`, or the `display`, whose frames count as the app's only while it
is in front. A rate has no value at its first reading or just after a gap. A reading that is physically impossible is
null, with the reason `implausible`.

The grade says how well the phone's side is known. A `d` after it marks a value that Perfowl derives.
"""

_STATISTICS = """\
## Statistics

The session, each scene and each name's pooled repeats have all of these in `summary`, each with its sample count and
covered time. [Budgets and comparisons](verdicts.md) take the same ids and units. "From" is the metric whose coverage
stands behind the statistic.

- The `network.` statistics use the app's send and receive rates if both have a value, and else the device's.
  `networkScope` in the report says which.
- In a [launch series](verdicts.md#launch-series), a `startup.` statistic is the median of the measured launches, and
  `.p90` after its id gives their nearest-rank P90.
- [Leaks](verdicts.md#leaks) describes the fit behind `memory.growth_per_hour`.
"""

_FIGURES = """\
### Figures of every metric

Each numeric metric also has `.count`, `.mean`, `.min` and `.max` after its id, as in `ios.process.threads.max`. They
keep the metric's unit, so a memory figure is in bytes. These metrics count events, and have a `.total` too:
"""


def _table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|").replace("*", r"\*") for cell in cells) + " |\n"

    return line(heading) + "|---" * len(heading) + "|\n" + "".join(map(line, rows))


def _metric_row(metric: Metric) -> tuple[str, ...]:
    grade = f"{metric.grade} d" if metric.derived else metric.grade
    return f"`{metric.id}`", metric.unit, metric.scope, metric.formula, grade, metric.peers or ""


def _statistic_rows() -> Iterator[tuple[str, ...]]:
    for statistic in STATISTICS:
        behind = ", ".join(
            f"[`{metric_id}`](#{BY_ID[metric_id].source})" for metric_id in CATALOGUE[statistic.id].metric_ids
        )
        yield f"`{statistic.id}`", statistic.unit, behind, statistic.formula, PEERS.get(statistic.id, "")


def _sections() -> Iterator[str]:
    yield _OPENING
    yield _table(("Grade", "Evidence"), ((grade, _GRADES[grade]) for grade in Grade))
    for source in dict.fromkeys(metric.source for metric in METRICS):
        yield f"### {source}\n\n{CHANNELS[source]}.\n"
        yield _table(
            ("Metric", "Unit", "Scope", "Formula", "Grade", "PerfDog and Xcode"),
            (_metric_row(metric) for metric in METRICS if metric.source is source),
        )
    yield _STATISTICS
    yield _table(("Statistic", "Unit", "From", "Formula", "PerfDog and Xcode"), _statistic_rows())
    yield _FIGURES
    yield "".join(f"- `{metric.id}`\n" for metric in METRICS if counts_events(metric))


def page() -> str:
    return "\n".join(_sections())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
