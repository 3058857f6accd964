"""Hidden folders for unfinished work, which a later run clears if this one is killed."""

from __future__ import annotations

import errno
import json
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import psutil

from ..recordings.files import atomic

_PREFIX = ".eegcomplete-"
_OWNER = ".owner"  # holds the machine, the process's id, and the name of the file that it works on
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def draft_of(target: Path, overwrite: bool) -> Iterator[Path]:
    """Yield the draft of `atomic`, after removing those that a killed run left of this file."""
    sweep(target)
    try:
        with atomic(target, overwrite) as draft:
            _claim(draft.parent, target)
            yield draft
            (draft.parent / _OWNER).unlink()
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(
            f"There is no space left on the disk for {target}, or its quota is used up. "
            "Nothing was written. Free some space, or write to another disk."
        ) from error


def files_beside(draft: Path) -> list[Path]:
    """Return the files that have been written into a draft's folder, and will move with it."""
    return [file for file in draft.parent.iterdir() if file.name != _OWNER]


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """Yield a temporary folder for work on a file or its draft.

    It never lies in a draft's folder, all of which is moved into place.
    """
    if (beside.parent / _OWNER).exists():
        beside = beside.parent.with_name(beside.name)
    sweep(beside)
    folder = Path(mkdtemp(prefix=_PREFIX, dir=beside.parent))
    try:
        _claim(folder, beside)
        yield folder
    finally:
        with suppress(OSError):  # such as a virus scanner's hold on Windows; the next run sweeps
            _remove(folder)


def sweep(target: Path) -> None:
    """Remove dead processes' folders for one file. Other files may be another machine's work."""
    for owner in list(target.parent.glob(f"{_PREFIX}*/{_OWNER}")):
        with suppress(OSError, ValueError, TypeError):
            machine, pid, name = json.loads(owner.read_bytes())
            if name == target.name and not (machine == platform.node() and _is_running(pid, owner)):
                _remove(owner.parent)


def _claim(folder: Path, target: Path) -> None:
    (folder / _OWNER).write_text(json.dumps([platform.node(), os.getpid(), target.name]))


def _remove(folder: Path) -> None:
    """Remove the claim last, so that what cannot be removed now is still swept later."""
    for file in files_beside(folder / _OWNER):
        file.unlink()
    shutil.rmtree(folder)


def _is_running(pid: int, owner: Path) -> bool:
    """Tell whether a claim's process lives. One that started later only has the same id."""
    try:
        process = psutil.Process(pid)
        alive = process.status() != psutil.STATUS_ZOMBIE
        return alive and process.create_time() <= owner.stat().st_mtime + 1
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:  # another user's
        return True
