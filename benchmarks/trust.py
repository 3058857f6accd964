"""Check that the stated errors, intervals and draws are true of hidden real EEG.

    python benchmarks/trust.py [--part error draw] [--recording motor1] [--damage spans dead]

EEGCOMPLETE_DATA names the data folder. The parts and their targets:

error   Expected over true error by channel, from 1 to 40 Hz. The factor between them is at most
        1.25 for the median channel (1.5 if dead), and 2 for nine in ten. The 90% intervals cover
        85% to 95% of the hidden samples; a dead channel's offset, which nothing tells, is removed.
draw    The band power of fill="draw" over the hidden samples is within 10% of the truth, as the
        median over channels.
kept    The default max_error leaves under 2% of the spans bad in the recordings of 30 channels
        or more.

Rows named "all" pool the channels of the recordings. Exit status 1: one of them misses a target.
"""

import argparse
import sys
import warnings

import numpy as np
from common import choices, damaged, flat, heading, placed, recording, row

import eegcomplete
from eegcomplete.recordings.validation.scoring import BANDS

RECORDINGS = ("motor1", "motor2", "arithmetic", "attention", "attention-epochs", "p300", "canine")
DENSE = ("motor1", "motor2", "attention", "attention-epochs")
DRAWS = {"spans": 1, "dying": 2, "packets": 1, "dead": 2}  # few channels die in one draw


def cases(args, kind, names):
    """Yield each recording's name with its damaged copies."""
    for name in names:
        if kind != "dead" or placed(name):
            yield name, [damaged(name, kind, None, (args.seed, n)) for n in range(DRAWS[kind])]


def table(args, measure, describe):
    """Print a row for each recording and for each kind of damage; return the kinds that miss."""
    missed = []
    for kind in args.damage:
        pooled = []
        for name, copies in cases(args, kind, args.recording):
            pooled.append(np.hstack([measure(args, name, *copy) for copy in copies]))
            row(kind, name, *describe(kind, pooled[-1])[0])
        if pooled:
            cells, met = describe(kind, np.hstack(pooled))
            row(kind, "**all**" if met else "**all: missed**", *cells)
            missed += [] if met else [kind]
    return missed


def measure_error(args, name, inst, hidden, scorer):
    """Return, by channel, the true and the expected error, and the covered and hidden samples."""
    repaired, log = eegcomplete.repair(inst, method=args.method, max_error=None, uncertainty=True)
    filled, rows = flat(repaired), scorer.rows
    error = filled - flat(recording(name))
    error -= hidden.all(1, keepdims=True) * error.mean(1, keepdims=True)
    covered = hidden & (np.abs(error) <= 1.645 * flat(inst, log.std))
    expected = [log.expected_error[inst.ch_names[index]] for index in rows]
    return [scorer(filled).error[rows], expected, covered[rows].sum(1), hidden[rows].sum(1)]


def describe_error(kind, figures):
    true, expected, covered, hidden = figures
    ratio, coverage = expected / true, covered.sum() / hidden.sum()
    usual, worst = np.quantile(np.maximum(ratio, 1 / ratio), [0.5, 0.9])
    met = usual <= 1.5 if kind == "dead" else usual <= 1.25 and worst <= 2
    numbers = np.median(true), np.median(ratio), usual, worst
    cells = [str(len(true)), *(f"{number:.2f}" for number in numbers), f"{coverage:.1%}"]
    return cells, met and (kind == "dead" or 0.85 <= coverage <= 0.95)


def errors(args):
    columns = "Channels", "True error", "Expected / true", "Factor, median", "Factor, 9 in 10"
    heading("Expected error and intervals", "Damage", "Recording", *columns, "90% covers")
    return table(args, measure_error, describe_error)


def measure_draw(args, name, inst, hidden, scorer):
    """Return each band's bias in power, by channel."""
    options = {"max_error": None, "fill": "draw", "random_state": args.seed}
    repaired, _ = eegcomplete.repair(inst, method=args.method, **options)
    return scorer(flat(repaired)).bias[:, scorer.rows]


def describe_draw(kind, bias):
    usual = np.median(bias, axis=1)
    return [f"{band:+z.0%}" for band in usual], kind == "dead" or np.abs(usual).max() <= 0.1


def draws(args):
    heading('Bias in power of fill="draw"', "Damage", "Recording", *map(str.title, BANDS))
    return table(args, measure_draw, describe_draw)


def kept(args):
    heading("Spans that the default max_error leaves bad", "Recording", "Spans", "Left bad")
    missed = []
    for name, ((inst, _, _),) in cases(args, "spans", args.recording):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Not repaired")
            spans = eegcomplete.repair(inst, method=args.method)[1].spans()
        share = np.mean(spans["status"] != "repaired")
        row(name, str(len(spans)), f"{share:.1%}")
        missed += [name] if name in DENSE and share >= 0.02 else []
    return missed


PARTS = {"error": errors, "draw": draws, "kept": kept}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choices(parser, part=PARTS, recording=RECORDINGS, damage=DRAWS)
    parser.add_argument("--method", choices=["tucker", "tt"], default="tucker")
    args = parser.parse_args()
    missed = [f"{part} ({case})" for part in args.part for case in PARTS[part](args)]
    print(f"\nMissed: {', '.join(missed)}." if missed else "\nAll targets were met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
