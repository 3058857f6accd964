"""BrainVision: what its header states, and a writer that keeps it.

The writer works a block at a time. The libraries hold the whole recording in memory several times.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import mne
import numpy as np

from ...recordings.channels import ELECTRODES, locations
from ...recordings.layout import start_time
from ...recordings.tables import EMPTY
from .header import MICROVOLTS, Filters, Header, Options, Unit, Written

HEADER, DATA, MARKERS = ".vhdr", ".eeg", ".vmrk"
TEXT_FILES = (HEADER, MARKERS)
_BLOCK = 1 << 20  # values
_SEGMENT = "New Segment"
_WRITTEN_ANEW = ("common infos", "binary infos", "ascii infos", "channel infos")
_FILTER_COLUMNS = "Low Cutoff [Hz]   High Cutoff [Hz]   Notch [Hz]"


@dataclass(frozen=True, eq=False)
class Fields:
    """What a BrainVision source passes on to a BrainVision output.

    Attributes
    ----------
    references : dict
        Each channel's reference electrode, or "".
    sections : dict
        The text of the sections that are not written anew, such as "Comment" with the amplifier's
        filters and the impedances.
    positions : ndarray
        What MNE made of the section "Coordinates".
    markers : dict
        By type, description and position, what follows the length of each such marker: its
        channel, and a segment's date.
    """

    references: Mapping[str, str]
    sections: Mapping[str, str]
    positions: np.ndarray
    markers: Mapping[tuple[str, str, int], list[str]]


def read_header(path: Path, info: mne.Info, options: Options) -> Header:
    """Read the header and the markers of a file that gave ``info``."""
    sections = _read_sections(path)
    entries = _entries(sections, "channel infos")
    # Each is name, reference, resolution and unit, of which the last ones may be left out.
    rows = [f"{entries.get(f'ch{row + 1}', '')},,,".split(",") for row in range(info["nchan"])]
    labels = [row[0].replace(r"\1", ",") for row in rows]
    units = {}
    for channel, row in zip(info["chs"], rows, strict=True):
        text = row[3].replace("Â", "") or MICROVOLTS.text  # as MNE reads it, to choose the scale
        units[channel["ch_name"]] = Unit("" if text == EMPTY else text, channel["range"])
    filters = _read_filters(sections.get("Comment", ""), labels)
    markers = _read_markers(path.parent / _entries(sections, "common infos").get("markerfile", ""))
    kept = {name: text for name, text in sections.items() if name.lower() not in _WRITTEN_ANEW}
    return Header(
        units=units,
        filters=dict(zip(info.ch_names, filters, strict=False)),
        dates=tuple(
            date
            for (kind, _, position), tails in markers.items()
            if kind == _SEGMENT and position > 1
            for date in re.findall(r"\d{20}", " ".join(tails))
        ),
        fields=Fields(
            references={name: row[1] for name, row in zip(info.ch_names, rows, strict=True)},
            sections=kept if labels == info.ch_names else {},  # they name the channels
            positions=locations(info),
            markers=markers,
        ),
    )


def _read_sections(path: Path) -> dict[str, str]:
    """Return the text under each heading. "Comment" is free text, and runs to the file's end."""
    content = path.read_bytes()
    codepage = "utf-8" if b"codepage=utf-8" in content.lower() else "cp1252"  # the format has two
    lines = content.decode(codepage, "replace").replace("\r\n", "\n")
    entries, has_comment, comment = lines.partition("\n[Comment]")
    _, *parts = re.split(r"^\[(.+)\] *$", entries, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if has_comment:
        sections["Comment"] = comment
    return {name: text.strip("\n") for name, text in sections.items()}


def _entries(sections: Mapping[str, str], heading: str) -> dict[str, str]:
    """Return a section's lines of the form ``Key=value``. Writers differ in their capitals."""
    text = next((text for name, text in sections.items() if name.lower() == heading), "")
    pairs = re.findall(r"^(\w+) *=(.*)$", text, re.MULTILINE)
    return {key.lower(): value.strip() for key, value in pairs}


def _read_markers(path: Path) -> dict[tuple[str, str, int], list[str]]:
    markers = defaultdict(list)
    text = _read_sections(path).get("Marker Infos", "") if path.is_file() else ""
    entries = re.findall(r"^Mk\d+=([^,]*),([^,]*),(\d+),\d*,(-?\d+(?:,\d+)?)", text, re.MULTILINE)
    for kind, description, position, tail in entries:
        markers[kind, description, int(position)].append(tail)
    return dict(markers)


def _read_filters(comment: str, labels: Sequence[str]) -> list[Filters]:
    """Read the amplifier's table, or that of the software filters, which follows and counts."""
    lines = comment.split("\n")
    starts = [i for i, line in enumerate(lines) if re.match(r"#\s.*Low Cutoff", line)]
    if not starts:
        return []
    title, rows = lines[starts[-1]], lines[starts[-1] + 1 :]
    in_seconds = [*re.findall(r"Cutoff \[(s?)", title), "", ""]
    filters = []
    for label, row in zip(labels, rows, strict=False):
        skipped = 1  # the channel's number
        if "Name" in title:  # its name, its number in the amplifier, its resolution and unit
            skipped += len(label.split()) + 2 + ("Resolution / Unit" in title)
        low, high, notch, *_ = [*row.split()[skipped:], "", "", ""]
        highpass, lowpass = _hertz(low, in_seconds[0]), _hertz(high, in_seconds[1])
        filters.append(Filters(highpass, lowpass or math.inf, _hertz(notch, "")))
    return filters


def _hertz(text: str, in_seconds: str) -> float:
    """Return a cutoff that may be given as a time constant; 0 for "DC", "Off" or "NaN"."""
    value = float(text) if re.fullmatch(r"\d*\.?\d+(e[+-]?\d+)?", text) else 0.0
    return 1 / (2 * math.pi * value) if in_seconds and value else value


def write(raw: mne.io.BaseRaw, path: Path, header: Header, units: Sequence[Unit]) -> Written:
    """Write the header ``path``, with its data and marker files."""
    source = header.fields if isinstance(header.fields, Fields) else None
    # MNE reads a channel without a unit as misc, so an electrode must have one.
    electrode = np.isin(raw.get_channel_types(), ELECTRODES)
    units = [MICROVOLTS if e and not u.text else u for e, u in zip(electrode, units, strict=True)]
    scales = np.array([unit.scale for unit in units])
    steps = scales
    if source:  # with their source's resolution, the measured samples keep every bit
        steps = np.array([channel["cal"] * channel["range"] for channel in raw.info["chs"]])

    data, markers = path.with_suffix(DATA), path.with_suffix(MARKERS)
    with data.open("wb") as file:
        width = max(1, _BLOCK // len(units))
        for start in range(0, raw.n_times, width):
            block = raw.get_data(start=start, stop=min(start + width, raw.n_times))
            file.write((block / steps[:, None]).T.astype("<f4", order="C").data)

    common = ["Codepage=UTF-8", f"DataFile={data.name}"]
    entries = enumerate(_markers(raw, source.markers if source else {}), 1)
    _write_sections(
        markers,
        "Brain Vision Data Exchange Marker File, Version 1.0",
        {"Common Infos": common, "Marker Infos": [f"Mk{n}={entry}" for n, entry in entries]},
    )
    channels = [
        [_field(name), source.references[name] if source else "", f"{step:.15g}", _field(text)]
        for name, step, unit in zip(raw.ch_names, steps / scales, units, strict=True)
        for text in [unit.text or EMPTY]
    ]
    sections = {
        "Common Infos": [
            *common,
            f"MarkerFile={markers.name}",
            "DataFormat=BINARY",
            "DataOrientation=MULTIPLEXED",
            f"NumberOfChannels={len(channels)}",
            f"SamplingInterval={1e6 / raw.info['sfreq']}",
        ],
        "Binary Infos": ["BinaryFormat=IEEE_FLOAT_32"],
        "Channel Infos": [f"Ch{n}={','.join(cells)}" for n, cells in enumerate(channels, 1)],
    }
    if source:
        sections |= {name: [text] for name, text in source.sections.items()}
        if not np.array_equal(source.positions, locations(raw.info), equal_nan=True):
            sections.pop("Coordinates", None)  # the electrodes were placed anew
    if "Comment" not in sections:
        sections["Comment"] = _filter_table(raw.ch_names, channels, header.filters_of(raw.info))
    _write_sections(path, "Brain Vision Data Exchange Header File Version 1.0", sections)
    return Written(path)


def _markers(raw: mne.io.BaseRaw, known: Mapping[tuple[str, str, int], list[str]]) -> Iterator[str]:
    date, sfreq = start_time(raw), raw.info["sfreq"]
    yield f"{_SEGMENT},,1,1,0" + (f",{date.year:04}{date:%m%d%H%M%S%f}" if date else "")
    tails = {key: iter(texts) for key, texts in known.items()}
    for mark in raw.annotations:
        text = mark["description"]
        kind, text = map(_field, text.split("/", 1) if "/" in text else ("Comment", text))
        start = int(np.clip(round((mark["onset"] - raw.first_time) * sfreq), 0, raw.n_times - 1))
        length = min(round(np.nan_to_num(mark["duration"]) * sfreq), raw.n_times - start)
        # From MNE 1.14 on, the same marker on several channels is read as one annotation.
        own = islice(tails.get((kind, text, start + 1), ()), len(mark.get("ch_names", ())) or 1)
        for tail in [*own] or ["0"]:
            yield f"{kind},{text},{start + 1},{length},{tail}"


def _filter_table(
    names: Sequence[str], channels: Sequence[Sequence[str]], filters: Sequence[Filters]
) -> list[str]:
    """Return the table in which BrainVision Recorder states the filters, and readers seek them."""
    # Readers split a row at white space, and count the words of the name.
    if set(filters) == {Filters()} or any(name != " ".join(name.split()) for name in names):
        return []
    lines = [
        "Channels",
        "--------",
        f"#     Name      Phys. Chn.    Resolution / Unit   {_FILTER_COLUMNS}",
    ]
    for number, (name, cells, each) in enumerate(zip(names, channels, filters, strict=True), 1):
        cutoffs = (f"{hz:.10g}" if 0 < hz < math.inf else "NaN" for hz in each)
        resolution = f"{cells[2]} {''.join(cells[3].split())}"
        row = f"{number:<5} {name:<9} {number:<13} {resolution:<19} "
        lines.append(row + " ".join(f"{text:<17}" for text in cutoffs).rstrip())
    return lines


def _field(text: str) -> str:
    return " ".join(text.splitlines()).replace(",", r"\1")


def _write_sections(path: Path, title: str, sections: Mapping[str, Sequence[str]]) -> None:
    parts = ("\n".join([f"[{name}]", *lines]) for name, lines in sections.items())
    path.write_text("\n\n".join([title, *parts]) + "\n", encoding="utf-8")
