"""One methods paragraph for a whole study."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...recordings.wording import counted, rounded
from .quality import Limits, Review, Tally
from .sidecars import entity

LIMIT_WORDS = {
    "repaired_percent": "over {:g}% of the samples repaired",
    "unrepaired_percent": "over {:g}% of the samples left bad",
    "largest_error": "a channel with an expected error over {:g}",
    "imbalance_percent": "conditions whose repaired shares differ by over {:g} percentage points",
}


def found_by_cause(reviews: Sequence[Review]) -> dict[str, float]:
    """Return the percentage of all samples that each cause made missing, the largest first."""
    found: dict[str, float] = defaultdict(float)
    whole = Tally.total([review.tally for review in reviews])
    for channel in (c for review in reviews for c in review.channels.values() if c):
        for cause, seconds in channel.found.items():
            found[cause] += whole.percent(seconds)
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def paragraph(reviews: Sequence[Review], limits: Limits) -> str:
    """Say what was done to the recordings that were examined, with its figures."""
    done = [review for review in reviews if review.channels]
    if not done:
        return "No recording has been repaired."
    subjects = {entity(Path(review.result.recording), "sub-") for review in done}
    ways = Counter(_way(review.settings) for review in done)
    how = "; and ".join(
        f"{way} (for {counted(count, 'recording')})" if len(ways) > 1 else way
        for way, count in ways.items()
    )
    sentences = [
        f"Bad channels and dropouts in {counted(len(done), 'recording')} of "
        f"{counted(len(subjects), 'subject')} were treated with {how}."
    ]
    if causes := found_by_cause(done):
        whole = Tally.total([review.tally for review in done])
        shares = [review.tally.percent(review.tally.repaired) for review in done]
        sentences += [
            f"Of all samples, {rounded(sum(causes.values()))}% were missing or faulty "
            f"({', '.join(f'{cause} {rounded(share)}%' for cause, share in causes.items())}).",
            f"Estimates replaced {rounded(whole.percent(whole.repaired))}% of all samples (by "
            f"recording: {_spread(shares, '%')}), and {rounded(whole.percent(whole.left))}% could "
            "not be repaired and stayed marked as bad.",
            *_of_channels(done),
        ]
    else:
        sentences.append("No missing samples were found.")
    if stated := [LIMIT_WORDS[name].format(v) for name, v in limits.items() if v is not None]:
        flagged = sum(bool(review.result.flagged) for review in done)
        sentences.append(
            f"Recordings were flagged for inspection if they had {', or '.join(stated)}; this "
            f"applied to {flagged} of {len(done)}."
        )
    if others := len(reviews) - len(done):
        sentences.append(f"These figures leave out {counted(others, 'other recording')}.")
    return " ".join(sentences)


def _way(settings: dict[str, Any]) -> str:
    draws = f"random draws from the model (seed {settings['random_state']})"
    refused = f"gaps of over {settings['max_gap']:g} s in over three quarters of the channels"
    if settings["max_error"] is not None:
        refused += f" and fills with an expected error over {settings['max_error']:g}"
    detect = settings["detect"]
    sought = detect if isinstance(detect, str) else ", ".join(detect) or "none"
    return (
        f"eegcomplete {settings['version']} (detection: {sought}), "
        f'with the method "{settings["method"]}"{" and no prior" * (not settings["prior"])} '
        "(each recording's sidecar names the estimators that ran), filling in "
        f"{draws if settings['fill'] == 'draw' else 'expected values'} and refusing {refused}"
    )


def _of_channels(done: list[Review]) -> list[str]:
    channels = [[c for c in review.channels.values() if c] for review in done]
    sentences = []
    if errors := [c.error for some in channels for c in some if c.error is not None]:
        sentences.append(
            "The expected error of a repaired channel, relative to its RMS from 1 to 40 Hz, had a "
            f"median of {np.median(errors):.2f} and was at most {max(errors):.2f}."
        )
    if any(rebuilt := [sum(c.rebuilt for c in some) for some in channels]):
        learned = sum(bool(review.result.learned_from) for review in done)
        sentences.append(
            f"In all, {counted(sum(rebuilt), 'channel')} had to be rebuilt throughout from the "
            f"others (by recording: {_spread(rebuilt, '')})."
        )
        if learned:
            sentences.append(
                f"For {counted(learned, 'recording')}, dead channels were learned from other runs "
                "of the same session."
            )
        studied = [r for r in done if r.result.study_size or r.settings["model"] == "study"]
        if studied:
            sentences.append(
                f"For {counted(len(studied), 'recording')}, the covariances of other people in "
                "the same cap were used as well."
            )
    return sentences


def _spread(values: Sequence[float], unit: str) -> str:
    low, middle, high = (f"{rounded(value)}{unit}" for value in np.percentile(values, [0, 50, 100]))
    return f"median {middle}, range {low} to {high}"
