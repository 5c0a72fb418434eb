import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymobiledevice3.services.dvt.instruments.activity_trace_tap import ActivityTraceTap, decode_str

from perfowl.chaos.instruments.signpost_words import preamble, push
from tests.chaos.instruments.client import fault, run

CONFIG = {"bm": 0, "ur": 500, "signpostsAndLogs": 1, "predicate": 'subsystem == "none"'}


def parse(pushes):
    """The rows that pymobiledevice3's parser finds."""
    parser, rows = ActivityTraceTap(None), []
    for data in (each for each in pushes if isinstance(each, bytes)):
        parser._set_current_message(parser._carry + data)
        parser._carry = b""
        rows += parser._parse()
    assert parser._carry == b""
    return rows


def number(raw):
    return int.from_bytes(raw, "little")


def frames_in(pushes):
    """As the truth log has them: display, present, previous, refresh, late."""
    frames = []
    for row in parse(pushes):
        is_display = row.subsystem == "com.apple.coreanimation" and row.category.startswith("IOMFBServer")
        if not is_display or not row.name.startswith("Frame") or row.event_type == "Begin":
            continue
        braces = re.findall(r"%\{([^}]*)\}", row.format_string)
        if row.event_type == "End":
            braces = [text for text in braces if "signpost.description" not in text]
        names = [re.search(r"name=(\w+)|:(\w+)$", text) for text in braces]
        items = [value for kind, value in row.message if decode_str(kind) != "narrative-text"]
        got = {
            name[1] or name[2]: number(item)
            for name, item in zip(names, items, strict=True)
            if isinstance(item, bytes)
        }
        late = row.category == "IOMFBServer.Stalls"
        if row.name == "FrameUpdate":
            present = got["base_mct"] + got["FrameLifetimeInterval"] % 2**32
            frames.append(
                [got["args1"] >> 48 & 255, present, got["FramePrevious"], got["args2"] % 2**32, late]
            )
        else:
            present = got.get("end_time", number(row.time))
            frames.append([got["display_id"], present, got["prev_frame"], got["refresh_interval"], late])
    return frames


def played(client, kind="frames"):
    return [frame for batch in client.truth(kind) for frame in batch["frames"]]


def record(folder, toml, seconds=2, config=CONFIG):
    async def story(client):
        tap = await client.tap("activitytracetap", config)
        await client.launch()
        await client.play(seconds)
        return await tap.stop_tap()

    return run(folder, f"speed = 20\n{toml}", story)


def test_the_encoder_rebuilds_the_real_preamble(captures):
    assert (
        preamble(with_process_path=False) == (captures / "go-ios/unknown-d-h-h-message.bin").read_bytes()[48:]
    )


@given(st.binary(max_size=40))
def test_a_pushed_value_reads_back_but_for_trailing_zeros(content):
    parser = ActivityTraceTap(None)
    parser._set_current_message(push(content))
    list(parser._parse())
    assert [item.rstrip(b"\0") for item in parser.stack] == [content.rstrip(b"\0")]


@pytest.mark.parametrize(
    ("ios", "hz", "timebase", "name", "events"),
    [
        ("16.7", 60, [125, 3], "FrameLifetime", {"Event"}),
        ("17.5", 120, [1, 1], "FrameLifetime", {"Event"}),
        ("18.5", 60, [1, 1], "FrameLifetime", {"Begin", "End"}),
        ("26.1", 120, [125, 3], "FrameUpdate", {"Event"}),
        ("27.0", 60, [1, 1], "FrameUpdate", {"Event"}),
    ],
)
def test_another_parser_reads_the_played_frames_in_every_shape(tmp_path, ios, hz, timebase, name, events):
    toml = f'ios = "{ios}"\ntimebase = {timebase}\ndisplay.refresh_hz = {hz}\n'
    client, pushes = record(tmp_path, toml + fault("jank", at=1, duration="150ms"))
    frames = frames_in(pushes)
    assert frames == played(client)
    refresh = round(1e9 / hz * timebase[1] / timebase[0])
    intervals = {(present - previous, late) for _, present, previous, _, late in frames}
    assert intervals == {(refresh, False), (refresh * hz * 150 // 1000, True)}
    assert all(later[2] == earlier[1] for earlier, later in itertools.pairwise(frames))
    ours = [row for row in parse(pushes) if "Bystander" not in row.format_string]
    assert {(row.name, row.event_type) for row in ours} == {(name, event) for event in events}
    assert all(("pass_cost" in row.format_string) == (ios == "27.0") for row in ours)


def test_frames_survive_resets_and_far_copies_among_foreign_records(tmp_path):
    client, pushes = record(tmp_path, "signposts = {foreign_per_second = 400, reset_depth = 500}", seconds=3)
    assert b"".join(p for p in pushes if isinstance(p, bytes)).count(preamble(True)) >= 3
    assert frames_in(pushes) == played(client)
    foreign = [row for row in parse(pushes) if "Bystander" in row.format_string]
    assert {decode_str(row.message[1][1]) for row in foreign} == {
        *client.truth("power-on")[0]["foreign_texts"]
    }
    assert {hasattr(row, "message_type") for row in foreign} == {True, False}
    assert any(push[-1] >> 6 == 0b10 for push in pushes if isinstance(push, bytes)), "no value was split"


def test_scripted_frame_times_are_the_only_frames(tmp_path):
    client, pushes = record(tmp_path, "display = {frame_times_ms = [16.7, 100, 8], frames_after = 0.2}")
    frames = frames_in(pushes)
    assert [later[1] - earlier[1] for earlier, later in itertools.pairwise(frames)] == [
        400800,
        2400000,
        192000,
    ]
    assert frames[0][1] == client.truth("launch-finished")[0]["continuous"] + 4_800_000


def test_frames_are_sent_right_up_to_the_stop(tmp_path):
    client, pushes = record(tmp_path, "", config={"onlySignposts": 1, "ur": 3_600_000})
    assert 0 <= client.truth("tap-stop")[0]["continuous"] - frames_in(pushes)[-1][1] < 400_000
    assert not any(hasattr(row, "message_type") for row in parse(pushes))


def test_lost_frames_are_missing_with_a_notice_in_their_place(tmp_path):
    client, pushes = record(
        tmp_path, fault("signpost-loss", at=1, duration="100ms"), config=CONFIG | {"ur": 3_600_000}
    )
    (place,) = [
        i for i, push in enumerate(pushes) if isinstance(push, dict) and push.get("status") == 0x88000064
    ]
    lost = played(client, "frames-lost")
    assert pushes[place]["notice"].startswith("6 log/signpost messages lost")
    assert frames_in(pushes[:place])[-1][1] == lost[0][2]
    assert frames_in(pushes) == played(client)


def test_a_still_screen_sends_heartbeats_and_then_one_long_interval(tmp_path):
    toml = "signposts.foreign_per_second = 0" + fault("still-screen", at=0.5, duration=1.2)
    _, pushes = record(tmp_path, toml)
    assert any(isinstance(push, dict) and "heart" in push for push in pushes)
    assert max((frame[1] - frame[2], frame[4]) for frame in frames_in(pushes)) == (73 * 400_000, False)


def test_a_second_display_and_duplicates_join_the_stream(tmp_path):
    client, pushes = record(tmp_path, fault("second-display", at=1, duration=0.5) + fault("duplicate-frames"))
    assert frames_in(pushes)[::2] == frames_in(pushes)[1::2] == played(client)
    assert sum(frame[0] == 2 for frame in played(client)) == 60


@pytest.mark.parametrize("ios", ["17.5", "26.1"])
def test_a_changed_schema_can_send_text_for_a_time(tmp_path, ios):
    _, pushes = record(
        tmp_path, f'ios = "{ios}"' + fault("signpost-schema", variant="not-integer"), seconds=0.2
    )
    ours = [row for row in parse(pushes) if "Bystander" not in row.format_string]
    assert {[decode_str(kind) for kind, _ in row.message].count("string") for row in ours} == {1}


@pytest.mark.parametrize("ios", ["17.5", "26.1"])
def test_a_changed_schema_lacks_the_previous_frame(tmp_path, ios):
    client, pushes = record(tmp_path, f'ios = "{ios}"' + fault("signpost-schema"), seconds=0.2)
    assert played(client) == []
    assert played(client, "frames-unreadable")
    with pytest.raises(KeyError, match=r"prev_frame|FramePrevious"):
        frames_in(pushes)


def test_captures_replace_the_time_mapping_and_the_data(tmp_path, captures):
    files = [captures / "go-ios" / name for name in ("dttapstatusmessage.bin", "unknown-d-h-h-message.bin")]
    _, pushes = record(
        tmp_path, "".join(f'[[replay]]\nchannel = "activity-trace"\nfile = "{f}"\n' for f in files)
    )
    assert pushes[1]["info"]["DTActivityTraceTapDeviceMachContinuousTimeKey"] == 86049763493672
    assert [push for push in pushes if isinstance(push, bytes)] == [preamble(False)]
