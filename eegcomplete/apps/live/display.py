"""The electrodes' states in a terminal; or, in a file or a pipe, a line for each change."""

from __future__ import annotations

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from typing import TextIO

from ...signals.online.quality import FINE, STATES, UNKNOWN, State

_COLOURS = defaultdict(lambda: "\x1b[31m", {FINE: "\x1b[32m", UNKNOWN: "\x1b[33m"})
_PLAIN, _ERASE = "\x1b[0m", "\x1b[J"
_INDENT = 10  # columns, for the longest state


class Display:
    """Keeps the states at the bottom of a terminal, below any notes."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._live, self._height = file, file.isatty(), 0
        self._shown: dict[str, str] = {}

    def note(self, text: str) -> None:
        """Write a line that stays."""
        self._write([printable(text)])
        self._height = 0

    def forget(self) -> None:
        """Count the states as out of date, so that the next ones are all written."""
        self._shown = {}

    def keep(self) -> None:
        """Leave the last states on the screen."""
        self._height = 0

    def show(self, heading: str, quality: Mapping[str, State]) -> None:
        """Draw the states anew."""
        if not self._live:
            changed = {
                name: state for name, state in quality.items() if self._shown.get(name) != state
            }
            for state, text in _groups(changed):
                self.note(f"{heading} | {state}: {text}")
            self._shown = dict(quality)
            return
        width, height = shutil.get_terminal_size()
        width, lines = max(width - 1, 2 * _INDENT), []
        for state, text in _groups(quality):
            first, *rest = textwrap.wrap(printable(text), width - _INDENT, break_on_hyphens=False)
            lines.append(f"{_COLOURS[state]}{state:{_INDENT}}{_PLAIN}{first}")
            lines += [" " * _INDENT + line for line in rest]
        lines = [printable(heading)[:width], *lines][: max(height - 1, 1)]
        self._write(lines)
        self._height = len(lines)

    def _write(self, lines: list[str]) -> None:
        back = f"\x1b[{self._height}F{_ERASE}" if self._height else ""
        print(back + "\n".join(lines), file=self._file, flush=True)


def printable(text: str) -> str:
    """Escape what a terminal would obey. Anyone on the network can name a stream or a channel."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _groups(quality: Mapping[str, State]) -> list[tuple[str, str]]:
    """Return each state with its electrodes and reason; those that need no care come last."""
    names = defaultdict(list)
    for name, state in quality.items():
        names[str(state), state.reason].append(name)
    order = sorted(names, key=lambda key: (key[0] == FINE, STATES.index(key[0])))
    return [
        (state, ", ".join(names[state, reason]) + (f" ({reason})" if reason else ""))
        for state, reason in order
    ]
