"""Rerun the experiments of the TT-WOPT and Tucker-NCG papers, and print Markdown tables.

    python benchmarks/papers.py [synthetic] [images] [canine] [imagery] [--figure FILE]

All parts but `synthetic` read the folder that EEGCOMPLETE_DATA names. A dagger marks a fit that
used up its iterations. Exit status 1: a comparison with the TT paper was lost.
"""

import argparse
import sys
import warnings

import mne
import numpy as np
from matplotlib.figure import Figure

import eegcomplete
from eegcomplete import datasets, tensor

SEEDS = range(5)
# Shape, share missing, the paper's TT-rank, and its errors for TT-WOPT, CP-WOPT and FBCP.
TABLE_1 = [
    ((30,) * 3, 0.0, 20, (2.64e-8, 5.34e-7, 0.0581)),
    ((30,) * 3, 0.5, 20, (6.64e-5, 0.956, 0.0863)),
    ((30,) * 3, 0.95, 20, (1.06, 0.948, 0.696)),
    ((4,) * 7, 0.0, 20, (7.22e-3, 0.764, 0.542)),
    ((4,) * 7, 0.5, 20, (4.71e-3, 0.957, 0.211)),
    ((4,) * 7, 0.95, 8, (0.744, 0.916, 0.672)),
]
IMAGES = "astronaut", "chelsea", "coffee"
IMAGE_SHARES = 0.85, 0.9, 0.95, 0.98, 0.99
IMAGE_METHODS = {
    "TT-WOPT, folded": {"method": "tt", "fold": (0, 1)},
    "CP-WOPT": {"method": "cp"},
    "FBCP": {"method": "fbcp"},
    "TT-WOPT, folded, rank 16": {"method": "tt", "fold": (0, 1), "rank": 16, "max_iter": 100},
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def relative(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)


def scatter(shape, share, seed):
    """Hide entries at random, drawing again if a whole slice is lost."""
    rng = np.random.default_rng(seed)
    while True:
        lost = rng.random(shape) < share
        if not any(map(len, tensor.unobserved_slices(lost))):
            return lost


def lose_channels(shape, count, seed):
    """Hide `count` channels, other ones for each index of the last mode."""
    order = np.random.default_rng(seed).random((shape[0], 1, shape[2])).argsort(0)
    return np.broadcast_to(order < count, shape)


def synthetic(_):
    names = "TT, paper's rank", "TT, auto", "CP, rank 10", "CP, auto", "FBCP"
    header("Median RSE", "Tensor", "Missing", "Paper: TT", "CP", "FBCP", *names)
    won = True
    for shape, share, rank, theirs in TABLE_1:
        fits = [
            {"method": "tt", "rank": rank, "tol": 1e-10},
            {"method": "tt", "tol": 1e-10 if share < 0.9 else None},
            {"method": "cp", "rank": 10, "tol": 1e-10},
            {"method": "cp"},
            {"method": "fbcp"},
        ]
        errors = []
        for seed in SEEDS:
            true, lost = tensor.CP.random(shape, 10, 100 + seed).full(), scatter(shape, share, seed)
            models = (tensor.complete(true, lost, **options).model for options in fits)
            errors.append([relative(model.full(), true) for model in models])
        ours = np.median(errors, axis=0)
        won &= ours.min() <= min(theirs) and (share > 0.5 or ours[:2].max() <= theirs[0])
        cells = [f"{error:.3g}" for error in theirs] + [f"{error:.2g}" for error in ours]
        row(f"{shape[0]}^{len(shape)}", f"{share:.0%}", *cells)
    return won


def images(arguments):
    header("PSNR in dB", "Image", "Method", *(f"{share:.0%}" for share in IMAGE_SHARES))
    won, pictures = True, {}
    for name in IMAGES:
        true = datasets.load_image(name)
        masks = [scatter(true.shape, share, 0) for share in IMAGE_SHARES]
        scores = []
        for label, options in IMAGE_METHODS.items():
            fills = [tensor.complete(true, lost, **options).tensor.clip(0, 1) for lost in masks]
            scores.append([-10 * np.log10(np.mean((fill - true) ** 2)) for fill in fills])
            row(name, label, *(f"{score:.1f}" for score in scores[-1]))
            pictures[name, label] = dict(zip(IMAGE_SHARES, fills, strict=True))
        won &= bool((scores[0] > np.max(scores[1:3], axis=0))[2:].all())
    if arguments.figure:
        draw(pictures).savefig(arguments.figure, dpi=100)
    return won


def draw(pictures):
    columns = [(label, share) for share in (0.95, 0.99) for label in list(IMAGE_METHODS)[:3]]
    figure = Figure(figsize=(11, 5.1), layout="constrained")
    for name, axes in zip(IMAGES, figure.subplots(len(IMAGES), 1 + len(columns)), strict=True):
        panels = {"Original": datasets.load_image(name)}
        for label, share in columns:
            panels[f"{label}\n{share:.0%} missing"] = pictures[name, label][share]
        for ax, (title, picture) in zip(axes, panels.items(), strict=True):
            ax.imshow(picture)
            ax.set_axis_off()
            if name == IMAGES[0]:
                ax.set_title(title, fontsize=10)
    return figure


def compare(title, true, masks, methods):
    """Print each method's error over the whole tensor and over the hidden entries."""
    header(f"{title}: relative error, whole tensor / hidden entries", "Method", *masks)
    for label, method in methods.items():
        cells = []
        for lost in masks.values():
            fill, mark = method(np.where(lost, np.nan, true))
            cells.append(
                f"{relative(fill, true):.2f} / {relative(fill[lost], true[lost]):.2f}{mark}"
            )
        row(label, *cells)


def solver(**options):
    def solve(damaged):
        result = tensor.complete(damaged, **options)
        return result.tensor, "" if result.converged else " †"

    return solve


def interpolate(damaged):
    """Draw straight lines along time, or along the channels where a channel is lost throughout."""

    def line(fibre):
        seen = np.flatnonzero(np.isfinite(fibre))
        return np.interp(np.arange(len(fibre)), seen, fibre[seen])

    return np.apply_along_axis(line, int(not np.isnan(damaged).all(1).any()), damaged), ""


def canine(_):
    epochs = datasets.load("canine")

    def default(damaged):
        copy = mne.EpochsArray(damaged.transpose(2, 0, 1), epochs.info, epochs.events)
        repaired, _ = eegcomplete.repair(copy, max_error=None)
        return repaired.get_data().transpose(1, 2, 0), ""

    true = epochs.get_data().transpose(1, 2, 0)
    masks = {f"{share:.0%} of samples": scatter(true.shape, share, 0) for share in (0.3, 0.7)}
    masks |= {f"{count} of 16 channels": lose_channels(true.shape, count, 0) for count in (4, 8)}
    methods = {
        "`repair`": default,
        "Linear interpolation": interpolate,
        "Tucker-NCG, auto": solver(),
        "Tucker-NCG, paper's rank": solver(rank=(15, 213, 200), max_iter=60),
        "CP-WOPT, auto": solver(method="cp"),
        "SiLRTC": solver(method="silrtc", tol=1e-3, max_iter=200),
        "FaLRTC": solver(method="falrtc", tol=1e-3, max_iter=200),
    }
    compare(f"Dog 1, n-rank {tensor.n_rank(true.astype(np.float32))}", true, masks, methods)
    return True


def amplitudes(subject, run):
    """Return the mean wavelet amplitude for each hand, as channel x (61 frequencies x 72 times)."""
    raw = datasets.load("motor_imagery", subject=subject, run=run)
    events, codes = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
    epochs = mne.Epochs(raw, events, codes, tmin=-0.5, tmax=2.5, baseline=None, preload=True)
    for hand in codes:
        tfr = epochs[hand].compute_tfr("morlet", np.arange(15.0, 76), average=True, decim=4)
        yield np.sqrt(tfr.get_data(tmin=0)[..., :72]).reshape(64, -1)


def imagery(_):
    runs = [(subject, run) for subject in (1, 2, 3) for run in (4, 8, 12)]
    true = np.stack([hand for each in runs for hand in amplitudes(*each)], axis=-1)
    masks = {f"{count} of 64": lose_channels(true.shape, count, 0) for count in (1, 10, 20)}
    methods = {
        "Tucker-NCG, auto": solver(),
        "Tucker-NCG, paper's rank": solver(rank=(64, 71, true.shape[2]), max_iter=60),
        "CP-WOPT, auto": solver(method="cp"),
    }
    compare(f"Motor imagery, {true.shape}", true, masks, methods)
    return True


if __name__ == "__main__":
    parts = {part.__name__: part for part in (synthetic, images, canine, imagery)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--figure", help="where to save the completed images")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    mne.set_log_level("ERROR")
    # The papers' ranks exceed what the observed entries determine; the tables show the outcome.
    warnings.simplefilter("ignore", tensor.UndeterminedWarning)
    warnings.simplefilter("ignore", tensor.ConvergenceWarning)
    outcomes = [parts[name](arguments) for name in arguments.parts or parts]
    sys.exit(int(not all(outcomes)))
