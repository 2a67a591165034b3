"""A CSV log with one row for each step, as people and spreadsheets save it."""

from __future__ import annotations

import codecs
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tolman.core.errors import UsageError
from tolman.core.schema import TRUTH
from tolman.core.spaces import Array
from tolman.datasets.arrays import Stated
from tolman.datasets.dataset import Recorded
from tolman.datasets.names import (
    ACTION,
    DONE,
    EPISODE,
    TERMINATED,
    TRUNCATED,
    find_roles,
    lacking,
    plain_name,
    require,
    unused,
    usual_role,
)
from tolman.datasets.steps import from_steps

SEPARATORS = ",;\t| "
MAX_PREAMBLE = 100  # lines above the header
CHUNK = 8192  # rows turned into numbers at a time
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_ODD_SIGNS = str.maketrans({"\u2212": "-", "\u00a0": " "})


class _Table:
    """Turns chunks of rows into arrays by role."""

    def __init__(self, path: Path, header: list[str], roles: dict[str, list[str]]) -> None:
        self.chunks: dict[str, list[Array]] = {role: [] for role in roles}
        self.lines: list[Array] = []
        self._path, self._header = path, header
        self._places = {role: [header.index(x) for x in own] for role, own in roles.items()}
        self._widths: dict[int, int] = {}
        self._marks: dict[str, int] = {}  # each decimal mark, and a line that uses it
        self._labels: dict[str, int] = {}
        self._chunk: list[tuple[int, list[str]]] = []

    def refusal(self, line: int, problem: str) -> UsageError:
        """The episode is counted only now, so that a sound file never pays for it."""
        ends = [i for x in (TERMINATED, TRUNCATED, DONE) for i in self._places.get(x, ())]
        rows = [row for number, row in self._chunk if number < line]
        if EPISODE in self._places:
            cells = [row[self._places[EPISODE][0] :][:1] for n, row in self._chunk if n <= line]
            count = len({*self._labels, *(x.strip() for cell in cells for x in cell)})
        else:
            earlier = [
                np.concatenate(self.chunks[x])
                for x in (TERMINATED, TRUNCATED, DONE)
                if self.chunks.get(x)
            ]
            count = 1 + int(np.any(earlier, 0).sum())
            count += sum(
                any(TRUTH.get(row[i].strip().lower().removesuffix(".0")) for i in ends)
                for row in rows
            )
        return UsageError(f"{self._path}, episode {count}, row {line}: {problem}.")

    def add(self, chunk: list[tuple[int, list[str]]]) -> None:
        self._chunk, width = chunk, len(self._header)
        for line, row in chunk:
            if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
                hint = "; with decimal commas, separate by semicolons" * (len(row) > width)
                raise self.refusal(line, f"it has {len(row)} cells, and the header {width}{hint}")
        arrays = {
            role: np.concatenate([self._numbers(i) for i in places], 1)
            for role, places in self._places.items()
            if role != EPISODE
        }
        for place in self._places.get(EPISODE, ()):
            labels = (row[place].strip() for _, row in chunk)
            arrays[EPISODE] = np.array(
                [self._labels.setdefault(x, len(self._labels)) for x in labels]
            )
        for role, array in arrays.items():
            self.chunks[role].append(array)
        self.lines.append(np.array([line for line, _ in chunk]))

    def _numbers(self, place: int) -> Array:
        cells = [row[place] for _, row in self._chunk]
        text = "".join(cells)
        if "," not in self._marks and "_" not in text and self._widths.get(place, 1) == 1:
            with suppress(ValueError):
                numbers = np.array(cells, np.float64)[:, None]
                if "." in text:
                    self._marks.setdefault(
                        ".", next(n for n, row in self._chunk if "." in row[place])
                    )
                self._widths[place] = 1
                return numbers
        return np.array([self._cell(line, place, row[place]) for line, row in self._chunk])

    def _cell(self, line: int, place: int, cell: str) -> list[float]:
        """One number, a truth value, or a list in brackets."""
        name, text = self._header[place], cell.translate(_ODD_SIGNS).strip().lower()
        if re.fullmatch(r"\[.*]|\(.*, .*\)", text, re.DOTALL):  # in a spreadsheet, (1) is negative
            words = re.findall(r"[^\s,;\[\]()]+", text)
        else:
            words = [text.replace(",", ".")]
            for mark in (mark for mark in ".," if mark in text):
                self._marks.setdefault(mark, line)
            if len(self._marks) > 1:
                raise self.refusal(
                    line,
                    f"row {self._marks['.']} has a point in a number and row {self._marks[',']} a "
                    "comma. Use one decimal mark, and no thousands separator",
                )
        try:
            values = [float(_TRUTH.get(word, word).replace("_", " ")) for word in words]
        except ValueError:
            raise self.refusal(
                line, f"{name} is {f'{cell[:40]!r}, not a number' if text else 'empty'}"
            ) from None
        if len(values) != self._widths.setdefault(place, len(values)):
            raise self.refusal(line, f"{name} has {len(values)} values, not {self._widths[place]}")
        return values


def _split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(path: Path, lines: list[str], stated: Stated) -> tuple[int, str, list[str]]:
    """The first line that has all that is needed, or else the nearest to it; and its separator."""
    candidates = []
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            header = [x.strip().lstrip("#").strip() for x in next(_split([line], separator), [])]
            roles = find_roles(header, stated, parts=True)
            merit = (
                -len(lacking(roles)),
                separator != " ",
                sum(map(bool, header)) > 1,
                -number,
                len(header),
            )
            candidates.append((merit, (number, separator, header)))
    if not candidates:
        raise UsageError(f"{path} is empty.")
    return max(candidates)[1]


def read_table(path: Path, stated: Stated) -> Recorded:
    with path.open("rb") as probe:
        wide = probe.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with path.open(
        encoding="utf-16" if wide else "utf-8-sig", errors="replace", newline=""
    ) as file:
        try:
            top = list(itertools.islice(file, MAX_PREAMBLE))
            above, separator, header = _find_header(path, top, stated)
            while header and not header[-1]:
                header.pop()
            roles = find_roles(header, stated, parts=True)
            require(str(path), roles, header, parts=True)
            reader, table = (
                _split(itertools.chain(top[above + 1 :], file), separator),
                _Table(path, header, roles),
            )
            rows = (
                (above + 1 + reader.line_num, row)
                for row in reader
                if "".join(row).strip(" \t\x1a")
            )
            while chunk := list(itertools.islice(rows, CHUNK)):
                table.add(chunk)
        except csv.Error as error:
            raise UsageError(f"Cannot read {path}: {error}.") from None
    if not table.lines:
        raise UsageError(f"{path} has no rows under its header.")
    columns = {role: np.concatenate(table.chunks.pop(role)) for role in roles}
    if (np.abs(columns[ACTION]) < 2**31).all() and (columns[ACTION] % 1 == 0).all():
        columns[ACTION] = columns[ACTION].astype(np.int64)
    recorded = from_steps(str(path), columns, np.concatenate(table.lines))
    notes = unused(header, roles)
    named = {usual_role(key, parts=False) for key in stated}
    for role, own in roles.items():  # by how their names begin, which could mislead
        if len(own) > 1 and role not in named and not all(plain_name(x)[-1].isdigit() for x in own):
            notes += (f"the {role} is taken to be {', '.join(own)[:300]}",)
    return dataclasses.replace(recorded, notes=notes + recorded.notes)
