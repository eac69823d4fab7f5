import errno
import os
from pathlib import Path

import pytest

from fmog_cli.errors import InputError
from fmog_cli.storage.atomic import write_atomically


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    def full_disk(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_atomically(tmp_path / "out", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_atomically(tmp_path / "out", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomically(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "text"


def test_pieces_that_end_in_a_refusal_leave_the_old_file(tmp_path):
    def pieces():
        yield "new"
        raise InputError("a typo further down")

    write_atomically(tmp_path / "out", iter(["o", "ld"]))
    with pytest.raises(InputError, match="typo"):
        write_atomically(tmp_path / "out", pieces())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_an_open_descriptor_is_appended_to(tmp_path):
    (tmp_path / "log").write_text("keep\n")
    with (tmp_path / "log").open("a") as log:
        write_atomically(Path(f"/dev/fd/{log.fileno()}"), "more\n")
    assert (tmp_path / "log").read_text() == "keep\nmore\n"
