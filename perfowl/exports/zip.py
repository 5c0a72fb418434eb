"""The whole session as one archive, under a folder of the archive's name. It verifies once unpacked."""

import stat
import zipfile
from pathlib import Path

from perfowl.api.session import Session
from perfowl.store import layout
from perfowl.store.files import is_inside
from perfowl.store.reader import Progress

# Logs and pictures are compressed already.
_PACKED_SUFFIXES = (".mcap", ".tar")


def write(session: Session, out: Path, progress: Progress) -> None:
    root, sealed = session.folder, session.sealed_files()
    top = Path(out.stem.strip(".") or "session")
    done, total = 0, sum(file.length for file in sealed)
    with zipfile.ZipFile(out, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:

        def add(path: str) -> None:
            method = zipfile.ZIP_STORED if path.endswith(_PACKED_SUFFIXES) else zipfile.ZIP_DEFLATED
            archive.write(root / path, top / path, method)
            archive.filelist[-1].external_attr = (stat.S_IFREG | 0o600) << 16

        for folder in ("", *layout.DATA_FOLDERS, layout.LOGS):
            archive.mkdir(str(top / folder), 0o700)
        for file in sealed:
            session.check(file)
            add(file.path)
            done += file.length
            progress(done, total)
        logs = (str(log.relative_to(root)) for log in sorted((root / layout.LOGS).glob("*")) if log.is_file())
        for path in (*(log for log in logs if is_inside(root, log)), layout.SEAL, layout.MANIFEST):
            add(path)
