"""Scenes: each is summarised as the run goes, on its own and pooled with the others of its name."""

import hashlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable

from msgspec.structs import asdict, replace

from perfowl.analysis.clock import FARTHEST, Clock
from perfowl.analysis.context import Context
from perfowl.analysis.growth import LEAKING, Growths
from perfowl.analysis.leaks import RepeatTrend
from perfowl.analysis.ledger import Emit, Ledger
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.analysis.summary import Evidence, Summary
from perfowl.protocol.derived import PoolUpdated, SceneClosed
from perfowl.protocol.records import IncidentKind, SceneBegan, SceneEnded
from perfowl.protocol.registry import APP_STATE, BY_ID
from perfowl.protocol.report import LISTED, Figures, PooledScene, Scene
from perfowl.protocol.sources import Source

# A scene waits this long after its end for a stream that lags, or for a crash report.
_WAIT_S = 60
# Beyond this many, the scene that has waited longest waits no more.
_MOST_ACTIVE = 256
# Repeats are pooled for this many of the most recent names.
POOLED_NAMES = 500
# Repeats are numbered for this many of the most recent names, in about 8 MiB however long the names are.
COUNTED_NAMES = 50_000

Kinds = Callable[[int, int], Counter[IncidentKind]]


class _Tab:
    """A summary with its own covered time, which for the whole session the ledger keeps."""

    def __init__(self, clock: Clock, scratch: Scratch) -> None:
        self.summary = Summary(clock, scratch)
        self.covered: dict[str, int] = defaultdict(int)
        self.incidents: Counter[IncidentKind] = Counter()


class _Pool(_Tab):
    def __init__(self, clock: Clock, scratch: Scratch) -> None:
        super().__init__(clock, scratch)
        self.across = Growths(RepeatTrend)
        self.repeats = self.ticks = self.active = 0
        # The scenes of its name, pooled or not.
        self.begun = 0


class ActiveScene:
    def __init__(self, began: SceneBegan, start: int, repeat: int, own: _Tab, pool: _Pool | None) -> None:
        self.number, self.name = began.number, began.name
        self.start, self.end = start, FARTHEST
        self.repeat = repeat
        self.outcome: str | None = None
        self.own, self.pool = own, pool
        self.tabs = [own] if pool is None else [own, pool]

    def cover(self, key: str, begin: int, end: int) -> None:
        """`key` is a metric, or the display for all of its metrics."""
        ticks = (end if end < self.end else self.end) - (begin if begin > self.start else self.start)
        if ticks > 0:
            for tab in self.tabs:
                tab.covered[key] += ticks


class Scenes:
    def __init__(self, clock: Clock, context: Context, scratch: Scratch, ledger: Ledger, emit: Emit) -> None:
        self._clock = clock
        self._context = context
        self._scratch = scratch
        self._ledger = ledger
        self._emit = emit
        self._marks: deque[SceneBegan | SceneEnded] = deque()
        self._begun: OrderedDict[bytes, int] = OrderedDict()
        self._pools: dict[str, _Pool] = {}
        self.active: list[ActiveScene] = []
        self.open_names: dict[int, str] = {}
        self.count = 0
        self.listed: list[Scene] = []
        self.pooled: dict[str, PooledScene] = {}

    def mark(self, record: SceneBegan | SceneEnded) -> None:
        self._marks.append(record)
        if isinstance(record, SceneBegan):
            self.open_names[record.number] = record.name
        else:
            self.open_names.pop(record.number, None)

    def place_marks(self) -> None:
        """Put the marks that can be dated on the timeline. Nothing after a mark has been committed yet."""
        clock, context = self._clock, self._context
        while self._marks and context.can_date(self._marks[0].host_ns):
            time = clock.from_host(self._marks[0].host_ns)
            if time > context.horizon and not context.final:
                return
            match self._marks.popleft():
                case SceneBegan() as began:
                    self._begin(began, min(time, context.horizon))
                case SceneEnded(number, _, outcome):
                    for scene in self.active:
                        if scene.number == number and scene.end == FARTHEST:
                            scene.end, scene.outcome = max(min(time, context.horizon), scene.start), outcome

    def holding(self, begin: int, end: int) -> list[Summary]:
        """The summaries of the scenes that hold all the time from `begin` to just before `end`."""
        return [
            tab.summary
            for scene in self.active
            if scene.start <= begin and end <= scene.end
            for tab in scene.tabs
        ]

    def next_edge(self, time: int) -> int:
        edges = (edge for scene in self.active for edge in (scene.start, scene.end) if edge > time)
        return min(edges, default=FARTHEST)

    def close(self, passed: int, kinds: Kinds) -> None:
        """`passed` is the time that every prompt stream has been committed up to."""
        context = self._context
        overdue, excess = context.horizon - self._clock.ticks(_WAIT_S), len(self.active) - _MOST_ACTIVE
        for scene in sorted(self.active, key=lambda scene: scene.end):
            if context.final:
                scene.end = min(scene.end, context.horizon)
            elif scene.end > (context.horizon if excess > 0 else max(passed, overdue)):
                return
            incidents = kinds(scene.start, scene.end)
            if context.final or excess > 0 or scene.end <= overdue or not incidents:
                self._close(scene, incidents)
                excess -= 1

    def _begin(self, began: SceneBegan, start: int) -> None:
        name = began.name
        # Pooling a scene that lies inside one of its own name would count their shared time twice.
        nested = any(scene.name == name and scene.end > start for scene in self.active)
        pool = None if nested else self._pool(name)
        own = _Tab(self._clock, self._scratch)
        self.active.append(ActiveScene(began, start, self._count(name), own, pool))

    def _count(self, name: str) -> int:
        key, pool = hashlib.blake2b(name.encode(), digest_size=16).digest(), self._pools.get(name)
        self._begun[key] = repeat = self._begun.pop(key, pool.begun if pool else 0) + 1
        if len(self._begun) > COUNTED_NAMES:
            self._begun.popitem(last=False)
        if pool:
            pool.begun = repeat
        return repeat

    def _pool(self, name: str) -> _Pool:
        pool = self._pools.pop(name) if name in self._pools else _Pool(self._clock, self._scratch)
        self._pools[name] = pool
        pool.active += 1
        if len(self._pools) > POOLED_NAMES and (
            idle := next((n for n, p in self._pools.items() if not p.active), None)
        ):
            self._pools.pop(idle).summary.close()
        return pool

    def _close(self, scene: ActiveScene, incidents: Counter[IncidentKind]) -> None:
        self.active.remove(scene)
        for tab in scene.tabs:
            tab.incidents += incidents
        seconds, figures = self._clock.seconds, self._figures(scene.own)
        closed = Scene(
            **asdict(figures),
            name=scene.name,
            number=scene.number,
            repeat=scene.repeat,
            start_s=seconds(scene.start),
            end_s=seconds(scene.end),
            outcome=scene.outcome,
        )
        self._emit(SceneClosed(closed.end_s, closed))
        self.count += 1
        if scene.number <= LISTED and len(self.listed) < LISTED:
            self.listed.append(closed)
        if scene.pool:
            self._add_repeat(scene.pool, scene, closed)
        scene.own.summary.close()

    def _add_repeat(self, pool: _Pool, scene: ActiveScene, closed: Scene) -> None:
        pool.repeats, pool.ticks, pool.active = (
            pool.repeats + 1,
            pool.ticks + scene.end - scene.start,
            pool.active - 1,
        )
        own = scene.own.summary.growths
        for metric_id in LEAKING:
            if own.lifetimes == 1 and (level := closed.metrics[metric_id].mean) is not None:
                pool.across.add(metric_id, own.process, closed.end_s, level)
        # While a later repeat is active, the pool holds a part of it. The last to close reports them all.
        if pool.active or pool.begun == 1:
            return
        figures = replace(self._figures(pool), leaks=pool.across.leaks(self._reason))
        pooled = PooledScene(
            **asdict(figures),
            name=scene.name,
            repeats=pool.begun,
            pooled_repeats=pool.repeats,
            seconds=self._clock.seconds(pool.ticks),
        )
        self._emit(PoolUpdated(closed.end_s, pooled))
        if scene.name in self.pooled or len(self.pooled) < LISTED:
            self.pooled[scene.name] = pooled

    def _figures(self, tab: _Tab) -> Figures:
        def evidence(metric_id: str) -> Evidence:
            key = Source.DISPLAY if BY_ID[metric_id].source is Source.DISPLAY else metric_id
            return self._clock.seconds(tab.covered[key]), self._reason(metric_id)

        return tab.summary.figures(evidence, tab.incidents, watched=tab.covered[APP_STATE] > 0)

    def _reason(self, metric_id: str) -> str:
        return self._ledger.tracks[metric_id].limit_reason or "no-samples-in-scene"
