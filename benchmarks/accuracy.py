"""Compare the error of a repair with that of the best classical method, on hidden real EEG.

    python benchmarks/accuracy.py [--damage spans dead] [--recording motor1] [--method tt]

EEGCOMPLETE_DATA names the data folder. Samples are hidden before any filter, in at most two
minutes of each continuous recording. The error is the RMS error of a hidden sample over its
channel's RMS, both from 1 to 40 Hz. The classical method is whichever did best on that very case:
the spherical spline, a linear, cubic or PCHIP curve in time, or the channel's mean. The regression
on the other channels, which is the strongest simple peer, has its own columns. The summary
gives geometric means over recordings. "dead+run" repairs with a model of another run. The P300
data have an average reference and a noisy Cz, which the spline spreads to its neighbours.
"""

import argparse

import numpy as np
from common import RECORDINGS, breaks, choices, damaged, flat, heading, placed, row

import eegcomplete
from eegcomplete.recordings import channels, classical

# The kind of damage, its share, and how often it is drawn: few channels die in one draw.
DAMAGE = {
    "scattered": ("scattered", 0.3, 1),
    "scattered70": ("scattered", 0.7, 1),
    "spans": ("spans", 0.1, 1),
    "spans30": ("spans", 0.3, 1),
    "dying": ("dying", 0.1, 2),
    "packets": ("packets", 0.05, 1),
    "dead": ("dead", 0.1, 3),
    "dead+run": ("dead", 0.1, 3),
}
SUBJECTS = {"motor1": 1, "motor2": 2}  # these have other runs


def classical_fills(inst, hidden, kind):
    """Yield each classical method that can fill some samples; the mean takes the rest."""
    data = flat(inst)
    mean = classical.channel_mean(data, hidden)
    fills = {"mean": mean}
    if kind != "packets":
        fills["regression"] = classical.regression(data, hidden, inst.info["sfreq"])
        fills["spline"] = classical.spline(data, hidden, channels.positions(inst.info))
    for curve in ("linear", "cubic", "pchip") if kind in ("scattered", "packets") else ("linear",):
        fills[curve] = classical.in_time(data, hidden, curve, breaks=breaks(inst))
    for name, filled in fills.items():
        if np.isfinite(filled[hidden]).any():
            yield name, np.where(np.isnan(filled), mean, filled)


def measure(args, damage, name):
    """Return our error, the best classical method with its error, and the regression's."""
    kind, share, draws = DAMAGE[damage]
    model = None
    if damage == "dead+run":
        other = eegcomplete.datasets.load("motor_imagery", subject=SUBJECTS[name], run=8)
        model = eegcomplete.fit(other)
    tallies = {}
    for draw in range(draws):
        inst, hidden, scorer = damaged(name, kind, share, (args.seed, draw))
        # Where most samples are lost at random, most channels are out at once now and then.
        options = {"max_error": None, "max_gap": 1.0}
        repaired, _ = eegcomplete.repair(inst, method=args.method, model=model, **options)
        for method, filled in (("ours", flat(repaired)), *classical_fills(inst, hidden, kind)):
            tallies.setdefault(method, []).append(scorer(filled))
    errors = {
        method: np.sqrt(sum(t.misfit.sum() for t in some) / sum(t.count.sum() for t in some))
        for method, some in tallies.items()
    }
    ours, regression = errors.pop("ours"), errors.pop("regression", np.nan)
    best = min(errors, key=errors.get)
    return ours, best, errors[best], regression


def applies(damage, name):
    if damage == "dead+run":
        return name in SUBJECTS
    return damage != "dead" or placed(name)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choices(parser, damage=DAMAGE, recording=RECORDINGS)
    parser.add_argument("--method", choices=["tucker", "tt"], default="tucker")
    args = parser.parse_args()
    peers = "Ratio", "Regression", "Ratio to it"
    heading("Each case", "Damage", "Recording", "Error", "Best classical", "Its error", *peers)
    cases = {}
    for damage in args.damage:
        for name in (name for name in args.recording if applies(damage, name)):
            ours, best, theirs, regression = measure(args, damage, name)
            figures = [ours, theirs, ours / theirs, regression, ours / regression]
            row(damage, name, *cells(figures[:1], 3), best, *cells(figures[1:], 3))
            cases.setdefault(damage, []).append(figures)
    heading("Summary", "Damage", "Recordings", "Error", "Best classical", *peers, "Worst ratio")
    for damage, figures in cases.items():
        numbers = *np.exp(np.log(figures).mean(0)), np.max(figures, 0)[2]
        row(damage, str(len(figures)), *cells(numbers, 2))


def cells(numbers, digits):
    return ["" if np.isnan(number) else f"{number:.{digits}f}" for number in numbers]


if __name__ == "__main__":
    main()
