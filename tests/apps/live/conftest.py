"""A stand-in for ``mne_lsl.lsl``, so that no test searches a network."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest


class Info:
    """The parts of mne-lsl's StreamInfo that the command uses."""

    def __init__(self, name, stype, n_channels, sfreq, dtype, source_id):
        self.name, self.stype, self.n_channels, self.sfreq = name, stype, n_channels, sfreq
        self.dtype, self.source_id = dtype, source_id
        self.names = self.types = self.units = None
        self.desc = SimpleNamespace(empty=lambda: True)
        self.desc.child = lambda name: self.desc

    def get_channel_names(self):
        return self.names

    def get_channel_types(self):
        return self.types

    def get_channel_units(self):
        return self.units

    def set_channel_names(self, names):
        self.names = names

    def set_channel_units(self, units):
        self.units = units

    def set_channel_info(self, info):
        self.names, self.types = info.ch_names, info.get_channel_types()


class Inlet:
    """Gives its chunks in one reused buffer, as mne-lsl does; then ``ending``, or nothing."""

    def __init__(self, info):
        self._info, self._at, self._buffer = info, 0, np.empty_like(info.values[:10])

    def open_stream(self, timeout):
        self._open = True

    def get_sinfo(self, timeout):
        assert self._open
        return self._info

    def time_correction(self, timeout):
        return 5.0

    def pull_chunk(self, timeout):
        part, self._at = slice(self._at, self._at + 10), self._at + 10
        values = self._info.values[part]
        if not len(values) and self._info.ending:
            raise self._info.ending
        self._buffer[: len(values)] = values
        return self._buffer[: len(values)], self._info.stamps[part]


class Outlet:
    def __init__(self, info):
        self.info, self._chunks = info, []

    def push_chunk(self, values, timestamp):
        assert values.dtype == self.info.dtype
        assert values.shape == (len(timestamp), self.info.n_channels)
        self._chunks.append((values.copy(), timestamp))

    def push_sample(self, values, timestamp):
        self.push_chunk(values[None], np.array([timestamp]))

    @property
    def pushed(self):
        return [np.concatenate(each) for each in zip(*self._chunks, strict=True)]


class Network:
    """``offer`` adds a stream; ``outlets`` has what was published, by name."""

    StreamInfo, StreamInlet = Info, Inlet

    def __init__(self):
        self.streams, self.outlets = [], {}

    def offer(self, values, sfreq=100.0, name="cap", stype="EEG", **fields):
        info = Info(name, stype, values.shape[1], sfreq, values.dtype, f"id of {name}")
        stamps = 100 + np.arange(len(values)) / (sfreq or 1)
        vars(info).update(
            {"values": values, "stamps": stamps, "ending": KeyboardInterrupt} | fields
        )
        self.streams.append(info)

    def resolve_streams(self, timeout):
        return self.streams

    def StreamOutlet(self, info):
        return self.outlets.setdefault(info.name, Outlet(info))


@pytest.fixture
def network(monkeypatch):
    monkeypatch.setitem(sys.modules, "mne_lsl.lsl", fake := Network())
    return fake
