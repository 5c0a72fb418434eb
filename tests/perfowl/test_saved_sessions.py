"""`verify` and `show`, on one real session and damaged copies of it."""

import hashlib
import json
import random
import shutil
import tarfile

import pytest
from mcap.reader import make_reader

from perfowl.protocol.errors import PerfowlError
from perfowl.verification import verify
from tests.recording import fault, finish, perfowl, recording, run_for

pytestmark = pytest.mark.xdist_group("saved")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    scenario = 'speed = 2\napp.name = "[red]Aviary"\n' + fault("app-crash", at="5s")
    with recording(tmp_path_factory.mktemp("saved"), scenario, "--label", "note=[/bold]\x1b[31m") as (
        running,
        phone,
    ):
        running.wait_for("incident")
        assert (
            perfowl(running.folder.parent, "mark", running.folder, "so that no index is empty").returncode
            == 0
        )
        run_for(running, 3)
        return finish(running, phone).folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def sealed_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.parent.name != "logs")


def reseal(folder):
    """Makes every hash agree with the files as they are now."""

    def refresh(file):
        content = (folder / file["path"]).read_bytes()
        return file | {"length": len(content), "sha256": hashlib.sha256(content).hexdigest()}

    for index in folder.rglob("index.jsonl"):
        index.write_text(
            "".join(json.dumps(refresh(json.loads(line))) + "\n" for line in index.read_text().splitlines())
        )
    seal = json.loads((folder / "report-seal.json").read_bytes())
    (folder / "report-seal.json").write_text(json.dumps(seal | {"files": list(map(refresh, seal["files"]))}))
    manifest = json.loads((folder / "manifest.json").read_bytes())
    seal_hash = hashlib.sha256((folder / "report-seal.json").read_bytes()).hexdigest()
    text = json.dumps(manifest | {"sealHash": seal_hash, "manifestHash": "0" * 64})
    (folder / "manifest.json").write_text(text.replace("0" * 64, hashlib.sha256(text.encode()).hexdigest()))


def test_verify_catches_one_changed_byte_in_any_sealed_file(copy):
    dice, files = random.Random(1), sealed_files(copy)
    assert len(files) == 14
    for path in files:
        original = path.read_bytes()
        for at in [0, len(original) - 1, *dice.choices(range(len(original)), k=20)]:
            path.write_bytes(
                original[:at] + bytes([original[at] ^ 1 << dice.randrange(8)]) + original[at + 1 :]
            )
            with pytest.raises(PerfowlError, match=path.name) as caught:
                verify(copy)
            assert caught.value.code == "session-damaged"
        path.write_bytes(original)
    assert verify(copy).integrity_mode == "full-replay-verified"


@pytest.mark.parametrize("damage", ["missing", "truncated", "extended", "a link"])
def test_verify_catches_a_file_that_is(copy, tmp_path, damage):
    for path in sealed_files(copy):
        original = path.read_bytes()
        path.unlink()
        if damage == "a link":
            (tmp_path / "elsewhere").write_bytes(original)
            path.symlink_to(tmp_path / "elsewhere")
        elif damage != "missing":
            path.write_bytes(original[:-1] if damage == "truncated" else original + b"\n")
        with pytest.raises(PerfowlError, match=path.name):
            verify(copy)
        path.unlink(missing_ok=True)
        path.write_bytes(original)


def test_verify_replays_so_a_resealed_report_is_still_caught(copy, tmp_path):
    reseal(copy)
    assert verify(copy).integrity_mode == "full-replay-verified"
    final = copy / "report-final.json"
    final.write_bytes(final.read_bytes().replace(b'"value": 200.0', b'"value": 150.0', 1))
    reseal(copy)
    result = perfowl(tmp_path, "verify", copy)
    assert (result.returncode, "replay" in result.stderr, len(result.stderr.splitlines())) == (1, True, 1)


def test_other_algorithm_versions_check_the_bytes_and_say_that_no_replay_was_compared(copy, tmp_path):
    seal = json.loads((copy / "report-seal.json").read_bytes())
    seal["algorithmVersions"]["analysis"] = "0"
    (copy / "report-seal.json").write_text(json.dumps(seal))
    reseal(copy)
    result = perfowl(tmp_path, "verify", copy)
    assert (result.returncode, "not compared" in result.stdout) == (0, True)
    assert verify(copy).integrity_mode == "bytes-verified"


def test_show_json_is_the_final_report(saved, tmp_path):
    assert perfowl(tmp_path, "show", saved, "--json").stdout == (saved / "report-final.json").read_text()


def test_show_keeps_names_as_text_and_lists_every_phase_and_statistic(saved, tmp_path):
    shown = perfowl(tmp_path, "show", saved, "--all").stdout
    report = json.loads((saved / "report-final.json").read_bytes())
    assert ("\x1b" in shown, "[red]A" in shown, "[/bold]" in shown, "virtual" in shown) == (
        False,
        True,
        True,
        True,
    )
    names = [
        *report["summary"],
        *(phase["name"].replace("_", " ") for phase in report["launch"]["phases"]),
        "SIGSEGV",
    ]
    assert [name for name in names if name not in shown] == []


@pytest.mark.parametrize("command", ["show", "verify"])
def test_a_folder_that_is_no_session_is_wrong_input(tmp_path, command):
    result = perfowl(tmp_path, command, tmp_path / "nothing")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


def test_standard_tools_read_the_logs_and_the_packs(saved):
    report = json.loads((saved / "report-final.json").read_bytes())
    with (saved / "raw" / "000001.mcap").open("rb") as file:
        sequences = sorted(message.sequence for _, _, message in make_reader(file).iter_messages())
    assert sequences == list(range(1, report["finalSequence"] + 1))
    stored = report["incidents"][0]["reportFile"]
    with tarfile.open(saved / stored["pack"]) as pack:
        assert hashlib.sha256(pack.extractfile(stored["name"]).read()).hexdigest() == stored["sha256"]
