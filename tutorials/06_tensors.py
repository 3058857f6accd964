"""
6. Tucker and tensor train on arrays
====================================

``eegcomplete.tensor`` completes any array of low rank. This tutorial introduces its tensors,
masks and ranks on made-up numbers, and then shows why EEG needs more than low rank.
"""

# %%
# A tensor of low rank
# --------------------
# A Tucker tensor is a small core, multiplied by one factor matrix along each mode. The core's shape
# is the *n-rank*. This one has 48,000 entries but fewer than 600 free values, and a little noise.

import os

import matplotlib.pyplot as plt
import mne
import numpy as np

import eegcomplete
from eegcomplete import datasets, tensor

rng = np.random.default_rng(0)
shape, rank = (30, 40, 40), (3, 4, 5)
factors = [rng.normal(size=size).cumsum(axis=0) for size in zip(shape, rank, strict=True)]
factors = [np.linalg.qr(factor).Q for factor in factors]
truth = np.einsum("abc,ia,jb,kc->ijk", rng.normal(size=rank), *factors)
noisy = truth + rng.normal(scale=0.05 * truth.std(), size=shape)

print("n-rank:", tensor.n_rank(noisy))

# %%
# Hide most of it, and complete it
# --------------------------------
# A mask is always called ``missing``, and True means lost. NaN means the same. Observed entries
# come back as they were given, and the rank is chosen on some of them that are held out.

missing = rng.random(shape) < 0.8


def error(estimate, truth, missing):
    """Return the relative error on the missing entries."""
    return np.linalg.norm((estimate - truth)[missing]) / np.linalg.norm(truth[missing])


tucker = tensor.complete(noisy, missing)
print(tucker)
print("Core", tucker.core.shape, "and factors", [factor.shape for factor in tucker.factors])
print(f"Error {error(tucker.tensor, truth, missing):.3f}")

# %%
# A tensor train is a chain of three-way cores, one for each mode. Its size grows in step with the
# number of modes, where a Tucker core grows exponentially, so it suits tensors of high order.

train = tensor.complete(noisy, missing, method="tt")
print(train)
print("Cores", [core.shape for core in train.cores])
print(f"Error {error(train.tensor, truth, missing):.3f}")

pictures = {
    "Truth": truth,
    "Observed": np.where(missing, np.nan, noisy),
    "Tucker": tucker.tensor,
    "Tensor train": train.tensor,
}
fig, panels = plt.subplots(1, 4, figsize=(8.5, 2.4), layout="constrained")
limit = np.abs(truth[0]).max()
for axes, (title, values) in zip(panels, pictures.items(), strict=True):
    axes.imshow(values[0], cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.set(title=title, xticks=[], yticks=[])
plt.show()

# %%
# Ranks
# -----
# Too low a rank cannot hold the tensor, and too high a rank fits the noise. The error on the
# observed entries falls either way, so it cannot choose the rank. One number stands for all modes.

ranks = [1, 2, 3, 4, 5, 7, 10, 14]
fits = [tensor.complete(noisy, missing, rank=rank, tol=1e-3) for rank in ranks]

fig, axes = plt.subplots(figsize=(8.5, 3), layout="constrained")
axes.semilogy(ranks, [error(fit.tensor, noisy, missing) for fit in fits], "o-", label="Missing")
axes.semilogy(ranks, [fit.loss[-1] for fit in fits], "o-", label="Observed")
axes.axhline(error(tucker.tensor, noisy, missing), color="0.6", label='Missing, with rank="auto"')
axes.set(xlabel="Rank of each mode", ylabel="Relative error on the entries")
axes.legend()
plt.show()

# %%
# What low rank cannot do
# -----------------------
# If a whole slice is missing, nothing constrains its row of the factor matrix. That is an error,
# rather than a slice of zeros.

hollow = noisy.copy()
hollow[7] = np.nan
try:
    tensor.complete(hollow)
except ValueError as refusal:
    print(refusal)

# %%
# EEG as a tensor
# ---------------
# :func:`~eegcomplete.to_tensor` cuts a recording into channel x time x segment, and
# :func:`~eegcomplete.from_tensor` is the way back.

FILE = None  # your own recording, such as "sub-01_raw.fif"

mne.set_log_level("WARNING")
if FILE:
    raw = mne.io.read_raw(FILE).pick("eeg", exclude="bads")
elif os.environ.get("EEGCOMPLETE_DATA"):
    print("Real EEG: PhysioNet motor imagery (Schalk et al. 2004), subject 1")
    raw = datasets.load("motor_imagery")
else:
    print("Simulated EEG")
    raw = datasets.simulate(30, sfreq=160)
raw.crop(tmax=20, include_tmax=False).load_data().filter(1, None)

damaged, lost = datasets.damage(raw, "scattered")
array, missing = eegcomplete.to_tensor(damaged, segment=1.0)
completion = tensor.complete(array, missing)
print(completion)

low_rank = eegcomplete.from_tensor(completion.tensor, damaged)
repaired, log = eegcomplete.repair(damaged, max_error=None)  # to score every fill
for name, result in {"Low rank alone": low_rank, "repair": repaired}.items():
    print(f"{name:16}{error(result.get_data(), raw.get_data(), lost):.3f}")

# %%
# Low rank does not know that neighbouring samples are alike, and one second of EEG shares no time
# course with the next. So ``repair`` used a prior that it learned from the recording, and
# ``log.rank`` only counts what stands above the noise.

print(log)

# %%
# Where the data are of low rank
# ------------------------------
# ``repair`` tests for that, and then fills by Tucker-NCG at the rank that it finds. Here the tensor
# from above becomes 40 epochs, each of which loses four samples in all channels.

data = 1e-5 * noisy.transpose(2, 0, 1) / noisy.std()
lost = np.zeros(data.shape, bool)
for epoch, start in zip(lost, rng.integers(0, 36, len(data)), strict=True):
    epoch[:, start : start + 4] = True
epochs = mne.EpochsArray(data, mne.create_info(30, 100.0, "eeg"))

repaired, log = eegcomplete.repair(epochs, missing=lost)
print(log)
print(f"Error {error(repaired.get_data(), data, lost):.3f}, where the noise is 0.05")

# %%
# :doc:`/method` says what runs when. For the other solvers, see :doc:`/tensors`.
