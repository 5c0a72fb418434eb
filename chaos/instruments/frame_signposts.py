"""A frame as the render server logs it, in the shape that each iOS version uses."""

import struct
from collections.abc import Callable

from perfowl.chaos.instruments.signpost_words import Argument, SignpostWriter, Site
from perfowl.chaos.phone.display import Frame
from perfowl.chaos.phone.processes import Process

SUBSYSTEM = "com.apple.coreanimation"
SENDER = "/System/Library/Frameworks/QuartzCore.framework/QuartzCore"
_BUFFERS = 3
_LOGGING_LAG_TICKS = 900
_LOW_32 = 0xFFFFFFFF


def _public(name: str, conversion: str) -> str:
    return f"{name}=%{{public, name={name}}}{conversion}"


def _generated(name: str, generator: str, conversion: str) -> str:
    return f"{name}=%{{name={name},signpost.generator:{generator}}}{conversion} "


def lifetime_format(extended: bool, previous: str = "prev_frame", conversion: str = "llu") -> str:
    parts = [
        "ID is swap ID. %{public, signpost.description:begin_time}llu",
        _public("frame_seed", "#x"),
        _public("refresh_interval", "llu"),
        _public("buffer_count", "hhu"),
        "%{public, signpost.description:end_time}llu",
        _public(previous, conversion),
        _public("skip_request", "hhu"),
        _public("display_id", "u"),
        _public("surface_id", "#x"),
        _public("presentation_modifier_display_target_mct", "llu"),
    ]
    return " ".join(parts + [_public("input_time", "llu")] * extended)


def update_format(
    extended: bool, pass_cost: bool, previous: str = "FramePrevious", conversion: str = "llu"
) -> str:
    parts = [
        "Unique ID is a pack of two 32-bit update_seed and swap_id.",
        "base_mct=%{signpost.generator:base_mct}llu ",
        _public("args1", "#llx"),
        _public("args2", "#llx"),
        *[_public("pass_cost", "u")] * pass_cost,
        _public("contributors", ".*P"),
        _generated("FrameLifetimeInterval", "begin_end_32b", "llu"),
        _generated("FrameRender", "begin_end_32b", "llu"),
        _generated("FrameReady", "event", "u"),
        _generated(previous, "event", conversion),
    ]
    return " ".join(parts + [_generated("FrameGPUExecute", "begin_end_32b", "llu")] * extended)


class FrameSignposts:
    def __init__(
        self, writer: SignpostWriter, ios: tuple[int, ...], server: Process, continuous: Callable[[int], int]
    ) -> None:
        self._writer, self._server, self._continuous = writer, server, continuous
        self._packed, self._two_rows, self._pass_cost = ios >= (26,), ios >= (18, 4), ios >= (27,)
        self._sites: dict[tuple[bool, bool, str | None], Site] = {}

    def write(self, frame: Frame, as_stall: bool, schema_fault: str | None) -> None:
        present, previous = self._continuous(frame.present_ticks), self._continuous(frame.previous_ticks)
        # A late frame was begun for the refresh after the one before it.
        lifetime = (
            frame.present_ticks - frame.previous_ticks if frame.late else frame.refresh_ticks
        ) + frame.refresh_ticks
        lifetime = min(lifetime, _LOW_32)
        begin, logged = present - lifetime, present + _LOGGING_LAG_TICKS
        seed, surface = (frame.swap_id + 0x5000) & _LOW_32, 0x2A + frame.swap_id % _BUFFERS
        # Real frames come in several variants, with more arguments or fewer.
        extended = frame.swap_id % 7 == 0
        site = self._site(as_stall, extended, schema_fault)
        sent_previous = "soon" if schema_fault == "not-integer" else previous
        write, thread = self._writer.write, self._server.main_thread

        values: list[Argument]
        if self._packed:
            render = (lifetime // 4) << 32 | lifetime // 2
            contributors = struct.pack("<4i", self._server.pid, 10, 20, 30) if frame.late else b""
            values = [begin, frame.display << 48 | _BUFFERS << 44 | surface, 7 << 32 | frame.refresh_ticks]
            values += [12] * self._pass_cost
            values += [contributors, lifetime, render, lifetime * 3 // 4, sent_previous, *[render] * extended]
            write(site, "Event", logged, thread, seed << 32 | frame.swap_id & _LOW_32, values)
            return
        values = [seed, frame.refresh_ticks, _BUFFERS]
        rest = [sent_previous, 0, frame.display, surface, 0, *[begin - 1] * extended]
        if self._two_rows:
            write(site, "Begin", begin, thread, frame.swap_id, [*values, *rest])
            write(site, "End", present, thread, frame.swap_id, [*values, *rest])
        else:
            write(site, "Event", logged, thread, frame.swap_id, [begin, *values, present, *rest])

    def _site(self, as_stall: bool, extended: bool, schema_fault: str | None) -> Site:
        key = as_stall, extended, schema_fault
        if key not in self._sites:
            changes = {"missing-field": {"previous": "earlier"}, "not-integer": {"conversion": "s"}}
            change = changes.get(schema_fault or "", {})
            if self._packed:
                name, text = "FrameUpdate", update_format(extended, self._pass_cost, **change)
            else:
                name, text = "FrameLifetime", lifetime_format(extended, **change)
            category = "IOMFBServer.Stalls" if as_stall else "IOMFBServer"
            server = self._server
            self._sites[key] = Site(
                server.pid, server.path, SENDER, SUBSYSTEM, category, name, text, self._two_rows
            )
        return self._sites[key]
