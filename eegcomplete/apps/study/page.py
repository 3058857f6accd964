"""The study page: one HTML file without scripts, which prints and archives as it is."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import jinja2

from ...recordings.wording import rounded
from . import methods
from .quality import FEWEST_TRIALS, TRIAL_SECONDS, Channel, Limits, Review, Tally
from .sidecars import entity

_SHADES = (1, 10, 50)  # percent of a channel's samples, up to which each paler shade goes
_MOST_CONDITIONS = 40  # of a task; one that names each word or picture has hundreds


def render(title: str, reviews: Sequence[Review], links: Mapping[str, Path], limits: Limits) -> str:
    """Return the page; ``links`` has each recording's own report, from the derivative's root."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=rounded, short=_short, shade=_shade, tip=_tip)
    done = [review for review in reviews if review.channels]
    causes, subjects, tasks = methods.found_by_cause(done), _by_subject(done), _by_condition(done)
    shown = [row for rows in tasks.values() for row in rows[: _MOST_CONDITIONS + 1]] + subjects
    return environment.get_template("page.html.jinja").render(
        title=title,
        reviews=reviews,
        statuses=Counter(review.result.status for review in reviews),
        whole=Tally.total([review.tally for review in done]),
        links={name: link.as_posix() for name, link in links.items()},
        limits={name: v for name, v in limits.items() if v is not None},
        limit_words=methods.LIMIT_WORDS,
        causes=causes,
        codes=_codes(causes),
        shades=_SHADES,
        maps=_maps(done),
        subjects=subjects,
        tasks=tasks,
        largest=max([1, *(tally.percent(tally.repaired + tally.left) for *_, tally in shown)]),
        most_conditions=_MOST_CONDITIONS,
        fewest_trials=FEWEST_TRIALS,
        trial_seconds=TRIAL_SECONDS,
        methods=methods.paragraph(reviews, limits),
    )


def _short(recording: str) -> str:
    return Path(recording).stem.removesuffix("_eeg").replace("_", " ")


def _shade(seconds: float, tally: Tally) -> int:
    """Return 0 for none of the samples, and 1 to 4 for more and more of them."""
    return 1 + bisect_left(_SHADES, tally.percent(seconds)) if seconds else 0


def _tip(channel: Channel) -> str:
    tally = channel.tally

    def share(seconds: float) -> str:
        return f"{rounded(tally.percent(seconds))}%"

    found = ", ".join(f"{cause} {share(seconds)}" for cause, seconds in channel.found.items())
    parts = [f"found {found}"] * bool(found)
    if channel.error is not None:
        amount = "rebuilt" if channel.rebuilt else f"repaired {share(tally.repaired)}"
        parts.append(f"{amount}, expected error {channel.error:.2f}")
    parts += [f"left {share(tally.left)}"] * bool(tally.left) + ["stays bad"] * channel.bad
    return "; ".join(parts + ["looks faulty where it was not marked"] * channel.suspect)


def _codes(causes: Iterable[str]) -> dict[str, str]:
    """Give each cause the first of its letters that is still free."""
    codes: dict[str, str] = {}
    for cause in causes:
        free = [c for c in cause.upper() if c.isalpha() and c not in codes.values()]
        codes[cause] = free[0] if free else str(len(codes))
    return codes


def _maps(reviews: Sequence[Review]) -> list[tuple[dict[str, None], list[Review]]]:
    """Group recordings that share most channels: each implant, or each cap, gets its own map."""
    maps: list[tuple[dict[str, None], list[Review]]] = []
    for review in reviews:
        own = dict.fromkeys(review.channels)
        for names, members in maps:
            if 2 * len(names.keys() & own) > len(names | own):
                names.update(own)
                members.append(review)
                break
        else:
            maps.append((own, [review]))
    return maps


def _by_subject(reviews: Sequence[Review]) -> list[tuple[str, int, Tally]]:
    tallies = defaultdict(list)
    for review in reviews:
        tallies[f"sub-{entity(Path(review.result.recording), 'sub-')}"].append(review.tally)
    return [(name, len(some), Tally.total(some)) for name, some in tallies.items()]


def _by_condition(reviews: Sequence[Review]) -> dict[str, list[tuple[str, int, Tally]]]:
    """Return each task's rows: its whole recordings, then its conditions, the commonest first."""
    by_task = defaultdict(list)
    for review in reviews:
        by_task[entity(Path(review.result.recording), "task-") or ""].append(review)
    tables = {}
    for task, members in by_task.items():
        trials, tallies = Counter[str](), defaultdict(list)
        for label, (count, tally) in (item for each in members for item in each.conditions.items()):
            trials[label] += count
            tallies[label].append(tally)
        whole = "", len(members), Tally.total([each.tally for each in members])
        rows = [
            (label, count, Tally.total(tallies[label])) for label, count in trials.most_common()
        ]
        tables[task] = [whole, *rows]
    return tables
