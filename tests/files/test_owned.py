"""A folder of outputs never loses a file of its user's."""

import os
from pathlib import Path

import pytest

from fewdims import FewdimsError
from fewdims.files import owned
from fewdims.files.owned import RECORD, refilling


def write(folder, **files):
    with refilling(folder) as scratch:
        for name, text in files.items():
            (scratch / f"{name}.txt").write_text(text)


def held(folder):
    return {file.stem: file.read_text() for file in Path(folder).rglob("*.txt")}


def test_old_outputs_go_and_the_users_files_stay(tmp_path):
    write(out := tmp_path / "a" / "out", same="1", stale="1", edited="1", edited_stale="1")
    (out / "notes").mkdir()
    for name in ("edited", "edited_stale", "clash", "clash-yours", "notes/deep"):
        (out / f"{name}.txt").write_text(f"my {name}")
    with pytest.warns(UserWarning, match="is kept as"):
        write(out, same="2", edited="2", clash="2")
    mine = {"edited-yours": "my edited", "edited_stale": "my edited_stale", "deep": "my notes/deep"}
    mine |= {"clash-yours": "my clash-yours", "clash-yours-2": "my clash"}
    assert held(out) == mine | {"same": "2", "edited": "2", "clash": "2"}
    write(out, last="3")
    assert held(out) == mine | {"last": "3"}
    assert [file.name for file in out.glob(".*")] == [RECORD]


def test_someone_elses_folder_is_refused(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for path, message in ((tmp_path, "did not make it"), (tmp_path / "thesis.txt", "is a file")):
        with pytest.raises(FewdimsError, match=message):
            write(path, thesis="ours")
    assert (os.listdir(tmp_path), held(tmp_path)) == (["thesis.txt"], {"thesis": "mine"})


def test_an_error_leaves_no_new_folder(tmp_path):
    with pytest.raises(TypeError):
        write(tmp_path / "a" / "b", first="written", second=None)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("failing", range(6))
def test_any_move_may_fail_as_on_windows(tmp_path, monkeypatch, failing):
    """Windows renames no file over another, and none that a program has open."""
    write(tmp_path, a="1", b="1", c="1")
    (tmp_path / "c.txt").write_text("mine")
    rename, calls = os.rename, iter(range(100))

    def as_windows(source, target):
        assert Path(source).is_file()
        assert not Path(target).exists()
        if next(calls) == failing:
            raise PermissionError(13, "in use")
        rename(source, target)

    monkeypatch.setattr(owned.os, "rename", as_windows)
    with pytest.raises((FewdimsError, PermissionError)):
        write(tmp_path, a="2", b="2", c="2")
    assert held(tmp_path) == {"a": "1", "b": "1", "c": "mine"}
    with pytest.warns(UserWarning, match="c-yours"):
        write(tmp_path, a="3", c="3")
    assert held(tmp_path) == {"a": "3", "c": "3", "c-yours": "mine"}
