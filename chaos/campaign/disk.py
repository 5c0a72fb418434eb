"""A model of a disk: what a trace of file operations leaves after a crash, and after a power cut."""

from enum import StrEnum
from pathlib import Path, PurePosixPath

from perfowl.chaos.campaign.tap import Call, Step

# Contents by relative path. A folder's is None.
Tree = dict[str, bytes | None]


class Ending(StrEnum):
    """In a power cut, a file keeps only the bytes that were synced. Disks differ in which names they keep."""

    CRASH = "a crash"
    SYNCED_NAMES = "a power cut"
    TOP_NAMES = "a power cut that keeps the session folder's own new names"
    ALL_NAMES = "a power cut that keeps every new name"


class _File:
    def __init__(self) -> None:
        self.written = self.synced = b""


class _Folder:
    def __init__(self) -> None:
        self.written: dict[str, _File | _Folder] = {}
        self.synced: dict[str, _File | _Folder] = {}


class Disk:
    def __init__(self) -> None:
        self._root = _Folder()
        self._nodes: dict[str, _File | _Folder] = {".": self._root}
        self._syncing: dict[str, tuple[_File | _Folder, object]] = {}
        # What each file held when the recorder last took it to be in place for good.
        self.published: dict[str, bytes] = {}

    def apply(self, step: Step) -> None:
        match step.call:
            case Call.MKDIR | Call.CREATE:
                self._link(step.path, _Folder() if step.call is Call.MKDIR else _File())
            case Call.WRITE:
                self._file(step.path).written += step.data
            case Call.RENAME:
                self._link(step.other, self._nodes[step.path])
                self._unlink(step.path)
            case Call.UNLINK:
                self._unlink(step.path)
            case Call.SYNC:
                self._syncing[step.thread] = self._file(step.path), self._file(step.path).written
            case Call.SYNC_NAME:
                self._syncing[step.thread] = self._folder(step.other), dict(self._folder(step.other).written)
            case Call.SYNCED:
                node, covered = self._syncing.pop(step.thread)
                node.synced = covered  # type: ignore[assignment]
            case Call.PUBLISHED:
                self.published[step.path] = self._file(step.path).written

    def left_by(self, ending: Ending) -> Tree:
        tree: Tree = {}

        def walk(folder: _Folder, prefix: str) -> None:
            keeps_new = ending in (Ending.CRASH, Ending.ALL_NAMES) or (
                ending is Ending.TOP_NAMES and prefix.count("/") <= 1
            )
            for name, node in (folder.written if keeps_new else folder.synced).items():
                if isinstance(node, _Folder):
                    tree[prefix + name] = None
                    walk(node, f"{prefix}{name}/")
                else:
                    tree[prefix + name] = node.written if ending is Ending.CRASH else node.synced

        walk(self._root, "")
        return tree

    def _link(self, path: str, node: _File | _Folder) -> None:
        place = PurePosixPath(path)
        self._nodes[path] = self._folder(str(place.parent)).written[place.name] = node

    def _unlink(self, path: str) -> None:
        place = PurePosixPath(path)
        self._folder(str(place.parent)).written.pop(place.name, None)

    def _file(self, path: str) -> _File:
        node = self._nodes[path]
        assert isinstance(node, _File), path
        return node

    def _folder(self, path: str) -> _Folder:
        node = self._nodes[path]
        assert isinstance(node, _Folder), path
        return node


def subtree(tree: Tree, folder: str) -> Tree:
    return {path.removeprefix(f"{folder}/"): tree[path] for path in tree if path.startswith(f"{folder}/")}


def read_tree(root: Path) -> Tree:
    return {str(p.relative_to(root)): None if p.is_dir() else p.read_bytes() for p in root.rglob("*")}


def write_tree(root: Path, tree: Tree) -> None:
    root.mkdir()
    for path, content in sorted(tree.items()):
        if content is None:
            (root / path).mkdir()
        else:
            (root / path).write_bytes(content)
