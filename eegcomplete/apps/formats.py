"""Write a recording, read it back, and refuse a file that changed a value or lost a bad mark."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

import mne
from mne.io.constants import FIFF

from ..recordings.layout import Recording
from ..recordings.wording import listing
from . import readback
from .exports import export
from .marks import lost_marks
from .readers import FIF, any_name, loaded, reread
from .units import MICROVOLTS, Units, stated_units, units_to_write

_EXPORTS = (".vhdr", ".edf", ".set")


def stem(target: Path) -> str:
    """Return an output's name without its extension, which must be one that can be written."""
    for extension in (*FIF, *_EXPORTS):
        if target.name.endswith(extension):
            return target.name.removesuffix(extension)
    raise ValueError(f"The name {target.name} must end in {', '.join((*FIF, *_EXPORTS))}.")


def write(inst: Recording, path: Path, stated: Units | None = None) -> list[str]:
    """Write in the format of the extension, and return what that format does not hold.

    ``stated`` is what `stated_units` gave for the file that ``inst`` came from.
    """
    if path.name.endswith(FIF):
        return _write_fif(inst, path, stated or {})
    if not isinstance(inst, mne.io.BaseRaw):
        what = "these epochs" if isinstance(inst, mne.BaseEpochs) else "an evoked response"
        raise ValueError(f"A {path.suffix} file would not keep {what} whole. Write .fif.")
    try:
        errors = export(inst, path, stated)
        copy = reread(path)
    except ValueError as error:
        raise _refusal(path, f"cannot hold this recording ({error})") from error
    if lost := lost_marks(inst, copy):
        raise _refusal(path, f"would lose {lost}, so that bad data would pass as good")
    if not (changed := readback.changed_axes(inst, copy)):
        ours, found = units_to_write(inst.info, stated or {}), stated_units(path, copy.info)
        # EEGLAB states no units, and takes everything for microvolts.
        theirs = [found.get(name, MICROVOLTS) for name in copy.ch_names]
        pairs = zip(ours, theirs, strict=True)
        gains = [a.scale / b.scale if a.ascii == b.ascii else 1 for a, b in pairs]
        changed = readback.changed_units(inst.ch_names, ours, theirs)
        changed += readback.changed_samples(inst, copy, errors, gains)
    if changed := changed + readback.changed_annotations(inst, copy):
        raise _refusal(path, f"would change {'; '.join(changed)}")
    return readback.not_held(inst, copy)


def _refusal(path: Path, reason: str) -> ValueError:
    return ValueError(f"A {path.suffix} file {reason}. Nothing was written; write .fif instead.")


def _write_fif(inst: Recording, path: Path, stated: Units) -> list[str]:
    if foreign := [name for name in inst.ch_names if not name.isascii()]:
        raise ValueError(
            f"FIF takes only ASCII channel names, not {listing(foreign)}. Write .vhdr or .set."
        )
    with any_name():
        inst.save(path, **({} if isinstance(inst, mne.Evoked) else {"fmt": _exact_format(inst)}))
    # Unless it is loaded, each block of a compressed file is unpacked from the file's start.
    with loaded(path, path.parent) if path.suffix == ".gz" else nullcontext(reread(path)) as copy:
        changed = readback.changed_samples(inst, copy)
    if changed:
        raise ValueError(f"FIF would change {'; '.join(changed)}. Nothing was written.")
    ours, theirs = units_to_write(inst.info, stated), units_to_write(copy.info, {})
    absent = readback.changed_units(inst.ch_names, ours, theirs)
    if any(unit.scale != 1 and not unit.is_voltage for unit in ours):
        absent.append("a unit's prefix: microsiemens became siemens")
    # No format holds more, so these are said and not refused.
    if changed := readback.changed_annotations(inst, copy):
        absent.append(
            f"{'; '.join(changed)}, since it has 32-bit times and Latin-1 characters "
            "(html.unescape restores the others)"
        )
    if lost := [name for name in inst.info["bads"] if name not in copy.info["bads"]]:
        raise ValueError(f"FIF would lose the bad marks of {listing(lost)}. Rename these channels.")
    return absent + readback.not_held(inst, copy)


def _exact_format(inst: Recording) -> str:
    """Return the smallest FIF number format that gives the measured samples back unchanged."""
    channels = inst.info["chs"]
    single = isinstance(inst, mne.io.Raw) and inst.orig_format in ("short", "single")
    if single and all(channel["range"] == 1 for channel in channels):
        return "single"
    # FIF rounds calibrations to single precision. Once loaded, only MEG needs them.
    for channel in channels:
        if channel["kind"] not in (FIFF.FIFFV_MEG_CH, FIFF.FIFFV_REF_MEG_CH):
            channel.update(cal=1.0, range=1.0)
    return "double"
