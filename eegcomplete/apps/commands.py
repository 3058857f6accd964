"""What each subcommand does. Each returns its exit status."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal

import eegcomplete

from ..recordings.files import atomic, check_target
from ..recordings.layout import Recording
from . import formats
from .channels import Names, set_montage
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
    with atomic(picture if picture.suffix else picture.with_suffix(".png"), overwrite) as draft:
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
    stem = formats.stem(target)
    _spare([source], target)
    log_path = check_target(target.with_name(f"{stem}_log.h5"), overwrite)
    page = target.with_name(f"{stem}_report.html") if report is True else report
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's name must end in .html; got {page}.")
    if "model" in options:
        options["model"] = eegcomplete.read_model(options["model"])

    with ExitStack() as stack:
        page_draft = stack.enter_context(atomic(page, overwrite)) if page else None
        draft = stack.enter_context(atomic(target, overwrite))
        inst = stack.enter_context(formats.loaded(source, target.parent))
        _amend(inst, options)
        options["uncertainty"] = bool(page) and affords_intervals(inst)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # the summary holds the same notes
            repaired, log = eegcomplete.repair(inst, copy=False, **options)
        if page_draft:
            with warnings.catch_warnings(action="ignore"):  # they were shown the first time
                before = formats.read(source)
            write_report(page_draft, before, repaired, log, source.name)
        log.save(draft.with_name(log_path.name))
        formats.write(repaired, draft)
        for file in draft.parent.iterdir():  # such as BrainVision's .eeg, or FIF's later parts
            _spare([source, *getattr(inst, "filenames", ())], target.with_name(file.name))
    print(log)
    print("Wrote", ", ".join(str(path) for path in (target, log_path, page) if path))
    return 0


def validate(source: Path, **options: Any) -> int:
    """Print how well hidden samples of a file are repaired."""
    with formats.loaded(source, Path(gettempdir())) as inst:
        _amend(inst, options)
        print(eegcomplete.validate(inst, **options))
    return 0


def bids(root: Path, out: Path, **options: Any) -> int:
    """Repair a study, and print a line for each recording as it finishes."""
    result = eegcomplete.repair_bids(root, out, callback=lambda r: print(r, flush=True), **options)
    print(result)
    return 1 if result.failed else 0


def _spare(inputs: list[Path], output: Path) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is the input, which is never replaced. Choose another name.")


def _amend(inst: Recording, options: dict[str, Any]) -> None:
    """Apply the options that describe the recording, and take them out of ``options``."""
    bads = Names(inst.ch_names).several(options.pop("bads", ()))
    inst.info["bads"] = list(dict.fromkeys([*inst.info["bads"], *bads]))
    others = Names(inst.ch_names).several(options.pop("not_eeg", ()))
    inst.set_channel_types(dict.fromkeys(others, "bio"), on_unit_change="ignore")
    if "montage" in options:
        set_montage(inst, options.pop("montage"))
    if "marks" in options:
        add_annotations(inst, options.pop("marks"))
