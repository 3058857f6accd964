"""Files that appear whole or not at all, and the versioned HDF5 layout of logs and models."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np

from .. import __version__


def check_target(path: str | os.PathLike, overwrite: bool) -> Path:
    """Return a path that may be written, or raise the reason why it may not."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or ask to overwrite it.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    return path


@contextmanager
def atomic(path: str | os.PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path of the same name in a hidden folder; on success, move its files into place.

    A writer may add files beside that path, such as FIF splits or BrainVision's data and markers.
    The named file moves last, so its presence says that the others are complete.
    """
    path = check_target(path, overwrite)
    with TemporaryDirectory(prefix=".eegcomplete-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        written = sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name)
        targets = [check_target(path.with_name(file.name), overwrite) for file in written]
        for file, target in zip(written, targets, strict=True):
            file.replace(target)


@contextmanager
def writing(
    path: str | os.PathLike, kind: str, version: int, header: dict[str, Any], overwrite: bool
) -> Iterator[h5py.File]:
    """Yield a new file of a kind, "log" or "model", that holds ``header`` as JSON."""
    with atomic(path, overwrite) as draft:
        # HDF5 crashes the process when a disk fills, so the file is built in memory.
        with h5py.File(image := io.BytesIO(), "w", track_order=True) as file:
            file.attrs.update(format=f"eegcomplete {kind}", version=version, writer=__version__)
            file["header"] = json.dumps(header)
            yield file
        draft.write_bytes(image.getbuffer())


@contextmanager
def reading(
    path: str | os.PathLike, kind: str, newest: int
) -> Iterator[tuple[dict[str, Any], h5py.File]]:
    """Yield the header and the open file; damage met in the block becomes a clear error."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with h5py.File(path, "r") as file:
            found = file.attrs.get("format", "another program's HDF5 file")
            if found != f"eegcomplete {kind}":
                raise ValueError(f"{path} is not an eegcomplete {kind} (found: {found}).")
            if file.attrs["version"] > newest:
                raise ValueError(
                    f"{path} was written by the newer eegcomplete {file.attrs['writer']}. "
                    f"Upgrade from {__version__} to read it."
                )
            yield json.loads(file["header"][()]), file
    except PermissionError:
        raise
    except (OSError, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not an eegcomplete {kind} ({error}). "
            f"Copy it again, or write it anew with {kind}.save."
        ) from error


def store(group: h5py.Group, name: str, values: Any) -> None:
    """Write a number, or an array with a checksum, so that silent damage is noticed."""
    values = np.asarray(values)
    packed = {"fletcher32": True, "shuffle": True, "compression": 1} if values.size > 1 else {}
    group.create_dataset(name, data=values, **packed)


def tuples(header: dict[str, Any]) -> dict[str, Any]:
    """Turn the lists that JSON made back into tuples."""
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in header.items()
    }
