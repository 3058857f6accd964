"""Hide or spoil samples of an MNE object, so that a repair can be scored against the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..recordings.channels import picked
from ..recordings.layout import Recording
from ..recordings.samples import Samples, loaded
from ..signals.damage import KINDS, draw_damage
from ..signals.runs import Runs
from .faults import FAULTS, add_faults


def damage(
    inst: Recording,
    kind: str | Sequence[str] | Mapping[str, float] = "spans",
    *,
    share: float | None = None,
    random_state: int | None = 0,
) -> tuple[Recording, np.ndarray]:
    """Return a copy in which samples of the EEG, ECoG, sEEG and DBS channels are damaged.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. It is not changed.
    kind : str, list of str or dict of str to float
        One kind of damage, several, or several with a share for each. These become NaN:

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

        These are electrode faults, which stay finite and unmarked, for ``detect="all"`` to find:

        ``"noisy"``
            Noise and mains, 2 to 4 times the EEG, on 6% of the channels throughout.
        ``"floating"``
            Noise in place of the EEG, on 6% of the channels throughout.
        ``"loose"``
            As "noisy", from some time near the middle to the end.
        ``"bursts"``
            Noise of 3 to 8 times the EEG for 0.5 to 3 s; 3% of the samples.
        ``"pops"``
            Jumps of 8 to 30 times the EEG that die away within seconds; 1% of the samples.
    share : float or None
        A share between 0 and 1 in place of those above.
    random_state : int or None
        The seed.

    Returns
    -------
    damaged : Raw, Epochs or Evoked
        The loaded, damaged copy.
    missing : ndarray of bool
        True where a sample was hidden or spoiled; shaped like the data of all channels.
    """
    samples = Samples(loaded(inst, copy=True))
    damaged, layout = samples.inst, samples.layout
    rows = picked(inst.info, None)
    names = [kind] if isinstance(kind, str) else list(kind)
    shares = kind if isinstance(kind, Mapping) else dict.fromkeys(names, share)

    rng = np.random.default_rng(random_state)
    shape, sfreq, epoch = (len(rows), layout.n_times), layout.sfreq, layout.epoch
    if unknown := [name for name in names if name not in KINDS | FAULTS]:
        raise ValueError(
            f"The kind of damage must be one of {', '.join(KINDS | FAULTS)}; got {unknown[0]!r}."
        )
    losses = [name for name in names if name in KINDS]
    parts = [draw_damage(k, shape, sfreq, rng, share=shares[k], epoch=epoch) for k in losses]
    missing, spoiled = Runs.union(*parts).put(rows), Runs()
    for name in filter(FAULTS.__contains__, names):
        spoiled |= add_faults(samples, rows, name, shares[name], rng)
    for some, start, values, mask in samples.blocks(missing):
        samples.write(some, start, np.where(mask, np.nan, values))
    dead = layout.names(missing.channel[missing.length == layout.n_times])
    damaged.info["bads"] = list(dict.fromkeys([*inst.info["bads"], *dead]))
    return damaged, layout.mask(missing | spoiled)
