#!/usr/bin/env python3
"""Print each metric's sum for each call path of a cal database, as CSV.

Usage: read_stream.py DATABASE

An example of reading the format in formats/stream.md, with the standard library and the zstd program. Unlike the
tools, it does not resume after damage, does not detect a run that comes twice, and checks few of the format's rules.
Where cal-aggregate has dropped the callers, a path is a single name.
"""

import csv
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

MARKER = bytes.fromhex("5c2a4d18 08000000") + b"calpart\n"
VERSION = 1
PART, END, SAMPLES, STRINGS, METRICS, STACKS, THREADS, FUNCTIONS, FRAMES, SYMBOLS = 2, 4, 6, 8, 12, 20, 24, 26, 28, 38
LAST_TYPE = 52
MAX_ROWS = 16384
DROPPED_MODULE = 1 << 10
WIDTHS = {METRICS: 1, STACKS: 2, THREADS: 5, FUNCTIONS: 2, FRAMES: 3, SYMBOLS: 2}  # The leading columns needed here.


class StreamError(Exception):
    """The input is cut, damaged or too new."""


class Cursor:
    """Reads bytes, varints and columns, front to back."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.offset = 0

    def more(self) -> bool:
        return self.offset < len(self.data)

    def take(self, size: int) -> bytes:
        self.offset += size
        if self.offset > len(self.data):
            raise StreamError("damaged: a record ends early")
        return self.data[self.offset - size : self.offset]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80 and value < 2**64:
                return value
        raise StreamError("damaged: a varint is too long")

    def column(self, count: int) -> list[int]:
        stored, order = divmod(self.varint(), 4)
        if stored > count or order > 2:
            raise StreamError("damaged: a column has a bad size or order")
        values = [self.varint() for _ in range(stored)] + [0] * (count - stored)
        if order:
            values = [(v >> 1) ^ -(v & 1) for v in values]
        for _ in range(order):
            values = list(accumulate(values))
        return [v % 2**64 for v in values]


class Part:
    """One part's tables, indexed by id, and its sums by metric id and stack id."""

    def __init__(self) -> None:
        self.strings = [b""]
        self.tables: dict[int, list[tuple[int, ...]]] = {kind: [(0,) * width] for kind, width in WIDTHS.items()}
        self.sums: Counter[tuple[int, int]] = Counter()

    def add(self, kind: int, payload: Cursor) -> None:
        count = payload.varint()
        if not 1 <= count <= MAX_ROWS:
            raise StreamError(f"damaged: a record has {count} rows")
        if kind == STRINGS:
            self.strings += [payload.take(size) for size in payload.column(count)]
        elif kind == SAMPLES:
            self.add_samples(count, payload)
        elif kind in WIDTHS:
            columns = [payload.column(count) if payload.more() else [0] * count for _ in range(WIDTHS[kind])]
            self.tables[kind] += zip(*columns)

    def add_samples(self, count: int, payload: Cursor) -> None:
        time_unit = payload.varint()
        metrics = [payload.varint() for _ in range(payload.varint())]
        _labels = [payload.varint() for _ in range(payload.varint())]
        dropped_keys = [self.tables[THREADS][thread][4] for thread in payload.column(count)]
        stacks = payload.column(count)
        _times = payload.column(count) if time_unit else []
        for metric in metrics:
            for dropped, stack, value in zip(dropped_keys, stacks, payload.column(count)):
                if stack and value:
                    # A stack that summing has emptied looks truncated but is not: count it under 0, as unknown.
                    self.sums[metric, 0 if dropped & DROPPED_MODULE else stack] += value

    def named_sums(self) -> Iterator[tuple[bytes, bytes, int]]:
        """Yield metric name, path and value. Symbols may follow the samples, so this needs the whole part."""
        holders = [b"[unknown]"]  # By frame: the function that holds the code. A caller is always an earlier row.
        for caller, function, _file in self.tables[FRAMES][1:]:
            name = self.strings[self.tables[FUNCTIONS][function][1]]
            holders.append(holders[caller] if caller else name.replace(b";", b","))
        best: dict[int, int] = {}  # By location: its first frame that has a file, or else its first.
        for location, frame in sorted(self.tables[SYMBOLS][1:], key=lambda row: not self.tables[FRAMES][row[1]][2]):
            best.setdefault(location, frame)
        paths = [b"[unknown]"]
        for caller, location in self.tables[STACKS][1:]:
            name = holders[best.get(location, 0)] if caller or location else b"[truncated]"
            paths.append(paths[caller] + b";" + name if caller else name)
        for (metric, stack), value in self.sums.items():
            yield self.strings[self.tables[METRICS][metric][0]], paths[stack], value


def records(stream: bytes) -> Iterator[tuple[int, Cursor]]:
    """Yield the type and payload of each record."""
    if not stream.startswith(MARKER):
        raise StreamError("not a cal stream")
    # zstd drops the markers, so a part without a frame would leave no trace in its output.
    if stream.endswith(MARKER) or MARKER * 2 in stream:
        raise StreamError("a part is cut")
    zstd = subprocess.run(["zstd", "-dc"], input=stream, capture_output=True, check=False)
    if zstd.returncode:
        raise StreamError("a frame is cut or damaged")
    content = Cursor(zstd.stdout)
    while content.more():
        yield content.varint(), Cursor(content.take(content.varint()))


def parts(stream: bytes) -> Iterator[Part]:
    """Yield each part once it has ended."""
    part: Part | None = None
    for kind, payload in records(stream):
        if kind == PART:
            if part is not None:
                raise StreamError("a part is cut")
            if payload.take(9) != b"calstream":
                raise StreamError("not a cal stream")
            if (version := payload.varint()) != VERSION:
                raise StreamError(f"the stream has version {version}; this reader knows only version {VERSION}")
            part = Part()
        elif part is None or kind == 0:
            raise StreamError("damaged: a record has type 0 or is outside a part")
        elif kind == END:
            yield part
            part = None
        elif kind % 2 == 0:
            if kind > LAST_TYPE:
                raise StreamError(f"this reader is too old for records of type {kind}")
            part.add(kind, payload)
    if part is not None:
        raise StreamError("a part is cut")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("Usage: read_stream.py DATABASE")
    sums: Counter[tuple[bytes, bytes]] = Counter()
    try:
        for part in parts(Path(sys.argv[1]).read_bytes()):
            for metric, path, value in part.named_sums():
                sums[metric, path] += value
    except (OSError, StreamError) as error:
        sys.exit(f"read_stream.py: {error}")
    except IndexError:
        sys.exit("read_stream.py: damaged: an id names no row")
    # Names may be any bytes, and Latin-1 passes each through unchanged.
    with open(sys.stdout.fileno(), "w", encoding="latin-1", newline="", closefd=False) as output:
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(["metric", "path", "value"])
        for (metric, path), value in sorted(sums.items()):
            writer.writerow([metric.decode("latin-1"), path.decode("latin-1"), value])


if __name__ == "__main__":
    main()
