"""Kernel trace records and launches, written field by field."""

import struct

HEADER_MAGIC = b"\x00\x02\xaa\x55"
STACKSHOT = b"\x07\x58\xa2\x59" + b"secret-process " * 20

DYLD_START, LIBSYSTEM, DYLD_END, FRAME_END = 0x1F070034, 0x2BDC0010, 0x1F070006, 0x31CA0006
LOST = 0x07020008


def record(ticks, debug_id, thread=0, *arguments):
    return struct.pack("<6Q2IQ", ticks, *(*arguments, 0, 0, 0, 0)[:4], thread, debug_id, 1, 0)


def text_record(ticks, debug_id, thread, text):
    return record(ticks, debug_id, thread, *struct.unpack("<4Q", text.ljust(32, b"\0")))


def header(thread_count=3, tick_rate=24_000_000, flags=1):
    fields = HEADER_MAGIC + struct.pack("<IQIIQ256x", thread_count, 0, 0, flags, tick_rate)
    data = fields + b"".join(struct.pack("<QI20s", n, n, b"secret-daemon") for n in range(thread_count))
    return data + (b"secret-stale" * 400)[: -len(data) % 4096]


def uikit(code):
    return 0x2B870000 | code << 2


def new_thread(ticks, thread, pid, unique_id, exec_copy=0):
    return record(ticks, 0x07000004, 1, thread, pid, exec_copy, unique_id)


def launch(pid=500, thread=9000, at=0, unique_id=None):
    """A whole launch through xpcproxy, as records by name. The app's main thread is `thread + 1`."""
    main, unique_id = thread + 1, unique_id or pid
    return {
        "spawn": new_thread(at + 1, thread, pid, unique_id),
        "proxy-exec": record(at + 2, 0x07000008, thread, pid),
        "proxy-dyld": record(at + 3, DYLD_START, thread),
        "proxy-libtrace": record(at + 5, LIBSYSTEM, thread, 10),
        "proxy-main": record(at + 8, DYLD_END, thread, 1),
        "exec-copy": new_thread(at + 10, main, pid, unique_id, 1),
        "exec": record(at + 11, 0x07000008, main, pid),
        "exec-name": text_record(at + 12, 0x07010008, main, b"secret-app"),
        "proxy-ended": record(at + 13, 0x0700000C, 1, thread),
        "dyld": record(at + 100, DYLD_START, main),
        "dyld-timing": record(at + 105, 0x1F070005, main, 1),
        "libsystem-step": record(at + 110, LIBSYSTEM, main, 9),
        "libtrace": record(at + 131, LIBSYSTEM, main, 10),
        "main": record(at + 145, DYLD_END, main, 1),
        "other-90": record(at + 146, uikit(90), main, 0x31),
        "uikit": record(at + 150, uikit(90), main, 0x32),
        "scene": record(at + 186, uikit(21), main),
        "will": record(at + 187, uikit(23) | 1, main),
        "will-end": record(at + 194, uikit(24) | 2, main),
        "did": record(at + 196, uikit(25), main),
        "did-end": record(at + 296, uikit(26), main),
        "early-frame": record(at + 298, FRAME_END, main),
        "connect": record(at + 299, uikit(300), main),
        "connect-end": record(at + 310, uikit(301), main),
        "foreground": record(at + 314, uikit(312), main),
        "foreground-end": record(at + 327, uikit(313), main),
        "frame": record(at + 332, uikit(12), main),
        "frame-end": record(at + 354, FRAME_END, main),
    }
