"""Finds and reads pairs of clips: `snow/NAME` beside `clean/NAME`."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from desnow.model.errors import DesnowError
from desnow.pipeline.clips import VIDEO_SUFFIXES, media_files
from desnow.pipeline.pictures import Picture
from desnow.pipeline.source import FileSource

SIDES = ("snow", "clean")


@dataclass(frozen=True)
class Pair:
    set_name: str
    snowy: Path
    clean: Path

    def pictures(self) -> Iterator[tuple[Picture, Picture]]:
        with FileSource(self.snowy) as snowy_source, FileSource(self.clean) as clean_source:
            for snowy, clean in zip_longest(snowy_source.frames(), clean_source.frames()):
                if snowy is None or clean is None:
                    raise DesnowError(f"{self.snowy} and {self.clean} differ in length")
                if snowy.picture.planes[0].shape[:2] != clean.picture.planes[0].shape[:2]:
                    raise DesnowError(f"{self.snowy} and {self.clean} differ in size")
                yield snowy.picture, clean.picture


def find_pairs(folder: Path) -> list[Pair]:
    """Any folder, at any depth, that holds `snow` and `clean` is a set. Letter case and suffixes may differ."""
    found: dict[tuple[Path, str], dict[str, Path]] = {}
    for path in media_files(folder, VIDEO_SUFFIXES):
        if (side := path.parent.name.lower()) in SIDES and path.parent != folder:
            sides = found.setdefault((path.parents[1], unicodedata.normalize("NFC", path.stem).casefold()), {})
            if sides.setdefault(side, path) != path:
                raise DesnowError(f"{sides[side]} and {path} have the same name: rename one")
    if not found:
        raise DesnowError(f"{folder} has no pairs: it needs videos as snow/NAME and clean/NAME")
    pairs = []
    for (parent, _), sides in found.items():
        if missing := set(SIDES) - sides.keys():
            raise DesnowError(f"{next(iter(sides.values()))} has no partner in {parent / missing.pop()}")
        set_name = folder.resolve().name if parent == folder else parent.relative_to(folder).as_posix()
        pairs.append(Pair(set_name, sides["snow"], sides["clean"]))
    return pairs
