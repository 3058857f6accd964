"""Write a recording, read it back, and refuse a file that changed a value or lost a bad mark."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

import mne

from ...recordings.layout import Recording
from . import readback
from .header import MICROVOLTS, Header, Unit
from .reading import Opened, loaded, reread
from .table import FIF, Format, output_format


def write(
    inst: Recording,
    path: Path,
    header: Header | None = None,
    *,
    format: Format | None = None,
    units: Sequence[Unit] | None = None,
    read_with_sidecars: Callable[[], Recording] | None = None,
) -> list[str]:
    """Write a draft and check it. Return what the format does not hold, though no value changed.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording.
    path : Path
        The draft. After a refusal, its folder is to be removed.
    header : Header
        That of the file which ``inst`` came from.
    format, units
        By default the format of the ending, and the header's units with voltages in µV.
    read_with_sidecars : callable
        Reads the draft back with tables beside it, which hold its marks, types and positions.
    """
    format, header = format or output_format(path)[0], header or Header()
    units = units or header.units_to_write(inst.info)
    assert format.write is not None

    def refusal(reason: str) -> ValueError:
        has_choice = not format.native and read_with_sidecars is None
        remedy = f"; write {FIF.endings[0]} instead" if has_choice else ""
        return ValueError(f"A {format.endings[0]} file {reason}. Nothing was written{remedy}.")

    if not format.native and not isinstance(inst, mne.io.BaseRaw):
        what = "these epochs" if isinstance(inst, mne.BaseEpochs) else "an evoked response"
        raise refusal(f"would not keep {what} whole")
    with ExitStack() as stack:
        try:
            written = format.write(inst, path, header, units)
            copy, stated = stack.enter_context(_read_back(written.path))
        except ValueError as error:
            raise refusal(f"cannot hold this recording ({error})") from error
        if changed := readback.changed_axes(inst, copy):
            raise refusal(f"would change {'; '.join(changed)}")
        if lost := readback.lost_marks(inst, read_with_sidecars() if read_with_sidecars else copy):
            raise refusal(f"would lose {lost}, so that bad data would pass as good")

        if format.native:  # it keeps MNE's values, in MNE's units
            theirs, gains = stated.units_to_write(copy.info), [1.0] * len(units)
        else:  # EEGLAB states no units, and takes everything for microvolts
            theirs = [stated.units.get(name, MICROVOLTS) for name in copy.ch_names]
            gains = readback.gains(units, theirs)
        changed = readback.changed_samples(inst, copy, written.errors, gains)
        other_units = readback.changed_units(inst.ch_names, units, theirs)
        other_text = readback.changed_annotations(inst, copy)
        absent = readback.not_held(inst, header, copy, stated)
        if not read_with_sidecars:
            absent += readback.not_held_without_sidecars(inst, header, copy, stated)

    if format.native:  # no format holds more, so these are said and not refused
        absent = other_units + _limits_of_fif(units, other_text) + absent
    else:
        changed = other_units + changed + other_text
    if changed:
        raise refusal(f"would change {'; '.join(changed)}")
    return absent


def _read_back(path: Path) -> AbstractContextManager[Opened]:
    # Unless it is loaded, each block of a compressed file is unpacked from the file's start.
    return loaded(path, beside=path) if path.suffix == ".gz" else nullcontext(reread(path))


def _limits_of_fif(units: Sequence[Unit], other_text: list[str]) -> list[str]:
    limits = []
    if any(unit.scale != 1 and not unit.is_voltage for unit in units):
        limits.append("a unit's prefix: microsiemens became siemens")
    if other_text:
        limits.append(
            f"{'; '.join(other_text)}, since it has 32-bit times and Latin-1 characters "
            "(html.unescape restores the others)"
        )
    return limits
