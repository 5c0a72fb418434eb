"""Retries, on a clock that jumps."""

import trio

from perfowl.supervisor.pacing import Backoff, ConnectionBudget


async def waited(wait):
    began = trio.current_time()
    await wait()
    return trio.current_time() - began


async def test_waits_double_up_to_the_longest_and_start_over_after_a_good_spell(autojump_clock):
    backoff = Backoff(first_s=1, longest_s=4)
    assert [await waited(backoff.wait) for _ in range(5)] == [1, 2, 4, 4, 4]
    await trio.sleep(5)
    assert await waited(backoff.wait) == 1


async def test_a_night_of_failures_spends_a_bounded_number_of_connections(autojump_clock):
    budget, spent_at = ConnectionBudget(), []
    with trio.move_on_after(4 * 3600 - 1):
        while True:
            await budget.spend()
            spent_at.append(trio.current_time())
    assert (spent_at.count(0), len(spent_at)) == (30, 30 + 239)
