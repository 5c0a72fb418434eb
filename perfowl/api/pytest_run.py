"""A pytest run as one session, with a scene for each test from its set-up to its teardown."""

import contextlib
from collections.abc import Callable, Generator

import pytest

from perfowl.api.blocking import Recording, connect
from perfowl.api.phone import OpenScene, RecordOptions
from perfowl.protocol.commands import LONGEST_TEXT, parse_labels
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.events import Event, SessionSaved

_PROPERTY = "perfowl_session"


@pytest.fixture(scope="session", autouse=True)
def _perfowl_suite_property(
    pytestconfig: pytest.Config, record_testsuite_property: Callable[[str, object], None]
) -> None:
    run = pytestconfig.pluginmanager.get_plugin("perfowl-run")
    assert isinstance(run, RecordedRun)
    record_testsuite_property(_PROPERTY, str(run.recording.folder))


def _condition_of(marker: pytest.Mark | None) -> str | None:
    if marker is None:
        return None
    given = [*marker.args, *marker.kwargs.values()]
    if len(given) != 1 or marker.kwargs.keys() - {"condition"} or not isinstance(given[0], str):
        raise InputError(
            "bad-marker", 'The marker takes one name, as in perfowl(condition="ThermalSerious").'
        )
    return given[0]


class RecordedRun:
    recording: Recording

    def __init__(self, config: pytest.Config) -> None:
        if config.getoption("numprocesses", None):
            raise pytest.UsageError("Perfowl records one phone, which runs one test at a time; leave out -n.")
        self._config = config
        self._scene: OpenScene | None = None
        self._refusal: InputError | None = None
        self._saved: SessionSaved | None = None
        self._failure: PerfowlError | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = self._config.getoption
        blocked = session.testsfailed and not option("continue_on_collection_errors")
        if option("collectonly") or blocked or not session.items:
            return (yield)
        with contextlib.ExitStack() as cleanup:
            try:
                options = RecordOptions(
                    launch=option("perfowl_launch"),
                    screenshots=option("perfowl_screenshots"),
                    labels=parse_labels(option("perfowl_label")),
                )
                if out := option("perfowl_out"):
                    options["out"] = out
                virtual = option("perfowl_virtual")
                phone = connect(
                    option("perfowl_udid"),
                    tunneld=option("perfowl_tunneld"),
                    virtual=virtual,
                    app_running=virtual is not None and options["launch"] == "attach",
                    on_event=self._on_event,
                )
                self.recording = cleanup.enter_context(phone).start(option("perfowl"), **options)
            except PerfowlError as error:
                wrong = isinstance(error, InputError)
                status = pytest.ExitCode.USAGE_ERROR if wrong else pytest.ExitCode.INTERNAL_ERROR
                pytest.exit(f"perfowl: {error.sentence}", status)
            cleanup.callback(self._stop)
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        item.user_properties.append((_PROPERTY, str(self.recording.folder)))
        marker = item.get_closest_marker("perfowl")
        name = item.nodeid[:LONGEST_TEXT].encode(errors="replace").decode()
        self._scene = self._refusal = None
        try:
            self._scene = self.recording.begin_scene(name, condition=_condition_of(marker))
        except PerfowlError as error:
            # A lost recording fails the run at its end. A test that needs a condition must not run without.
            if marker:
                self._refusal = InputError(error.code, error.sentence)
        try:
            return (yield)
        finally:
            if scene := self._scene:
                scene.outcome = scene.outcome or "interrupted"
                self.recording.end_scene(scene)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._refusal:
            pytest.fail(f"perfowl: {self._refusal.sentence}", pytrace=False)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        scene = self._scene
        if scene is None or (report.passed and report.when != "call") or scene.outcome in ("failed", "error"):
            return
        if hasattr(report, "wasxfail"):
            scene.outcome = "xfailed" if report.skipped else "xpassed"
        else:
            scene.outcome = "error" if report.failed and report.when != "call" else report.outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._failure and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._failure:
            line = f"perfowl: not saved: {self.recording.folder}. {self._failure.sentence}"
            terminalreporter.write_line(line, red=True)
        elif self._saved:
            terminalreporter.write_line(
                f"perfowl: saved, {self._saved.data_completeness}: {self._saved.folder}"
            )

    def _on_event(self, event: Event) -> None:
        if isinstance(event, SessionSaved):
            self._saved = event

    def _stop(self) -> None:
        try:
            self.recording.stop()
        except PerfowlError as error:
            self._failure = error
