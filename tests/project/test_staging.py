"""A file that is written beside its target."""

import os

import pytest

from fsdplint.project.staging import staged


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_a_replaced_file_keeps_its_mode_and_a_new_one_gets_the_usual(tmp_path):
    old, new, usual = (tmp_path / name for name in ("old", "new", "usual"))
    old.touch()
    old.chmod(0o750)
    usual.touch()
    for target in (old, new):
        with staged(str(target), b"text") as draft:
            os.replace(draft, target)
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == (b"text", 0o750)
    assert new.stat().st_mode == usual.stat().st_mode


def test_a_draft_that_is_not_used_is_removed(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(str(tmp_path / "a"), b"text"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
