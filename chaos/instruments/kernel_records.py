"""The bytes of a kernel trace: the stackshot, the header chunk, and the records of a launch."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from perfowl.chaos.phone.launcher import Launch
from perfowl.chaos.phone.processes import Process

NEW_THREAD, NEW_THREAD_NAME, EXEC, EXEC_NAME = 0x07000004, 0x07010004, 0x07000008, 0x07010008
LOST_EVENTS = 0x07020008
DYLD_START, LAUNCH_BEGIN, LAUNCH_END, LIBSYSTEM_STEP = 0x1F070034, 0x1F070005, 0x1F070006, 0x2BDC0010
UIKIT_START, UIKIT_END, FRAME_START, FRAME_END = 0x2B870168, 0x2B870054, 0x2B870030, 0x31CA0006
SWAP = 0x31800318
CALLBACKS = {
    "will_finish_launching": (0x2B87005C, 0x2B870060),
    "did_finish_launching": (0x2B870064, 0x2B870068),
    "scene_will_connect": (0x2B8704B0, 0x2B8704B4),
    "scene_will_enter_foreground": (0x2B8704E0, 0x2B8704E4),
}
_HEADER_MAGIC = b"\x00\x02\xaa\x55"
_HEADER_BYTES, _THREAD_BYTES, _PAGE_BYTES = 288, 32, 4096


class Record(NamedTuple):
    ticks: int
    debug_id: int
    thread: int
    arguments: bytes = b""

    def encode(self) -> bytes:
        return struct.pack(
            "<Q32sQII8x", self.ticks, self.arguments, self.thread, self.debug_id, self.thread % 2
        )


def numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def launch_records(launch: Launch, launchd_thread: int) -> list[Record]:
    """A pid first runs xpcproxy, dyld and all, and then becomes the app on a new thread."""
    process, phases = launch.process, launch.phase_ticks
    pid, main, proxy = process.pid, process.main_thread, process.main_thread + 1
    before = [
        (NEW_THREAD, launchd_thread, numbers(proxy, pid, 0, process.unique_id)),
        (NEW_THREAD_NAME, launchd_thread, b"launchd"),
        (EXEC, proxy, numbers(pid)),
        (EXEC_NAME, proxy, b"xpcproxy"),
        (DYLD_START, proxy, b""),
        (LAUNCH_BEGIN, proxy, numbers(1, 1 << 32)),
        (LIBSYSTEM_STEP, proxy, numbers(10)),
        (LAUNCH_END, proxy, numbers(1, 0, 0, 3)),
        (NEW_THREAD, proxy, numbers(main, pid, 1, process.unique_id)),
        (NEW_THREAD_NAME, proxy, b"xpcproxy"),
        (EXEC, main, numbers(pid)),
        (EXEC_NAME, main, process.name.encode()),
    ]
    step = (launch.dyld_ticks - launch.created_ticks) // len(before)
    records = [Record(launch.created_ticks + index * step, *fields) for index, fields in enumerate(before)]
    ticks = launch.dyld_ticks

    def mark(after_ticks: int, debug_id: int, *arguments: int) -> None:
        nonlocal ticks
        ticks += after_ticks
        records.append(Record(ticks, debug_id, main, numbers(*arguments)))

    def span(length: int, on_the_way: list[tuple[int, ...]], *end: int) -> None:
        """The marks on the way look like ends, and end nothing."""
        stride = length // (len(on_the_way) + 1)
        for fields in on_the_way:
            mark(stride, *fields)
        mark(length - stride * len(on_the_way), *end)

    mark(0, DYLD_START)
    steps = [(LAUNCH_BEGIN, 1, 1 << 32), (LIBSYSTEM_STEP, 1), (LIBSYSTEM_STEP, 9)]
    span(phases["system_interface_init"], steps, LIBSYSTEM_STEP, 10)
    span(phases["static_runtime_init"], [(LIBSYSTEM_STEP, 11)], LAUNCH_END, 1, 0, 0, 0)
    mark(0, UIKIT_START, 0x32)
    span(
        phases["uikit_init"],
        [(UIKIT_START, 0x33), (NEW_THREAD, main + 2, pid, 0, process.unique_id)],
        UIKIT_END,
    )
    records.insert(-1, records[-2]._replace(debug_id=NEW_THREAD_NAME, arguments=process.name.encode()))
    callbacks = [name for name in CALLBACKS if name in phases]
    gap = phases["scene_creation"] // (len(callbacks) + 1)
    for name in callbacks:
        mark(gap, CALLBACKS[name][0])
        mark(phases[name], CALLBACKS[name][1])
    span(phases["scene_creation"] - gap * len(callbacks), [(FRAME_END,)], FRAME_START)
    mark(phases["initial_frame_rendering"], FRAME_END)
    return records


def header_chunk(processes: Iterable[Process], ticks_per_second: int) -> bytes:
    # kernel_task is listed under launchd's pid.
    threads = [
        struct.pack("<QI19sx", process.main_thread + extra, process.pid or 1, process.name.encode())
        for process in processes
        for extra in range(2)
    ]
    header = struct.pack("<4sIQIIQ256x", _HEADER_MAGIC, len(threads), 0, 0, 1, ticks_per_second)
    return b"".join([header, *threads]).ljust(_records_offset(len(threads)), b"\0")


def split_header(chunk: bytes) -> tuple[bytes, bytes]:
    """A chunk's header with its thread map, if it has one, and its records."""
    threads = int.from_bytes(chunk[4:8], "little")
    offset = _records_offset(threads) if chunk.startswith(_HEADER_MAGIC) else 0
    return chunk[:offset], chunk[offset:]


def stackshot(processes: Iterable[Process]) -> bytes:
    """KCDATA: the shared cache's place, and a container with a snapshot for each task."""

    def item(kind: int, flags: int = 0, content: bytes = b"") -> bytes:
        content += bytes(-len(content) % 16)
        return struct.pack("<IIQ", kind, len(content), flags) + content

    items = [item(0x59A25807), item(0x908, 0, struct.pack("<Q16sQ", 1 << 20, bytes(range(16)), 6 << 30))]
    for process in processes:
        task = struct.pack("<Q76xi31sx", process.unique_id, process.pid, process.name.encode())
        items += item(0x13, process.unique_id, struct.pack("<I", 0x903)), item(0x905, 0, task)
        items.append(item(0x14, process.unique_id))
    return b"".join([*items, item(0xF19158ED)])


def _records_offset(threads: int) -> int:
    return -(-(_HEADER_BYTES + threads * _THREAD_BYTES) // _PAGE_BYTES) * _PAGE_BYTES
