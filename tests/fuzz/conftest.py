import pytest

from tests.fuzz import sessions


@pytest.fixture(scope="session")
def recorded_session(tmp_path_factory):
    """A saved session with the virtual iPhone. Tests damage copies of it."""
    root = tmp_path_factory.mktemp("fuzz") / "session"
    sessions.record(root)
    return root
