import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def children_hear_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and every process under it would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def captures():
    """The folder of bytes and readings from real devices."""
    folder = os.environ.get("PERFOWL_CAPTURES")
    if not folder:
        pytest.skip("PERFOWL_CAPTURES does not name a folder of real device captures")
    return Path(folder)
