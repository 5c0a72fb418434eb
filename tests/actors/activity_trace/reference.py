"""A plain encoder and a plain stack machine for the signpost stream, one word at a time."""

import struct
from dataclasses import dataclass

SUBSYSTEM = "com.apple.coreanimation"
PREAMBLE_TEXTS = "TODO Default Debug Info Error Fault Begin Event End Thread Process System"
_HEAD = ["time", "process", "thread"]
_BODY = ["format-string", "backtrace", "subsystem", "category", "sender-image-path", "process-image-path"]
_ARG = [*_HEAD, "format-string", "subsystem", "category", "name", "value"]
TABLES = {
    "os-log": [*_HEAD, "message-type", *_BODY, "message"],
    "os-log-arg": _ARG,
    "os-signpost": [*_HEAD, "event-type", *_BODY, "message", "scope", "identifier", "name"],
    "os-signpost-arg": [*_ARG, "identifier", "signpost-name"],
}


@dataclass(frozen=True)
class Copy:
    slot: int


class Encoder:
    """Writes a stream as the phone does: texts stay on the stack, and rows copy them."""

    def __init__(self, tables=TABLES, reset_depth=5000, share_texts=True):
        self.tables, self.reset_depth, self.share_texts = tables, reset_depth, share_texts
        self.words = []
        self.reset()

    def take(self):
        words, self.words = self.words, []
        return struct.pack(f"<{len(words)}H", *words)

    def operate(self, code, argument=0, change=0):
        self.words.append(code << 8 | argument)
        self.depth += change

    def reset(self):
        self.depth, self.padding, self.shared = 0, 0, {}
        self.operate(0x64, 1)
        for number, (name, columns) in enumerate(self.tables.items()):
            for item in (None, None, name, columns):
                self.push(item)
            self.operate(0x01, number, -4)
        for text in PREAMBLE_TEXTS.split():
            self.share(text)

    def set_padding(self, byte):
        self.padding = byte
        self.operate(0x66, byte)

    def check_depth(self):
        self.push(self.depth)
        self.operate(0x6B, 0, -1)

    def push(self, item):
        if item is None:
            self.operate(0x68, 0, 1)
        elif isinstance(item, Copy):
            if self.depth - item.slot < 255:
                self.operate(0x65, self.depth - item.slot, 1)
            else:
                self.push(item.slot)
                self.operate(0x65, 255)
        elif isinstance(item, list | tuple):
            for member in item:
                self.push(member)
            if len(item) >= 255:
                self.push(len(item))
                self.depth -= 1
            self.operate(0x69, min(len(item), 255), 1 - len(item))
        elif isinstance(item, int):
            self.push(item.to_bytes(8, "little"))
        elif isinstance(item, str):
            self.push(item.encode() + b"\0")
        else:
            self._push_bytes(item)

    def _push_bytes(self, raw):
        padding = bytes([self.padding])
        raw = raw.rstrip(padding)
        count = max(1, -(-8 * len(raw) // 14))
        if len(raw) == 2 and raw[1] & 3 == self.padding & 3:
            count = 1
        bits = int.from_bytes(raw.ljust(2 * count, padding)) >> 2 * count
        self.words += [0x8000 | bits >> 14 * n & 0x3FFF for n in reversed(range(count))]
        self.words[-1] |= 0x4000
        self.depth += 1

    def share(self, item):
        if item is None or not self.share_texts:
            return item
        if item not in self.shared:
            self.push(item)
            self.shared[item] = Copy(self.depth)
        return self.shared[item]

    def row(self, table, cells):
        for column in self.tables[table]:
            self.push(cells.get(column))
            if column == "time":
                self.operate(0x05)
        self.operate(0x02, list(self.tables).index(table), -len(self.tables[table]))

    def record(
        self, rows, format_string, arguments, *, subsystem, category, name=None, identifier=1, thread=61
    ):
        """One signpost, or a log without a name.

        `rows` are (event type, ticks, whether it has the message). An argument is (literal, name, type,
        value), and one whose type is None is hidden but for its literal.
        """
        if self.depth > self.reset_depth:
            self.reset()
        share = self.share
        pid = thread % 1000
        process = share((pid, share("TODO")))
        cells = {
            "process": process,
            "thread": share((thread, process)),
            "format-string": share(format_string),
            "subsystem": share(subsystem),
            "category": share(category),
            "sender-image-path": share(f"/usr/lib/sender{pid}.dylib"),
            "process-image-path": share(f"/usr/libexec/process{pid}"),
            "scope": share("Process"),
            "message-type": share("Default"),
            "identifier": identifier,
            "name": share(name),
            "signpost-name": share(name),
        }
        narrative = share("narrative-text")
        arguments = [
            (share(text), share(label), share(kind), value) for text, label, kind, value in arguments
        ]
        rows = [(share(event_type), ticks, has_message) for event_type, ticks, has_message in rows]
        message, shown = [], []
        for literal, label, kind, value in arguments:
            if literal is not None:
                message.append([narrative, literal])
            if kind is not None:
                self.push([kind, value])
                message.append(Copy(self.depth))
                shown.append((label, Copy(self.depth)))
        table = "os-log" if name is None else "os-signpost"
        for event_type, ticks, has_message in rows:
            cells |= {"time": ticks, "event-type": event_type}
            self.row(table, cells | {"message": message if has_message and message else None})
            for label, argument in shown if has_message else ():
                self.row(f"{table}-arg", cells | {"name": label, "value": [argument]})
        self.operate(0x6A, len(shown), -len(shown))

    def foreign(self, number, ticks, name="Fetch", new_thread=False):
        arguments = [
            ("request ", "arg0", "string", f"secret-{number}"),
            (" took ", "bytes", "uint64", number * 977),
        ]
        self.record(
            [("Event", ticks, True)],
            "request %s took %{name=bytes}llu",
            arguments,
            name=name and f"{name}{number % 40}",
            identifier=number,
            subsystem=f"com.example.app{number % 12}",
            category=f"Category{number % 7}",
            thread=300 + number % 12 + 1000 * number * new_thread,
        )

    def frame(self, shape, frame, *, changed=None, without=(), rows=None, **labels):
        """`frame` is a tuple in the order of FRAME. `changed` maps argument names to (type, value)."""
        begin, present, _, _, swap_id, _, late = frame
        fields = [field for field in _fields(shape, frame) if field[0] not in without]
        arguments = []
        for label, _, kind, value in fields:
            kind, value = (changed or {}).get(label, (kind, value))
            if shape.startswith("pair") and label in ("begin_time", "end_time"):
                arguments += [(" ", label, None, None)] if shape == "pair-with-literals" else []
            else:
                arguments.append((f" {label}=", label, kind, value))
        if rows is None:
            paired = [("Begin", begin, True), ("End", present, True)]
            rows = paired if shape.startswith("pair") else [("Event", present % 2**62 + 900, True)]
        labels = {
            "name": "FrameUpdate" if shape.startswith("update") else "FrameLifetime",
            "subsystem": SUBSYSTEM,
            "category": "IOMFBServer.Stalls" if late else "IOMFBServer",
            "identifier": swap_id,
        } | labels
        format_string = "100%% of " + " ".join(
            f"{label}={placeholder}" for label, placeholder, _, _ in fields
        )
        self.record(rows, format_string, arguments, **labels)


SHAPES = ("row", "pair", "pair-with-literals", "update", "update-27")


def _fields(shape, frame):
    begin, present, previous, refresh, _, display, _ = frame

    def named(name, value, conversion="llu", role="public"):
        kind = "uint64-hex-lowercase" if "x" in name + conversion else "uint64"
        return name, f"%{{{role}, name={name}}}{conversion}", kind, value

    if not shape.startswith("update"):
        return [
            ("begin_time", "%{public, signpost.description:begin_time}llu", "uint64", begin),
            named("frame_seed", 0xBEEF, "#x"),
            named("refresh_interval", refresh),
            named("buffer_count", 3, "hhu"),
            ("end_time", "%{public, signpost.description:end_time}llu", "uint64", present),
            named("prev_frame", previous),
            named("skip_request", 0, "hhu"),
            named("display_id", display, "u"),
            named("surface_id", 0x2A, "#x"),
            named("presentation_modifier_display_target_mct", present),
        ]
    return [
        ("base_mct", "%{signpost.generator:base_mct}llu", "uint64", begin),
        named("args1", 0xA5 << 56 | display << 48 | 3 << 44 | 0x2A, "#llx"),
        named("args2", 0x77 << 32 | refresh, "#llx"),
        *([named("pass_cost", 12, "u")] if shape == "update-27" else []),
        ("contributors", "%{public, name=contributors}.*P", "data", [16, 301, 99]),
        named("FrameLifetimeInterval", present - begin, role="signpost.generator:begin_end_32b"),
        named("FrameRender", 10 << 32 | 90, role="signpost.generator:begin_end_32b"),
        named("FrameReady", 95, "u", role="signpost.generator:event"),
        named("FramePrevious", previous, role="signpost.generator:event"),
    ]


def steady_frames(count, first=0, refresh=200_000):
    presents = [86_049_763_493_672 + n * refresh for n in range(first, first + count)]
    return [
        (at - 2 * refresh, at, at - refresh, refresh, 1000 + n, 1, n % 7 == 3)
        for n, at in enumerate(presents, first)
    ]


def decode_rows(data):
    """Every row as (table number, cells). A push is its first eight bytes as a number; a struct is a list."""
    stack, widths, rows, bits, padding = [], {}, [], "", 0

    def pop(count):
        items = stack[len(stack) - count :]
        del stack[len(stack) - count :]
        return items

    for (word,) in struct.iter_unpack("<H", data):
        code, argument = divmod(word, 256)
        if word & 0x8000:
            bits += f"{word & 0x3FFF:014b}"
            if word & 0x4000:
                bits = (bits + (f"{padding:08b}" * 8)[len(bits) :])[:64]
                stack.append(int.from_bytes(int(bits, 2).to_bytes(8), "little"))
                bits = ""
        elif code == 0x64:
            stack, padding = [], 0
        elif code == 0x66:
            padding = argument
        elif code == 0x68:
            stack.append(None)
        elif code == 0x69:
            stack.append(pop(stack.pop() if argument == 255 else argument))
        elif code == 0x65:
            stack.append(stack[stack.pop() - 1 if argument == 255 else -1 - argument])
        elif code == 0x01:
            widths[argument] = len(pop(4)[3])
        elif code == 0x02:
            rows.append((argument, pop(widths[argument])))
        elif code in (0x6A, 0x6B):
            pop(argument if code == 0x6A else 1)
    return rows
