"""The HTTP API and its guards, with no browser."""

import contextlib
import json
import shutil
from urllib.parse import quote

import psutil
import pytest
import trio

from benchmarks.long_session import make
from perfowl.protocol.events import Diagnostic
from perfowl.verification import verify
from perfowl.workbench import connections
from perfowl.workbench.phones import KEPT_EVENTS, EventLog
from perfowl.workbench.server import listen
from tests.perfowl.workbench.serving import serving
from tests.recording import perfowl

pytestmark = pytest.mark.xdist_group("workbench-server")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    make(home / "outside", hours=1 / 60, hz=10, scenes=1)
    for name in ("night/one", "linked-log"):
        shutil.copytree(home / "outside", home / "sessions" / name)
    (home / "sessions/link").symlink_to(home / "outside")
    shutil.rmtree(home / "sessions/linked-log/derived")
    (home / "sessions/linked-log/derived").symlink_to(home / "outside/derived")
    with serving(home, "--virtual", "default") as server:
        server.udid = server.send(None, "list_devices")["answer"]["devices"][0]["udid"]
        yield server


def test_it_listens_on_loopback_only_and_a_taken_port_is_named(server, tmp_path):
    sockets = psutil.Process(server.process.pid).net_connections("inet")
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    second = perfowl(tmp_path, "serve", "--port", server.port)
    assert (second.returncode, str(server.port) in second.stderr) == (2, True)


def test_every_request_needs_the_token_its_own_host_and_its_own_origin(server):
    for path, body in (("/api/sessions", None), ("/api/commands", '{"kind": "hello", "schemaVersion": 1}')):
        assert server.request(path, body, Origin=f"http://127.0.0.1:{server.port}").status == 200
        assert server.request(path, body, Authorization="").status == 401
        assert server.request(path, body, Authorization=f"Bearer {server.token[:-1]}é").status == 401
        assert server.request(path, body, Host=f"example.invalid:{server.port}").status == 403
        for origin in ("http://example.invalid", "null", f"http://127.0.0.1:{server.port + 1}"):
            assert server.request(path, body, Origin=origin).status == 403
    assert server.request("/").status == 401
    policy = server.request(f"/?token={server.token}").getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_nothing_is_read_or_written_outside_the_sessions(server):
    outside = server.root.parent / "outside"
    assert {each["name"] for each in server.get("/api/sessions")["sessions"]} == {"night/one", "linked-log"}
    assert server.request("/api/history?session=night/one").status == 200
    assert server.get("/api/history?session=linked-log")["reason"] == "session-damaged"
    for name in ("../outside", str(outside), "link", "night/../link", "", "\0", "x" * 5000):
        for route in ("overview", "history", "report"):
            assert server.get(f"/api/{route}?session={quote(name)}")["reason"] == "unknown-session"
    assert server.get("/api/comparison?base=night/one&candidate=link")["reason"] == "unknown-session"
    key = f"../../../outside/attachments/000001.tar:0:1:{'0' * 64}"
    assert server.get(f"/api/screen?session=night/one&key={key}")["reason"] == "unknown-screen"
    for out in ("../new", str(outside / "new"), "link/new", "."):
        assert server.send(server.udid, "start", out=out)["reason"] == "outside-sessions"
    assert server.send(server.udid, "start", out="night/one/new")["reason"] == "inside-session"


def test_bad_requests_are_refused_with_a_reason(server):
    for path, named in (
        ("events?after=x", "`after`"),
        ("events?wait=999", "`wait`"),
        ("history?session=night/one&bookmark=[[0,-1],[1,0]]", "bookmark"),
        ("history?session=night/one&bookmark=[[1,0," + "[" * 3000, "bookmark"),
    ):
        refusal = server.get(f"/api/{path}")
        assert (refusal["reason"], named in refusal["message"]) == ("bad-request", True)
    assert [server.get(f"/api/{path}")["reason"] for path in ("nothing", "commands")] == [
        "unknown-address",
        "wrong-method",
    ]
    assert json.loads(server.request("/api/commands", "{").content)["reason"] == "bad-command"
    assert server.send(None, "stop")["reason"] == "no-device"
    assert server.send(server.udid, "select_device", udid="another")["reason"] == "wrong-device"
    reply = server.send(server.udid, "prepare", metrics=["no.such"], requestID="mine")
    assert (reply["requestID"], reply["unknownMetricIDs"]) == ("mine", ["no.such"])


def test_stuck_clients_hold_up_neither_a_recording_nor_ctrl_c(tmp_path):
    with serving(tmp_path, "--virtual", "default") as server, contextlib.ExitStack() as clients:
        udid = server.send(None, "list_devices")["answer"]["devices"][0]["udid"]
        assert server.send(udid, "prepare")["kind"] == "done"
        for _ in range(5):
            clients.enter_context(server.stuck_client(f"/?token={server.token}"))
        assert server.send(udid, "start", out="a/b")["answer"]["folder"] == str(server.root / "a/b")
        server.wait_for(lambda event: event["kind"] == "snapshot" and event["timeS"] > 2)
        assert [each["standing"] for each in server.get("/api/sessions")["sessions"]] == ["running"]
        assert not server.events("session_saved")
        printed = server.interrupt()
    assert server.process.returncode == 0
    assert printed.splitlines() == [f"Saved, complete: {server.root / 'a/b'}"]
    assert verify(server.root / "a/b").integrity_mode == "full-replay-verified"


async def test_a_client_that_falls_behind_is_told_so_and_costs_no_memory():
    log = EventLog()
    for number in range(KEPT_EVENTS + 10):
        log.add("phone", Diagnostic("reason", str(number)))
    behind, keeping_up = await log.after(9, 0), await log.after(10, 0)
    assert (behind["missed"], keeping_up["missed"]) == (True, False)
    assert len(behind["events"]) == len(keeping_up["events"]) == KEPT_EVENTS


async def test_a_client_that_stops_reading_is_cut_off(nursery, monkeypatch):
    monkeypatch.setattr(connections, "STALLED_S", 0.05)
    size, answered = 32 << 20, trio.Event()

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": bytes(size)})
        answered.set()

    with listen(0) as listener:
        nursery.start_soon(connections.serve_connections, app, listener)
        async with await trio.open_tcp_stream(*listener.getsockname()) as client:
            await client.send_all(b"GET / HTTP/1.1\r\nHost: here\r\n\r\n")
            with trio.fail_after(90):
                await answered.wait()
                assert 0 < sum([len(data) async for data in client]) < size
        nursery.cancel_scope.cancel()
