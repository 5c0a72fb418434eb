"""A real `perfowl serve`, which can reach no phone but a virtual one."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
from urllib.parse import urlsplit

from perfowl.chaos.recorder import COMMAND, PATIENCE_S
from tests.recording import isolated


class Server:
    def __init__(self, process, root):
        self.process, self.root = process, root
        self.address = process.stdout.readline().split()[1]
        assert str(root) in process.stdout.readline()
        self.port, self.token = urlsplit(self.address).port, self.address.partition("token=")[2]

    def request(self, path, body=None, **headers):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        ) as connection:
            headers = {"Authorization": f"Bearer {self.token}", **headers}
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            response.content = response.read()
            return response

    def get(self, path):
        return json.loads(self.request(path).content)

    def send(self, udid, kind, /, **fields):
        path = f"/api/phones/{udid}/commands" if udid else "/api/commands"
        return json.loads(self.request(path, json.dumps({"kind": kind, **fields})).content)

    def events(self, kind):
        return [each["event"] for each in self.get("/api/events")["events"] if each["event"]["kind"] == kind]

    def wait_for(self, condition):
        """Returns the first event from now on that meets it."""
        after = self.get("/api/events")["last"]
        for _ in range(10 * PATIENCE_S):
            batch = self.get(f"/api/events?after={after}")
            assert batch["events"]
            if found := [each["event"] for each in batch["events"] if condition(each["event"])]:
                return found[0]
            after = batch["last"]
        raise AssertionError("no such event came")

    def stuck_client(self, path):
        """Asks for more than its socket holds, and never reads."""
        client = socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect(("127.0.0.1", self.port))
        request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\nAuthorization: Bearer {self.token}\r\n\r\n"
        client.sendall(request.encode() * 40)
        return client

    def interrupt(self):
        """As Ctrl-C does: to the whole process group. Returns all else that it printed."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.communicate(timeout=PATIENCE_S)[0]


@contextlib.contextmanager
def serving(home, *arguments, environment=None):
    with subprocess.Popen(
        [*COMMAND, "serve", home / "sessions", "--port", "0", *arguments],
        env={**os.environ, **isolated(home, environment)},
        cwd=home,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield Server(process, (home / "sessions").resolve())
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_S)
            finally:
                process.kill()
