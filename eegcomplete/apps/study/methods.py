"""What a study adds to the methods paragraph of its logs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...recordings import methods
from ...recordings.wording import counted
from .quality import Limits, Review, Tally
from .sidecars import entity

_LIMIT_WORDS = {
    "repaired_percent": "over {:g}% of the samples repaired",
    "unrepaired_percent": "over {:g}% of the samples left bad",
    "largest_error": "a channel with an expected error over {:g}",
    "imbalance_percent": "conditions whose repaired shares differ by over {:g} percentage points",
    "trials_lost_percent": "over {:g}% of the trials lost",
    "unequal_channels": "over {:g} channels replaced in only some runs of a session",
}


def limit_words(name: str, limit: float) -> str:
    """Say what a recording has if it is past a limit."""
    return _LIMIT_WORDS[name].format(limit).replace("over 0 channels", "a channel")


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
    written = [review for review in reviews if review.account and not review.is_preview]
    accounts = [review.account for review in written if review.account]
    if not accounts:
        return "No recording has been repaired."
    done, more = [review.result for review in written], []
    if trials := sum(result.trials or 0 for result in done):
        lost = sum(result.trials_lost or 0 for result in done)
        more.append(f"After the repair, {trials - lost} of {trials} trials overlapped no bad mark.")
    if stated := [limit_words(name, v) for name, v in limits.items() if v is not None]:
        more.append(
            f"Recordings were flagged for inspection if they had {', or '.join(stated)}; this "
            f"applied to {sum(bool(result.flagged) for result in done)} of {len(done)}."
        )
    if others := len(reviews) - len(done):
        more.append(f"These figures leave out {counted(others, 'other recording')}.")
    subjects = {entity(Path(result.recording), "sub-") for result in done}
    return methods.paragraph(accounts, len(subjects), more)
