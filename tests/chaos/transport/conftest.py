import contextlib
import os

import pytest

from perfowl.chaos.runner import virtual_phone


@pytest.fixture(autouse=True)
def isolated_host(monkeypatch, tmp_path):
    """Until a test names its phone, there is no usbmuxd."""
    monkeypatch.setenv("USBMUXD_SOCKET_ADDRESS", os.devnull + "/none")
    monkeypatch.setenv("no_proxy", "*")
    # pymobiledevice3 works this out from HOME when it is imported.
    monkeypatch.setattr("pymobiledevice3.common._HOMEFOLDER", tmp_path / "pymobiledevice3")


@pytest.fixture
def start_phone(monkeypatch, capsys):
    """Starts a phone and points this process at it. The test fails if the phone complains."""
    with contextlib.ExitStack() as phones:

        def start(scenario):
            phone = phones.enter_context(virtual_phone(scenario, truth=True, tunneld=True))
            for name, value in phone.environment.items():
                monkeypatch.setenv(name, value)
            return phone

        yield start
    assert capsys.readouterr().err == ""
