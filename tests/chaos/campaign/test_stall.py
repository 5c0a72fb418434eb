from perfowl.actors.outbox import QUEUE_BYTES
from perfowl.chaos.campaign.stall import stall


def test_a_stalled_writer_costs_data_and_not_memory_and_the_report_says_so():
    result = stall(seconds=4)
    assert result.violations == []
    assert result.flood_bytes > 2 * QUEUE_BYTES
