"""Which paths count as inside a session."""

import pytest

from perfowl.store.files import is_inside


@pytest.mark.parametrize(
    ("path", "inside"),
    [
        *((path, True) for path in ("raw/file", "raw/absent", "./raw//file", "absent/deeper")),
        *((path, False) for path in ("linked/file", "./linked/", "raw/linked", "raw/dangling")),
        *((path, False) for path in ("raw/../raw/file", "..", "/raw/file", "raw/\0")),
    ],
)
def test_a_path_is_inside_unless_it_leaves_or_meets_a_link_below_the_root(tmp_path, path, inside):
    (raw := tmp_path / "session" / "raw").mkdir(parents=True)
    (raw / "file").touch()
    for link, target in {
        "session/linked": raw,
        "session/raw/linked": raw / "file",
        "alias": raw.parent,
    }.items():
        (tmp_path / link).symlink_to(target)
    (raw / "dangling").symlink_to("nowhere")
    assert is_inside(tmp_path / "alias", path) is inside
