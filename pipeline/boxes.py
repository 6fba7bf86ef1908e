"""Looks into an MP4 or QuickTime file for what FFmpeg passes over: cameras' private boxes, such as a GPS log."""

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

MAX_BOXES = 1_000_000
PEEK_BYTES = 4096
# By parent: boxes that are the file's own structure, or whose contents FFmpeg reads as tags or chapters.
UNDERSTOOD = {
    b"": {b"ftyp", b"styp", b"mdat", b"moov", b"moof", b"mfra", b"sidx", b"ssix", b"prft", b"pdin", b"wide"},
    b"moov": {b"mvhd", b"trak", b"mvex", b"iods", b"udta", b"meta"},
    b"udta": {
        b"meta",
        b"loci",
        b"chpl",
        b"name",
        b"titl",
        b"auth",
        b"perf",
        b"gnre",
        b"dscp",
        b"albm",
        b"cprt",
        b"yrrc",
    },
}


class Box(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int


def lacks_index(path: Path) -> bool:
    with path.open("rb") as file:
        boxes = list(_boxes(file, 0, path.stat().st_size))
    return any(box.kind == b"mdat" for box in boxes) and not any(box.kind == b"moov" for box in boxes)


def private_boxes(file: BinaryIO, start: int, end: int, parent: bytes = b"") -> Iterator[Box]:
    for box in _boxes(file, start, end):
        if box.kind in UNDERSTOOD[parent] and box.kind in UNDERSTOOD:
            yield from private_boxes(file, box.body, box.end, box.kind)
        elif box.kind not in UNDERSTOOD[parent] and not box.kind.startswith(b"\xa9") and _has_content(file, box):
            yield box
            if box.kind == b"gps ":
                yield from _novatek_fixes(file, box, end=file.seek(0, 2))


def _boxes(file: BinaryIO, start: int, end: int) -> Iterator[Box]:
    """A box that runs past the end is given only if it holds the frames, as a cut-off recording's does."""
    for _ in range(MAX_BOXES):
        file.seek(start)
        if len(header := file.read(min(16, end - start))) < 8:
            return
        size, kind = struct.unpack_from(">I4s", header)
        body = start + (16 if size == 1 else 8)
        size = int.from_bytes(header[8:]) if size == 1 else size or end - start
        is_garbage = not all(32 <= byte < 127 or byte == 0xA9 for byte in kind)
        if is_garbage or start + size < body or (start + size > end and kind != b"mdat"):
            return
        yield Box(kind, start, body, start := min(start + size, end))


def _has_content(file: BinaryIO, box: Box) -> bool:
    """Dashcams hide their logs in boxes named as padding. True padding is one byte over and over, or an old index."""
    file.seek(box.body)
    content = file.read(min(PEEK_BYTES, box.end - box.body))
    return (len(set(content)) > 2 and content[4:8] != b"trex") if box.kind in (b"free", b"skip") else any(content)


def _novatek_fixes(file: BinaryIO, table: Box, end: int) -> Iterator[Box]:
    """Most dashcams put a box among the frames each second, and a table of their places in the index."""
    file.seek(table.body + 8)
    entries = file.read(min(max(table.end - table.body - 8, 0), 8 * MAX_BOXES))
    places = dict(struct.iter_unpack(">II", entries[: len(entries) // 8 * 8]))
    reached = 0
    for start in sorted(places):
        for box in islice(_boxes(file, start, min(start + places[start], end)), 1) if reached <= start < end else ():
            if box.kind == b"free":
                reached = box.end
                yield box
