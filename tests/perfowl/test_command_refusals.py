"""A wrong command is refused with the key at fault and a remedy, and with none of the decoder's own words."""

import json
import re
import socket

import pytest

from perfowl.protocol import commands
from perfowl.protocol.errors import InputError
from perfowl.supervisor.lines import submit_json
from tests.recording import perfowl

DECODER_WORDS = re.compile(
    r"\$\.|`(str|int|float|bool|array|object|null)\b|Expected|Invalid|Object|malformed"
)


def is_plain(sentence, *named):
    return all(name in sentence for name in (*named, "; ")) and not DECODER_WORDS.search(sentence)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (b"{", ["JSON"]),
        (b"[1]", ["JSON object"]),
        (b"\xff", ["UTF-8"]),
        (b"{}", ["`kind`"]),
        (b'{"kind": "dance"}', ["dance", "list_devices"]),
        (b'{"kind": "perpare"}', ["`prepare`"]),
        (b'{"kind": "stop", "requestID": 1.5}', ["`requestID`"]),
        (b'{"kind": "note", "a` - at `$.b": 1}', ["no key"]),
        (b'{"kind": "note"}', ["`text`"]),
        (b'{"kind": "prepare", "bundleId": "a"}', ["`bundleID`"]),
        (b'{"kind": "prepare", "launch": "hot"}', ["`launch`", "attach"]),
        (b'{"kind": "prepare", "metrics": [1]}', ["`metrics[0]`", "quotes"]),
        (b'{"kind": "start", "durationS": "5"}', ["`durationS`", "quotes"]),
        (b'{"kind": "start", "launches": {"cuont": 1}}', ["`launches`", "`count`"]),
    ],
)
def test_a_wrong_line_is_refused_with_its_key_and_a_remedy(line, named):
    replies = []
    assert submit_json(line, lambda *_: pytest.fail("submitted"), replies.append) is None
    [reply] = replies
    assert reply.reason == "bad-command" and is_plain(reply.message, *named), reply.message


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (commands.Start(on_exit="again"), ["`onExit`", "relaunch"]),
        (commands.Start(labels={"build": 7}), ["labels", "text"]),
        (commands.Note(text="x" * 5000), ["`text`", "4096"]),
        (commands.Note(text=object()), ["JSON"]),
    ],
)
def test_a_wrong_argument_from_python_is_refused_with_its_key_and_a_remedy(command, named):
    with pytest.raises(InputError) as refusal:
        commands.checked(command)
    assert is_plain(refusal.value.sentence, *named), refusal.value.sentence


def test_only_a_virtual_phones_app_can_be_running_on_request(tmp_path):
    result = perfowl(tmp_path, "agent", "--app-running", input="")
    assert (result.returncode, json.loads(result.stdout.splitlines()[-1])["reason"]) == (2, "not-virtual")


@pytest.mark.parametrize("command", ["apps", "conditions"])
def test_a_virtual_phone_takes_no_other_tunneld(tmp_path, command):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{nobody.getsockname()[1]}"
        result = perfowl(tmp_path, command, "--virtual", "default", "--tunneld", address)
    assert (result.returncode, "--tunneld" in result.stderr) == (2, True)
