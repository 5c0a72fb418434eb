"""The text of the final report. Its scenes are most of it, so each is formatted when it closes, not at the stop."""

from collections.abc import Iterator

import zstandard
from msgspec.structs import replace

from perfowl.protocol.report import LISTED, Report, Scene
from perfowl.store.files import pretty_json

# Only a key of the report itself is indented by two spaces, and no JSON string holds a line break.
_SCENES_BEGIN, _SCENE_LINE, _SCENES_END = b'\n  "scenes": [', b"\n    ", b"\n  "


def _text(scene: Scene) -> bytes:
    return (b"\n" + pretty_json(scene).rstrip()).replace(b"\n", _SCENE_LINE)


class FinalReport:
    def __init__(self) -> None:
        # Compressed, since as text a full list would take 7 MB of memory.
        self._prepared: dict[int, tuple[Scene, bytes]] = {}

    def prepare(self, scene: Scene) -> None:
        if scene.number <= LISTED and len(self._prepared) < LISTED:
            # The copy is no larger than its content, where zstd's own result keeps the room that it reserved.
            self._prepared[scene.number] = scene, bytes(memoryview(zstandard.compress(_text(scene))))

    def pieces(self, report: Report) -> Iterator[bytes]:
        """Together they are `pretty_json(report)`."""
        before, _, after = pretty_json(replace(report, scenes=[])).partition(_SCENES_BEGIN)
        yield before + _SCENES_BEGIN
        decompressor = zstandard.ZstdDecompressor()
        for place, scene in enumerate(report.scenes):
            prepared, packed = self._prepared.get(scene.number, (None, b""))
            text = decompressor.decompress(packed) if prepared is scene else _text(scene)
            yield b"," + text if place else text
        yield _SCENES_END + after if report.scenes else after
