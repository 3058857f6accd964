import errno
import os
import struct
from pathlib import Path

import edfio
import numpy as np
import psutil
import pytest

from eegcomplete.apps.cli import main
from eegcomplete.apps.formats import reading


@pytest.fixture
def write_edf(tmp_path):
    """Return ``write_edf(raw, *others, notes=())``; others are (label, values, rate, unit)."""

    def write(raw, *others, notes=()):
        rate, limits = raw.info["sfreq"], (-1000, 1000)
        eeg = [(n, x * 1e6, rate, "uV") for n, x in zip(raw.ch_names, raw.get_data(), strict=True)]
        signals = [
            edfio.EdfSignal(
                np.asarray(x, float),
                sfreq,
                label=name,
                physical_dimension=unit,
                physical_range=limits,
            )
            for name, x, sfreq, unit in (*eeg, *others)
        ]
        annotations = [edfio.EdfAnnotation(*note) for note in notes]
        edfio.Edf(signals, annotations=annotations).write(tmp_path / "in.edf")
        return tmp_path / "in.edf"

    return write


@pytest.fixture
def command(capsys):
    """Return ``command(*arguments, status=0)``, which gives its warnings and errors."""

    def run(*arguments, status=0):
        returned, printed = main(list(map(str, arguments))), capsys.readouterr()
        assert returned == status, printed.err
        return printed.err

    return run


@pytest.fixture
def windows(monkeypatch):
    """Map every recording, and refuse to remove or move a mapped file, as Windows does."""
    if not hasattr(psutil.Process, "memory_maps"):
        pytest.skip("this system does not list a process's memory maps")
    monkeypatch.setattr(reading, "_MOST_IN_MEMORY", 0)
    refused = []

    def guarded(function):
        def call(path, *args, **kwargs):
            maps = [Path(each.path) for each in psutil.Process().memory_maps()]
            mapped = [file.stat() for file in maps if file.name == Path(path).name]
            if any(os.path.samestat(each, os.stat(path, **kwargs)) for each in mapped):
                refused.append(path)
                raise PermissionError(errno.EACCES, "The file is being used", str(path))
            return function(path, *args, **kwargs)

        return call

    for name in ("unlink", "remove", "replace", "rename"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return refused


@pytest.fixture
def write_kit():
    """Return ``write_kit(path, meg, eeg)``, for arrays of 16-bit integers at 100 Hz."""

    def write(path, meg, eeg):
        count, content = len(meg) + len(eeg), bytearray(2**15)
        starts = {0: 0, 1: 1024, 4: 8192, 5: 2048, 7: 4096, 8: 5120, 9: len(content)}
        for index, start in starts.items():
            struct.pack_into("<4i", content, 16 * index, start, 256, 32, 32)
        struct.pack_into("<3i256xi256xi", content, starts[1], 2, 4, 34, count, 10**9)
        struct.pack_into("<d3i", content, starts[1] + 716, 10.0, 0, 16, 16)
        for row in range(len(meg)):  # axial gradiometers on a helmet
            theta, phi = 15 + 12 * (row // 6), 60 * row + 20 * (row // 6)
            x, y = np.sin(np.deg2rad(theta)) * np.array([np.cos(a := np.deg2rad(phi)), np.sin(a)])
            place = 0.11 * np.array([x, y, np.cos(np.deg2rad(theta))])
            struct.pack_into("<i5d", content, starts[4] + 256 * row, 2, *place, theta, phi)
        for row in range(len(meg), count):
            struct.pack_into("<2i", content, starts[4] + 256 * row, -2, row)
        struct.pack_into(f"<{2 * count}d", content, starts[5], *[0, 1e-11] * count)
        struct.pack_into("<id2i", content, starts[8], 1, 100, 0, meg.shape[1])
        path.write_bytes(content + np.vstack([meg, eeg]).T.astype("<i2").tobytes())
        return path

    return write


@pytest.fixture
def write_bti():
    """Return ``write_bti(folder, data)``: magnetometers' 16-bit integers, at 128 Hz."""

    def padded(content, size=0):
        return content.ljust(max(size, -(-len(content) // 8) * 8), b"\0")

    def write(folder, data):
        identity = np.eye(4) + np.outer([0, 0, 0, 1], [1, 1, 1, 0])  # its last row scales
        transform = identity.astype(">f8").tobytes()
        config = padded(struct.pack(">58xh8x2h", len(data), 1, 2), 112) + transform
        tables = {  # each has one entry, and no name for it
            b"B_E_table_used": struct.pack(">i4xi16xi64x", 2, 1, 1),
            b"B_weights_used": struct.pack(">i4xi112x2i126x", 2, 1, 1, 1),
        }
        for kind, table in tables.items():
            config += padded(struct.pack(">4x20s40xI32x", kind, len(table))) + padded(table)
        channels = b""
        for row in range(len(data)):
            name = b"A%d" % (row + 1)
            config += padded(struct.pack(">16shH4x2f60x", name, row + 1, 1, 1, 1e-14))
            config += padded(bytes(48) + transform + bytes(40))
            channels += struct.pack(">16sh2xf40xi36x", name, row + 1, 1, row)
        samples = padded(data.T.astype(">i2").tobytes())
        header = padded(struct.pack(">8xh2xi12xf16xih", 1, 1, 1 / 128, 1, len(data)), 96)
        header += struct.pack(">i52x", data.shape[1]) + channels
        header += padded(struct.pack(">60xi292x", 10**9))
        folder.mkdir(parents=True)
        (folder / "config").write_bytes(config)
        (folder / "c,rfDC").write_bytes(samples + header + struct.pack(">q", len(samples)))
        return folder

    return write
