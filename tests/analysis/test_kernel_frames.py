import numpy as np

from perfowl.analysis.kernel_frames import frame_ticks
from tests.analysis.kernel_records import record


def test_only_swaps_count_as_frames():
    debug_ids = [0x31800318, 0x31800344, 0x31800320, 0x31B00318, 0x31800318]
    ticks = frame_ticks(b"".join(record(2**40 + n, debug_id) for n, debug_id in enumerate(debug_ids)))
    assert (ticks.dtype, ticks.tolist()) == (np.int64, [2**40, 2**40 + 4])


def test_no_records_give_no_frames():
    assert frame_ticks(b"").tolist() == []
