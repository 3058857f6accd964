"""The study page: one HTML file, whose script only sorts, filters and leads on."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...recordings.trials import FEWEST_TRIALS, TRIAL_SECONDS
from ...recordings.wording import rounded
from ...signals.causes import cause
from ...viz.pages import templates
from . import methods
from .quality import Channel, Limits, Review, Tally
from .sidecars import entity

_SHADES = (1, 10, 50)  # percent of a channel's samples, up to which each paler shade goes
_MOST_CONDITIONS = 40  # of a task; one that names each word or picture has hundreds


def render(
    title: str, reviews: Sequence[Review], links: Mapping[str, Path], limits: Limits, command: str
) -> str:
    """Return the page; ``links`` has each recording's own page, from the derivative's root."""
    environment = templates.environment(Path(__file__).parent)
    environment.filters.update(short=_short, shade=_shade, tip=_tip)
    addresses = {name: quote(link.as_posix()) for name, link in links.items()}
    done = [review for review in reviews if review.channels]
    causes, subjects, tasks = methods.found_by_cause(done), _by_subject(done), _by_condition(done)
    shown = [row for rows in tasks.values() for row in rows[: _MOST_CONDITIONS + 1]] + subjects
    return environment.get_template("page.html.jinja").render(
        title=title,
        reviews=reviews,
        statuses=Counter(review.result.status for review in reviews),
        whole=Tally.total([review.tally for review in done]),
        links=addresses,
        index=[_entry(review, addresses) for review in reviews],
        places={review.result.recording: place for place, review in enumerate(reviews)},
        has_trial_table=any(r.trials and len(r.trials.onset) and not r.is_preview for r in done),
        limits={name: v for name, v in limits.items() if v is not None},
        limit_words=methods.limit_words,
        command=command,
        electrodes=_by_electrode(done),
        trials=[sum(getattr(r.result, n) or 0 for r in done) for n in ("trials", "trials_lost")],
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


def _entry(review: Review, addresses: Mapping[str, str]) -> dict[str, Any]:
    """Return what the page's script filters a recording by, and where it leads."""
    result, damaged = review.result, {n: c for n, c in review.channels.items() if c}
    kinds = dict.fromkeys(cause(name).label for c in damaged.values() for name in c.found)
    has = {result.status: True, "flagged": result.flagged, "suspect": result.suspects}
    return {
        "name": result.recording,
        "link": addresses.get(result.recording),
        "text": " ".join([_short(result.recording), *damaged, *kinds]),
        "states": [state for state in has if has[state]],
    }


def _short(recording: str) -> str:
    return Path(recording).stem.removesuffix("_eeg").replace("_", " ")


def _shade(seconds: float, tally: Tally) -> int:
    """Return 0 for none of the samples, and 1 to 4 for more and more of them."""
    return 1 + bisect_left(_SHADES, tally.percent(seconds)) if seconds else 0


def _tip(channel: Channel) -> str:
    tally = channel.tally

    def share(seconds: float) -> str:
        return f"{rounded(tally.percent(seconds))}%"

    found = ", ".join(f"{cause(name).label} {share(part)}" for name, part in channel.found.items())
    parts = [f"found {found}"] if found else []
    if channel.error is not None:
        amount = "rebuilt" if channel.rebuilt else f"repaired {share(tally.repaired)}"
        parts.append(f"{amount}, expected error {channel.error:.2f}")
    if tally.left:
        parts.append(f"left {share(tally.left)}")
    if channel.bad:
        parts.append("stays bad")
    if channel.suspect:
        parts.append("looks faulty where it was not marked")
    return "; ".join(parts)


def _codes(causes: Iterable[str]) -> dict[str, str]:
    """Give each cause the first of its letters that is still free."""
    codes: dict[str, str] = {}
    for name in causes:
        free = [c for c in cause(name).label.upper() if c.isalpha() and c not in codes.values()]
        codes[name] = free[0] if free else str(len(codes))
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


def _by_electrode(reviews: Sequence[Review]) -> list[dict[str, Any]]:
    """Return each damaged electrode's totals over the study, the most damaged first."""
    everywhere = defaultdict(list)
    for review in reviews:
        seconds = review.tally.seconds / len(review.channels)
        for name, channel in review.channels.items():
            everywhere[name].append((review, channel, Tally(seconds, 0, 0)))
    rows = []
    for name, entries in everywhere.items():
        tally = Tally.total([channel.tally if channel else clean for _, channel, clean in entries])
        damaged = [(review, channel) for review, channel, _ in entries if channel]
        found = sum((Counter(channel.found) for _, channel in damaged), Counter[str]())
        lost = [review for review, _ in damaged if name in review.replaced]
        rows.append(
            {
                "name": name,
                "recordings": len(entries),
                "lost": len(lost),
                "subjects": len({entity(Path(r.result.recording), "sub-") for r in lost}),
                "suspect": sum(channel.suspect for _, channel in damaged),
                "tally": tally,
                "found": {kind: tally.percent(part) for kind, part in found.most_common()},
            }
        )
    rows = [row for row in rows if row["found"] or row["suspect"]]
    return sorted(rows, key=lambda row: -sum(row["found"].values()))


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
