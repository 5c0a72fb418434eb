"""How often things are done, and may be tried again."""

import trio


def next_beat(period_s: float) -> float:
    """The next whole multiple of the period, so that the timers of all sessions share one waking."""
    return (trio.current_time() // period_s + 1) * period_s


class Backoff:
    """Each wait is twice the last, until something has lasted as long as the longest."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s = self._next_s = first_s
        self._longest_s = longest_s
        self._tried_at = trio.current_time()

    def reset(self) -> None:
        self._next_s = self._first_s

    async def wait(self) -> None:
        if trio.current_time() - self._tried_at > self._longest_s:
            self.reset()
        await trio.sleep(self._next_s)
        self._next_s = min(2 * self._next_s, self._longest_s)
        self._tried_at = trio.current_time()


class ConnectionBudget:
    """Instruments wedges until a reboot after some hundreds of connections, so a night must not spend more."""

    BURST = 30
    REFILL_S = 60

    def __init__(self) -> None:
        self._full_at = trio.current_time()
        self._turn = trio.Lock()

    async def spend(self) -> None:
        async with self._turn:
            await trio.sleep_until(self._full_at - (self.BURST - 1) * self.REFILL_S)
            self._full_at = max(self._full_at, trio.current_time()) + self.REFILL_S
