"""Screenshots and crash reports, appended to packs. A pack is a plain tar file."""

import hashlib
import tarfile
from pathlib import Path

from perfowl.protocol.records import Stored
from perfowl.store import layout
from perfowl.store.files import AppendFile
from perfowl.store.segments import Segments


class Packs(Segments):
    def __init__(self, root: Path) -> None:
        super().__init__(root, layout.ATTACHMENTS, ".tar")

    def append(self, name: str, content: bytes, unix_s: int) -> Stored:
        pack = self._segment()
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = len(content), 0o600, unix_s
        pack.write(member.tobuf(tarfile.USTAR_FORMAT))
        stored = Stored(pack.path, name, pack.tell(), len(content), hashlib.sha256(content).hexdigest())
        pack.write(content)
        pack.write(bytes(-len(content) % tarfile.BLOCKSIZE))
        return stored

    def _begin(self, file: AppendFile) -> None:
        """A tar file has no header."""

    def _flush(self, file: AppendFile, *, closing: bool) -> None:
        if closing:
            file.write(bytes(2 * tarfile.BLOCKSIZE))
