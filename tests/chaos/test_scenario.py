import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from perfowl.chaos.scenario import FaultKind, Scenario, built_in_names, load_scenario
from perfowl.protocol.errors import InputError

DOCS = Path(__file__).parents[2] / "docs/scenarios.md"
EXAMPLE = """\
ios = "16.7"
timebase = [1, 1]
[display]
frame_times_ms = [16.7, 100]
[[fault]]
at = "3s"
kind = "unplug"
duration = 0.5
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "night.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_scenario(str(path))

    return load


def refusal(load, content):
    with pytest.raises(InputError) as caught:
        load(content)
    assert caught.value.code == "bad-scenario"
    assert "\n" not in caught.value.sentence
    return caught.value.sentence


def test_a_file_gives_its_values_and_defaults_for_the_rest(load):
    scenario = load(EXAMPLE)
    assert (scenario.ios_version, scenario.timebase, scenario.app.memory_mb) == ((16, 7), (1, 1), 200)
    assert (scenario.faults[0].at_ns, scenario.faults[0].duration_ns) == (3 * 10**9, 5 * 10**8)
    assert load("") == Scenario()


def test_a_byte_order_mark_and_crlf_change_nothing(load):
    assert load(b"\xef\xbb\xbf" + EXAMPLE.replace("\n", "\r\n").encode()) == load(EXAMPLE)


def test_the_udid_follows_the_seed_unless_it_is_given(load):
    assert load("seed = 1").device.udid != load("seed = 2").device.udid
    assert load('device.udid = "abc"').device.udid == "abc"


def test_the_built_in_scenarios_load_and_the_default_has_no_faults():
    assert {name: bool(load_scenario(name).faults) for name in built_in_names()} == {
        "default": False,
        "demo": True,
        **dict.fromkeys(("busy", "ios16", "ios17", "ios18", "ios26"), False),
    }


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("[app]\nmemory_mbs = 1", ["`app`", "memory_mbs", "`memory_mb`"]),
        ("[[faults]]", ["faults", "`fault`"]),
        ('[[fault]]\nkind = "jank"\ndurations = 1', ["`fault[0]`", "`duration`"]),
        ('[[fault]]\nkind = "app-crashes"', ["`fault[0].kind`", "`app-crash`"]),
        ("[[fault]]\nat = 1", ["`fault[0]`", "`kind`"]),
        ('[[fault]]\nkind = "jank"\nat = "soon"', ["`fault[0].at`", "soon"]),
        ('[[fault]]\nkind = "jank"\nat = -1', ["`fault[0].at`"]),
        ('[[fault]]\nkind = "jank"\nat = nan', ["`fault[0].at`"]),
        ('[[fault]]\nkind = "jank"\nat = true', ["`fault[0].at`"]),
        ('[[fault]]\nkind = "jank"\nlevel = 1', ["`level`", "jank"]),
        ('[[fault]]\nkind = "column-order"\nvariant = "odd"', ["odd", "mislabelled"]),
        ('[[fault]]\nkind = "early-close"\nchannel = "energy"', ["`channel`", "sysmontap"]),
        ('[[fault]]\nkind = "connection-reset"\nchannel = "graphic"', ["`fault[0].channel`", "`graphics`"]),
        ("ios = 17.5", ["`ios`", "quotes"]),
        ('ios = "14.8"', ["`ios`", "15.0"]),
        ('speed = "2"', ["`speed`", "without quotes"]),
        ("speed = 0", ["`speed`"]),
        ("speed = nan", ["`speed`"]),
        ("app.memory_mb = inf", ["`app.memory_mb`"]),
        ("timebase = [125, 0]", ["`timebase[1]`"]),
        ("timebase = [1, 1000]", ["`timebase`"]),
        ("display.frame_times_ms = [16, -1]", ["`display.frame_times_ms[1]`"]),
        ("battery.refresh = 0", ["`battery.refresh`"]),
        ('launch.absent = ["uikit_init"]', ["`launch.absent[0]`", "scene_will_connect"]),
        ('[[replay]]\nchannel = "gpu"\nfile = "x"', ["`replay[0].channel`", "core-profile"]),
        ('[[replay]]\nchannel = "sysmontap"\nfile = "gone.bin"', ["`replay[0].file`", "gone.bin"]),
        ("seed = 1\nspeed = = 2", ["line 2"]),
        (b"seed = 1\n# caf\xe9", ["line 2", "UTF-8"]),
        pytest.param("seed = " + "[" * 100_000, ["nested"], id="deep"),
        pytest.param(b"#" * (17 << 20), ["16 MiB"], id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_place(load, content, named):
    sentence = refusal(load, content)
    assert [part for part in ["night.toml", *named] if part not in sentence] == []


@pytest.mark.parametrize("name", [".", "nonesuch"])
def test_a_folder_or_an_unknown_name_is_refused_with_the_built_in_names(name):
    assert "default, demo" in refusal(load_scenario, name)


def test_a_replay_is_found_beside_the_scenario_and_must_be_whole_and_plain(load, tmp_path, captures):
    toml = '[[replay]]\nchannel = "core-profile"\nfile = "chunk.bin"'
    frame = (captures / "go-ios/unknown-d-h-h-message.bin").read_bytes()
    (tmp_path / "chunk.bin").write_bytes(frame)
    assert load(toml).replays[0].payload() == frame[48:]
    (tmp_path / "chunk.bin").write_bytes(frame[:-1])
    assert "whole" in refusal(load, toml)
    (tmp_path / "chunk.bin").write_bytes((captures / "go-ios/instruments-metrics-dtx.bin").read_bytes())
    assert "compressed" in refusal(load, toml)


def test_reading_a_scenario_imports_nothing_heavy():
    code = (
        "import sys, perfowl.chaos.scenario; print({'numpy', 'pymobiledevice3', 'asyncio'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_reference_has_every_key_and_fault_and_its_examples_load(load):
    text, names = DOCS.read_text(), set(FaultKind)
    for field in msgspec.structs.fields(Scenario):
        table = getattr(field.type, "__args__", [field.type])[0]
        keys = msgspec.structs.fields(table) if hasattr(table, "__struct_fields__") else [field]
        names |= {key.encode_name for key in keys}
    assert {name for name in names if f"`{name}`" not in text} == set()
    assert load(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1]).faults
