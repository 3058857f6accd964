"""What each subcommand does. Each returns its exit status."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal

import eegcomplete

from ..recordings import fault_table, repairing
from ..recordings.faults import Faults
from ..recordings.files import check_target
from ..recordings.finding import opened
from ..recordings.layout import Layout, Recording
from ..recordings.outcomes import Outcomes
from ..recordings.reviewing import rows_found, search_of, settings_of
from ..signals.causes import NAN
from .channels import Names, set_montage
from .drafts import draft_of, files_beside, sweep
from .formats.reading import loaded, reread
from .formats.table import output_format
from .formats.writing import write
from .marks import add_annotations

_AMENDING = ("bads", "not_eeg", "montage", "marks")  # the options that `_amend` applies
_DEMO_PICTURE = "eegcomplete-demo{}.png"
_MOST_FOR_INTERVALS = 2**25  # samples; the log holds a deviation for each repaired one
_ADVICE = (
    "To apply your decisions, save the table, and run the command again with --overwrite, "
    "--faults and the table."
)


def demo(picture: Path | None, overwrite: bool = False) -> int:
    """Run the demonstration."""
    from .demo import run_demo

    if picture is None:
        picture, number = Path(_DEMO_PICTURE.format("")), 1
        while picture.exists() and not overwrite:
            number += 1
            picture = Path(_DEMO_PICTURE.format(f"-{number}"))
    with draft_of(picture if picture.suffix else picture.with_suffix(".png"), overwrite) as draft:
        run_demo(draft)
    print(f"\nSaved {picture.with_name(draft.name)}")
    return 0


def repair(
    source: Path,
    target: Path,
    *,
    report: Path | Literal[True] | None = None,
    faults: Path | None = None,
    overwrite: bool = False,
    command: str = "",
    **options: Any,
) -> int:
    """Repair a file, and write the result, its log and its report together or not at all."""
    stem, reader = output_format(target)[1], dict(options.pop("reader", ()))
    _spare([source], target)
    log_path = check_target(target.with_name(f"{stem}_log.h5"), overwrite)
    default_page = target.with_name(f"{stem}_report.html")
    page = default_page if report is True else report
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's name must end in .html; got {page}.")
    if _is_report(default_page):
        check_target(default_page, overwrite)
    sweep(default_page)
    model = eegcomplete.read_model(options["model"]) if "model" in options else None
    rows = fault_table.read(faults) if faults else None
    if rows is not None:  # the table stands in for the search, so --detect may stay in the line
        options |= {"missing": Faults._from_rows(rows), "detect": NAN}

    with ExitStack() as stack:
        page_draft = stack.enter_context(draft_of(page, overwrite)) if page else None
        draft = stack.enter_context(draft_of(target, overwrite))
        inst, header = stack.enter_context(loaded(source, target, reader))
        _amend(inst, options)
        options["uncertainty"] = bool(page) and _affords_intervals(inst)
        search, settings = search_of(options), settings_of(options)
        samples = opened(inst, search)
        found, repaired = repairing.examine(inst, samples, search), samples.inst
        if page and rows is None:
            rows = rows_found(samples.layout, found)
        log = repairing.finish(samples, found, search, settings, model, "auto")
        absent = write(repaired, draft, header)
        log.save(draft.with_name(log_path.name))
        if page_draft:
            from ..viz.pages import review

            # Loaded where that is cheap: MNE resamples each window of a lazy EDF on its own.
            before = reread(source, options["uncertainty"], reader).inst
            with warnings.catch_warnings(action="ignore"):  # they were shown for `inst`
                _amend(before, options)
            heading = review.Heading(source.name, command, f"{stem}_faults.tsv", _ADVICE)
            outcomes = Outcomes.of(before, repaired, log)
            review.write(
                page_draft, before, repaired, log, rows or [], heading, outcomes, figures=True
            )
        for file in files_beside(draft):  # such as BrainVision's .eeg, or FIF's later parts
            _spare([source, *getattr(inst, "filenames", ())], target.with_name(file.name))
        if overwrite and _is_report(default_page):
            default_page.unlink()  # it shows the result that is being replaced
    print(log)
    if absent:
        message = f"{target.name} does not hold {'; '.join(absent)}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    print("Wrote", ", ".join(str(path) for path in (target, log_path, page) if path))
    return 0


def validate(source: Path, **options: Any) -> int:
    """Print how well hidden samples of a file are repaired."""
    reader = dict(options.pop("reader", ()))
    with loaded(source, Path(gettempdir(), source.name), reader) as (inst, _):
        _amend(inst, options)
        settings = {name: value for name, value in options.items() if name not in _AMENDING}
        print(eegcomplete.validate(inst, **settings))
    return 0


def bids(root: Path, out: Path, **options: Any) -> int:
    """Repair a study, and print a line for each recording as it finishes."""
    result = eegcomplete.repair_bids(root, out, callback=lambda r: print(r, flush=True), **options)
    for each in result.flagged:
        if each.unequal_channels:  # which shows only once all runs of its session are done
            print(f"{each.recording}: FLAGGED: {each.reasons}")
    print(result)
    return 1 if result.failed else 0


def _affords_intervals(inst: Recording) -> bool:
    """Tell whether a report is worth the uncertainty of each sample, which its figures show."""
    layout = Layout.of(inst)
    return layout.n_channels * layout.n_times <= _MOST_FOR_INTERVALS


def _is_report(page: Path) -> bool:
    """Tell a report of this command from a page of the user's that has its name."""
    return page.is_file() and b"<title>Repair of " in page.read_bytes()


def _spare(inputs: list[Path], output: Path) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is the input, which is never replaced. Choose another name.")


def _amend(inst: Recording, options: dict[str, Any]) -> None:
    """Apply the options that say what the file does not: marks, types and positions."""
    bads = Names(inst.ch_names).several(options.get("bads", ()))
    inst.info["bads"] = list(dict.fromkeys([*inst.info["bads"], *bads]))
    others = Names(inst.ch_names).several(options.get("not_eeg", ()))
    inst.set_channel_types(dict.fromkeys(others, "bio"), on_unit_change="ignore")
    if "montage" in options:
        set_montage(inst, options["montage"])
    if "marks" in options:
        add_annotations(inst, options["marks"])
