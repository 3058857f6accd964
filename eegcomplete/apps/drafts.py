"""Hidden folders for unfinished work, which a later run clears if this one is killed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from ..recordings.files import atomic

_PREFIX = ".eegcomplete-"
_OWNER = ".owner"  # holds the process's id, and the name of the file that it works on


@contextmanager
def draft_of(target: Path, overwrite: bool) -> Iterator[Path]:
    """Yield the draft of `atomic`, after removing those that a killed run left of this file."""
    sweep(target.parent, target.name)
    with atomic(target, overwrite) as draft:
        owner = _claim(draft.parent, target.name)
        yield draft
        owner.unlink()


@contextmanager
def scratch_folder(parent: Path, name: str) -> Iterator[Path]:
    """Yield a temporary folder for work on the file called ``name``."""
    sweep(parent, name)
    with TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as folder:
        _claim(Path(folder), name)
        yield Path(folder)


def _claim(folder: Path, name: str) -> Path:
    (folder / _OWNER).write_bytes(b"%d %s" % (os.getpid(), os.fsencode(name)))
    return folder / _OWNER


def sweep(parent: Path, name: str) -> None:
    """Remove dead processes' folders for one file. Other files may be another machine's work."""
    for owner in list(parent.glob(f"{_PREFIX}*/{_OWNER}")):
        with suppress(OSError, ValueError):
            number, _, claimed = owner.read_bytes().partition(b" ")
            if claimed == os.fsencode(name) and not _is_running(int(number), owner):
                shutil.rmtree(owner.parent)


def _is_running(pid: int, owner: Path) -> bool:
    """Tell whether a claim's process lives. One that started later only has the same id."""
    try:
        process = psutil.Process(pid)
        alive = process.status() != psutil.STATUS_ZOMBIE
        return alive and process.create_time() <= owner.stat().st_mtime + 1
    except psutil.NoSuchProcess:
        return False
