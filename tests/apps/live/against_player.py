"""Run the command between mne-lsl's player and an inlet. Only for a network of loopback alone."""

import socket
import subprocess
import sys
import time

assert [name for _, name in socket.if_nameindex()] == ["lo"], "LSL would search a real network"

import numpy as np  # noqa: E402
from mne_lsl.lsl import StreamInlet, resolve_streams  # noqa: E402
from mne_lsl.player import PlayerLSL  # noqa: E402

from eegcomplete import datasets  # noqa: E402

raw = datasets.simulate(60, n_channels=16, sfreq=200).set_annotations(None)
true = 1e6 * raw.get_data()
raw[8, 8 * 200 :] = np.nan
player = PlayerLSL(raw, chunk_size=8, name="cap")
player.set_channel_units(dict.fromkeys(raw.ch_names, "microvolts"))
command = subprocess.Popen([sys.executable, "-m", "eegcomplete", "stream", "--duration", "11"])
time.sleep(2)
with player:
    inlet = StreamInlet(resolve_streams(30, name="cap-repaired")[0])
    inlet.open_stream(10)
    described, chunks = inlet.get_sinfo(10), []
    while command.poll() is None:
        chunks.append(inlet.pull_chunk(0.2)[0].copy())
received = np.concatenate(chunks).T
first = np.abs(true[0] - received[0, 0]).argmin()
true = true[:, first : first + received.shape[1]]
assert command.returncode == 0
assert described.get_channel_units() == ["-6"] * 16
assert described.get_channel_names() == raw.ch_names
assert np.allclose(np.delete(received, 8, 0), np.delete(true, 8, 0))
assert first + received.shape[1] > 10 * 200
error = np.std((received - true)[8, -300:]) / np.std(true[8, -300:])
print(f"error {error:.2f}")
assert error < 0.8
