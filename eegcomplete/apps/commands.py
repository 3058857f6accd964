"""What each subcommand does. Each returns its exit status."""

from __future__ import annotations

import errno
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal

import eegcomplete

from ..recordings.files import atomic, check_target
from ..recordings.layout import Recording
from . import formats, readers
from .channels import Names, set_montage
from .drafts import draft_of, sweep
from .marks import add_annotations
from .report import affords_intervals, write_report
from .units import stated_units

_DEMO_PICTURE = "eegcomplete-demo{}.png"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    stem, reader = formats.stem(target), dict(options.pop("reader", ()))
    _spare([source], target)
    log_path = check_target(target.with_name(f"{stem}_log.h5"), overwrite)
    usual_page = target.with_name(f"{stem}_report.html")
    page = usual_page if report is True else report
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's name must end in .html; got {page}.")
    if _is_report(usual_page):
        check_target(usual_page, overwrite)
    sweep(target.parent, usual_page.name)
    if "model" in options:
        options["model"] = eegcomplete.read_model(options["model"])

    with ExitStack() as stack:
        stack.enter_context(_disk_errors(target))
        page_draft = stack.enter_context(draft_of(page, overwrite)) if page else None
        draft = stack.enter_context(draft_of(target, overwrite))
        inst = stack.enter_context(readers.loaded(source, target.parent, reader, target.name))
        units = stated_units(source, inst.info)
        if "units" in reader:  # MNE has scaled what the file left blank
            units = {name: unit for name, unit in units.items() if unit.text}
        _amend(inst, options)
        options["uncertainty"] = bool(page) and affords_intervals(inst)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # the summary holds the same notes
            repaired, log = eegcomplete.repair(inst, copy=False, **options)
        absent = formats.write(repaired, draft, units)
        log.save(draft.with_name(log_path.name))
        if page_draft:
            # Loaded where that is cheap: MNE resamples each window of a lazy EDF on its own.
            before = readers.reread(source, options["uncertainty"], reader)
            write_report(page_draft, before, repaired, log, source.name)
        for file in draft.parent.iterdir():  # such as BrainVision's .eeg, or FIF's later parts
            _spare([source, *getattr(inst, "filenames", ())], target.with_name(file.name))
        if overwrite and _is_report(usual_page):
            usual_page.unlink()  # it shows the result that is being replaced
    print(log)
    if absent:
        message = f"{target.name} does not hold {'; '.join(absent)}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    print("Wrote", ", ".join(str(path) for path in (target, log_path, page) if path))
    return 0


def validate(source: Path, **options: Any) -> int:
    """Print how well hidden samples of a file are repaired."""
    with readers.loaded(source, Path(gettempdir()), dict(options.pop("reader", ()))) as inst:
        _amend(inst, options)
        print(eegcomplete.validate(inst, **options))
    return 0


def bids(root: Path, out: Path, **options: Any) -> int:
    """Repair a study, and print a line for each recording as it finishes."""
    result = eegcomplete.repair_bids(root, out, callback=lambda r: print(r, flush=True), **options)
    print(result)
    return 1 if result.failed else 0


@contextmanager
def _disk_errors(target: Path) -> Iterator[None]:
    """Say plainly that a disk is full, which each library puts in its own way."""
    try:
        yield
    except OSError as error:
        # NumPy's error has no number, only the counts of what it was to write and wrote.
        if error.errno not in _NO_ROOM and "requested and" not in str(error):
            raise
        raise OSError(
            f"There is no space left on the disk for {target}, or its quota is used up. "
            "Nothing was written. Free some space, or write to another disk."
        ) from error


def _is_report(page: Path) -> bool:
    """Tell a report of this command from a page of the user's that has its name."""
    return page.is_file() and b"<title>Repair of " in page.read_bytes()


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
