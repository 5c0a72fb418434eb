"""As `session`, with one record of the raw log edited and every checksum and hash made right again."""

import cbor2

from tests.fuzz import sessions
from tests.fuzz.mutation import damage_tree
from tests.fuzz.targets.session import REFUSALS, check

__all__ = ["REFUSALS", "check", "generate"]


def generate(rng):
    files, logs = sessions.recorded()
    entries = [cbor2.loads(message) for message in logs[sessions.RAW]]
    # Every kind is as likely as any other, except that the first record has many more fields.
    kinds = sorted({entry["record"]["kind"] for entry in entries})
    kind = rng.choice(kinds + ["session_started"] * 5)
    entry = rng.choice([entry for entry in entries if entry["record"]["kind"] == kind])
    part = entry if rng.random() < 0.15 else entry["record"]
    part.update(damage_tree(rng, part, keep_types=True))
    content = sessions.segment(sessions.chunk(sessions.message_records(map(cbor2.dumps, entries))))
    return cbor2.dumps(sessions.edited(files, sessions.RAW, content))
