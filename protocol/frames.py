"""The packed layout of frames in a record. Times are mach continuous ticks."""

import numpy as np

FRAME = np.dtype(
    [
        ("begin_ticks", "<i8"),
        ("present_ticks", "<i8"),
        ("previous_ticks", "<i8"),
        ("refresh_ticks", "<i8"),
        ("swap_id", "<u8"),
        ("display_id", "<u4"),
        ("late", "?"),
    ]
)
