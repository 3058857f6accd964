"""Hide samples of an MNE object, so that a repair can be scored against the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

import mne
import numpy as np

from ..signals.damage import draw_damage
from ..signals.runs import Runs

Inst = TypeVar("Inst", mne.io.BaseRaw, mne.BaseEpochs, mne.Evoked)


def damage(
    inst: Inst,
    kind: str | Sequence[str] | Mapping[str, float] = "spans",
    *,
    share: float | None = None,
    random_state: int | None = 0,
) -> tuple[Inst, np.ndarray]:
    """Return a copy in which samples of the EEG, ECoG, sEEG and DBS channels are NaN.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. It is not changed.
    kind : str, list of str or dict of str to float
        One kind of damage, several, or several with a share for each:

        ``"scattered"``
            Single samples, 30% of them.
        ``"spans"``
            A channel for 0.5 to 3 s, or for a whole epoch; 10% of the samples.
        ``"dying"``
            10% of the channels, from some time near the middle to the end.
        ``"packets"``
            All channels for 8 to 40 ms; 5% of the samples.
        ``"dead"``
            10% of the channels throughout. They are added to ``info["bads"]``.
    share : float or None
        A share between 0 and 1 in place of those above.
    random_state : int or None
        The seed.

    Returns
    -------
    damaged : Raw, Epochs or Evoked
        The loaded, damaged copy.
    missing : ndarray of bool
        True where a sample was hidden; shaped like the data of all channels.
    """
    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs | mne.Evoked):
        raise TypeError(f"inst must be Raw, Epochs or Evoked; got {type(inst).__name__}.")
    damaged = inst.copy() if isinstance(inst, mne.Evoked) else inst.copy().load_data()
    picks = mne.pick_types(inst.info, eeg=True, ecog=True, seeg=True, dbs=True, exclude=())
    if not len(picks):
        raise ValueError("There is no EEG, ECoG, sEEG or DBS channel: see set_channel_types.")
    epoch = len(damaged.times) if isinstance(damaged, mne.BaseEpochs) else None
    n_times = len(damaged.times) * (len(damaged) if epoch else 1)
    names = [kind] if isinstance(kind, str) else list(kind)
    shares = kind if isinstance(kind, Mapping) else dict.fromkeys(names, share)

    rng = np.random.default_rng(random_state)
    shape, sfreq = (len(picks), n_times), inst.info["sfreq"]
    parts = [draw_damage(k, shape, sfreq, rng, share=shares[k], epoch=epoch) for k in names]
    missing = Runs.union(*parts).put(picks).to_mask(len(inst.ch_names), 0, n_times)
    dead = [name for name, row in zip(inst.ch_names, missing, strict=True) if row.all()]
    if epoch:
        missing = missing.reshape(len(missing), -1, epoch).swapaxes(0, 1)
    damaged.apply_function(
        lambda data: np.where(missing[..., picks, :], np.nan, data),
        picks=picks,
        channel_wise=False,
        verbose=False,
    )
    damaged.info["bads"] = list(dict.fromkeys([*inst.info["bads"], *dead]))
    return damaged, missing
