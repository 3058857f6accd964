"""What each subcommand does. Each returns its exit status."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal

import eegcomplete

from ..recordings.files import check_target
from ..recordings.layout import Recording
from .channels import Names, set_montage
from .drafts import draft_of, files_beside, sweep
from .formats.reading import loaded, reread
from .formats.table import output_format
from .formats.writing import write
from .marks import add_annotations
from .report import affords_intervals, write_report

_DEMO_PICTURE = "eegcomplete-demo{}.png"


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
    overwrite: bool = False,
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
    if "model" in options:
        options["model"] = eegcomplete.read_model(options["model"])

    with ExitStack() as stack:
        page_draft = stack.enter_context(draft_of(page, overwrite)) if page else None
        draft = stack.enter_context(draft_of(target, overwrite))
        inst, header = stack.enter_context(loaded(source, target, reader))
        _amend(inst, options)
        options["uncertainty"] = bool(page) and affords_intervals(inst)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # the summary holds the same notes
            repaired, log = eegcomplete.repair(inst, copy=False, **options)
        absent = write(repaired, draft, header)
        log.save(draft.with_name(log_path.name))
        if page_draft:
            # Loaded where that is cheap: MNE resamples each window of a lazy EDF on its own.
            before = reread(source, options["uncertainty"], reader).inst
            write_report(page_draft, before, repaired, log, source.name)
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
        print(eegcomplete.validate(inst, **options))
    return 0


def bids(root: Path, out: Path, **options: Any) -> int:
    """Repair a study, and print a line for each recording as it finishes."""
    result = eegcomplete.repair_bids(root, out, callback=lambda r: print(r, flush=True), **options)
    print(result)
    return 1 if result.failed else 0


def _is_report(page: Path) -> bool:
    """Tell a report of this command from a page of the user's that has its name."""
    return page.is_file() and b"<title>Repair of " in page.read_bytes()


def _spare(inputs: list[Path], output: Path) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is the input, which is never replaced. Choose another name.")


def _amend(inst: Recording, options: dict[str, Any]) -> None:
    """Apply the options that describe the recording, and leave those of the API in ``options``."""
    bads = Names(inst.ch_names).several(options.pop("bads", ()))
    inst.info["bads"] = list(dict.fromkeys([*inst.info["bads"], *bads]))
    others = Names(inst.ch_names).several(options.pop("not_eeg", ()))
    inst.set_channel_types(dict.fromkeys(others, "bio"), on_unit_change="ignore")
    if "montage" in options:
        set_montage(inst, options.pop("montage"))
    if "marks" in options:
        add_annotations(inst, options.pop("marks"))
