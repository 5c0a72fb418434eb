"""pytest's options for Perfowl. Unless one of them turns it on, nothing else of Perfowl is even imported."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from perfowl import Recording


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("perfowl", "record an iOS app while the tests run").addoption
    add("--perfowl", metavar="BUNDLE_ID", help="Record this app, with each test as a scene.")
    add("--perfowl-virtual", metavar="SCENARIO", help="Record a virtual iPhone's app instead.")
    add("--perfowl-udid", metavar="ID", help="The phone, if several are attached.")
    add("--perfowl-tunneld", metavar="HOST:PORT", help="Reach the phone through a running tunneld.")
    add("--perfowl-out", metavar="DIR", help="The session folder, new or empty. Else in perfowl-sessions/.")
    add(
        "--perfowl-launch", choices=("cold", "normal", "attach"), default="cold", help="How to start the app."
    )
    add("--perfowl-screenshots", choices=("preview", "full", "off"), default="preview", help="What to keep.")
    add("--perfowl-label", metavar="KEY=VALUE", action="append", help="Kept in the report. Repeatable.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "perfowl(condition): put the phone in a condition for this test")
    if config.getoption("perfowl") is not None or config.getoption("perfowl_virtual") is not None:
        from perfowl.api import pytest_run

        config.pluginmanager.register(pytest_run)
        config.pluginmanager.register(pytest_run.RecordedRun(config), "perfowl-run")


@pytest.fixture
def perfowl_recording(request: pytest.FixtureRequest) -> "Recording":
    """The running recording, for scenes and notes within a test. Without --perfowl, the test is skipped."""
    run = request.config.pluginmanager.get_plugin("perfowl-run")
    if run is None:
        pytest.skip("needs --perfowl")
    recording: Recording = run.recording
    return recording
