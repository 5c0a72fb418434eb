"""A large message is written by another thread, and neither its order nor its failure may be lost there."""

import errno
import os
import random

import pytest

from perfowl.store.files import AppendFile
from perfowl.store.log import LARGE_MESSAGE_BYTES, Log, read_messages


@pytest.fixture
def log(tmp_path):
    (tmp_path / "raw").mkdir()
    return Log(tmp_path, "raw")


def test_large_and_small_messages_keep_their_order_and_a_checkpoint_covers_them(tmp_path, log):
    rng = random.Random(1)
    sizes = [1, LARGE_MESSAGE_BYTES - 1, LARGE_MESSAGE_BYTES, 8 * LARGE_MESSAGE_BYTES]
    messages = [rng.randbytes(size) for size in [*rng.choices(sizes, k=20), sizes[-1]]]
    for number, message in enumerate(messages):
        log.append(f"topic-{number % 3}", number, message)
    _, segment = log.freeze()()
    assert sum(map(len, messages)) < segment.length == (tmp_path / segment.path).stat().st_size
    log.finish()
    assert list(read_messages(tmp_path / segment.path)) == messages


def test_once_a_large_message_has_failed_nothing_is_appended_or_made_durable(log, monkeypatch):
    def full_disk(self, data):
        if len(data) > LARGE_MESSAGE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(AppendFile, "write", full_disk)
    log.append("topic", 1, os.urandom(8 * LARGE_MESSAGE_BYTES))
    for step in (lambda: log.append("topic", 2, b"small"), log.freeze, log.finish):
        with pytest.raises(OSError, match="No space"):
            step()
