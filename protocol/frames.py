"""The packed layouts of frames in records. The phone's times are mach continuous ticks."""

import numpy as np

from perfowl.protocol.report import Quality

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

# In the derived log. `time_ticks` is session time; `quality` indexes FRAME_QUALITIES; `interval_ticks`
# means something only for a valid frame; `jank` runs from 0 (none) through tiny and jank to 3 (big).
JUDGED_FRAME = np.dtype(
    [("time_ticks", "<i8"), ("interval_ticks", "<i8"), ("quality", "u1"), ("jank", "u1"), ("late", "?")]
)
FRAME_QUALITIES = (
    Quality.VALID,
    Quality.WARMUP,
    Quality.DISCONTINUITY,
    Quality.NOT_FOREGROUND,
    Quality.UNATTRIBUTED,
)
