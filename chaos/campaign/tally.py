"""Shows verdicts as they come, and a table of faults and outcomes at the end."""

import contextlib
import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.progress import MofNCompleteColumn, Progress

from perfowl.chaos.campaign.rounds import Trial, Verdict, run_trials
from perfowl.terminal.output import open_console, print_table

_SHOWN_VIOLATIONS = 8


class Tally:
    def __init__(self) -> None:
        self._console = open_console()
        self._verdicts: list[Verdict] = []
        self.interrupted = False

    @property
    def passed(self) -> bool:
        return not self.interrupted and not any(verdict.violations for verdict in self._verdicts)

    def say(self, line: str, style: str | None = None) -> None:
        self._console.print(line, style=style, soft_wrap=True)

    def run(self, title: str, trials: Sequence[Trial], jobs: int) -> None:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        with bar, contextlib.closing(run_trials(trials, jobs)) as verdicts:
            for verdict in bar.track(verdicts, len(trials), description=title):
                self.add(verdict)

    def add(self, verdict: Verdict) -> None:
        self._verdicts.append(verdict)
        if not verdict.violations:
            if not self._console.is_terminal:
                self.say(f"ok    {verdict.name}: {verdict.outcome}")
            return
        self.say(f"FAIL  {verdict.name}: {verdict.outcome}", "bold red")
        for invariant, sentence in verdict.violations[:_SHOWN_VIOLATIONS]:
            self.say(f"  violated  {invariant}: {sentence}")
        if (more := len(verdict.violations) - _SHOWN_VIOLATIONS) > 0:
            self.say(f"  violated  and {more} more")
        for line in verdict.schedule:
            self.say(f"  schedule  {line}")
        self.say(f"  files     {verdict.kept}")
        self.say(f"  repeat    {verdict.repeat}")

    @contextlib.contextmanager
    def until_interrupted(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM leaves the block. A second one cannot cut its cleaning up short."""

        def interrupt(*_: object) -> None:
            if not self.interrupted:
                self.interrupted = True
                raise KeyboardInterrupt

        before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            with contextlib.suppress(KeyboardInterrupt):
                yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def summarise(self, unit: str) -> None:
        ends: dict[str, Counter[str]] = defaultdict(Counter)
        blamed = Counter[str]()
        for verdict in self._verdicts:
            for fault, landed in verdict.faults:
                ends[fault][verdict.outcome if landed else "missed"] += 1
                blamed[fault] += bool(verdict.violations)
        self.say("")
        print_table(
            ["Fault", "Drawn", "Violations", "Outcomes"],
            ([f, str(ends[f].total()), str(blamed[f]), _listed(ends[f])] for f in sorted(ends)),
        )
        failed = sum(bool(verdict.violations) for verdict in self._verdicts)
        outcomes = _listed(Counter(verdict.outcome for verdict in self._verdicts)) or "none ended"
        self.say(
            f"\n{'Interrupted after ' if self.interrupted else ''}{len(self._verdicts)} {unit} ({outcomes}): "
            + (f"{failed} with violations." if failed else "no violation.")
        )


def _listed(outcomes: Counter[str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
