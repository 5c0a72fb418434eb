"""Frame times from the kernel trace, as a reference for the frames that signposts report."""

import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.kernel import view_records

# Class 0x31, subclass 0x80, code 0xC6: the display driver programs a swap.
SWAP_ID = 0x31800318


def frame_ticks(records: bytes) -> NDArray[np.int64]:
    """The mach absolute time of each frame event in these whole records, in their order."""
    view = view_records(records)
    ticks: NDArray[np.int64] = view["ticks"][view["debug_id"] == SWAP_ID].astype(np.int64)
    # No clock reaches 2**63, so such a record is damaged and dates no frame.
    return ticks[ticks >= 0]
