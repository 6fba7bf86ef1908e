"""Finds pairs with and without snow: images, folders of frames and videos, in the layouts that data sets come in."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from natsort import natsorted

from desnow.model.errors import DesnowError
from desnow.pipeline.clips import media_files
from desnow.pipeline.files import VIDEO_SUFFIXES
from desnow.pipeline.images.reading import read_image
from desnow.pipeline.pictures import Picture
from desnow.pipeline.source import FileSource

SNOWY_NAMES = ("snow", "snowy", "syn", "synthetic", "smallsnow", "mediumsnow", "largesnow", "input", "lq")
CLEAN_NAMES = ("clean", "gt", "target")
MAX_CROPPED_SHARE = 0.1


@dataclass(frozen=True)
class Pair:
    set_name: str
    name: str
    files: tuple[tuple[Path, Path], ...]
    """Snowy and clean: of one video, of one image, or of each frame in order."""

    @property
    def is_video(self) -> bool:
        return _is_video(self.files[0][0])

    def pictures(self) -> Iterator[tuple[Picture, Picture]]:
        for snowy, clean in self.files:
            yield from _video_frames(snowy, clean) if self.is_video else [_images(snowy, clean)]


def has_pairs(folder: Path) -> bool:
    return any(clean for _, clean in _sides(folder))


def find_pairs(folder: Path, clean_folder: Path | None = None) -> list[Pair]:
    """Pair `folder` with `clean_folder`, or else each snowy folder in it with the clean one beside that."""
    if clean_folder:
        if folder.resolve() in clean_folder.resolve().parents or clean_folder.resolve() in folder.resolve().parents:
            raise DesnowError(f"of {folder} and {clean_folder}, one is inside the other")
        sides = {(folder, clean_folder): folder.resolve().name}
    else:
        found = _sides(folder)
        sides = {(snowy, clean or snowy.parent / "clean"): _set_name(folder, snowy, found) for snowy, clean in found}
    pairs: list[Pair] = []
    unused: dict[Path, set[Path]] = {}
    for (snowy, clean), set_name in sides.items():
        clean_files = _by_key(clean) if clean_folder or clean.is_dir() else {}
        unused.setdefault(clean, set(clean_files.values()))
        groups: dict[Path, list[tuple[Path, Path]]] = {}
        for key, path in natsorted(_by_key(snowy).items()):
            if key not in clean_files or _is_video(clean_files[key]) != _is_video(path):
                raise DesnowError(f"{path} has no partner in {clean}")
            unused[clean].discard(clean_files[key])
            name = path.relative_to(snowy)
            is_frame = len(name.parts) > 1 and not _is_video(path)
            groups.setdefault(name.parent if is_frame else name.with_suffix(""), []).append((path, clean_files[key]))
        pairs += [Pair(set_name, name.as_posix(), tuple(files)) for name, files in groups.items()]
    for snowy, clean in sides:
        if unused[clean]:
            raise DesnowError(f"{min(unused[clean])} has no partner in {snowy}")
    if not pairs:
        raise DesnowError(f"{folder} has no pairs: it needs snow/NAME and clean/NAME, or give --clean")
    return pairs


def _sides(folder: Path) -> list[tuple[Path, Path | None]]:
    """Each snowy folder, with the clean one beside it. One that has files of its own is listed even without."""
    holders = {path.parent for path in media_files(folder)}
    folders = sorted({above for holder in holders for above in (holder, *holder.parents) if folder in above.parents})
    sides: list[tuple[Path, Path | None]] = []
    for snowy in (path for path in folders if path.name.lower() in SNOWY_NAMES):
        cleans = [path for path in folders if path.parent == snowy.parent and path.name.lower() in CLEAN_NAMES]
        if len(cleans) > 1:
            raise DesnowError(f"both {cleans[0]} and {cleans[1]} could hold the clean pictures: give --clean")
        if cleans or snowy in holders:
            sides.append((snowy, cleans[0] if cleans else None))
    taken = [side for both in sides for side in both if side]
    for lone in (path for path in sorted(holders) if path.name.lower() in CLEAN_NAMES and taken):
        if not any(lone.is_relative_to(side) for side in taken):
            raise DesnowError(f"{media_files(lone)[0]} has no partner in {lone.parent / 'snow'}")
    return sides


def _set_name(root: Path, snowy: Path, sides: list[tuple[Path, Path | None]]) -> str:
    named = snowy if sum(other.parent == snowy.parent for other, _ in sides) > 1 else snowy.parent
    return root.resolve().name if named == root else named.relative_to(root).as_posix()


def _by_key(folder: Path) -> dict[str, Path]:
    """Letter case, the form of accents and suffixes may differ within a pair."""
    files: dict[str, Path] = {}
    for path in media_files(folder):
        key = unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix()).casefold()
        if files.setdefault(key, path) != path:
            raise DesnowError(f"{files[key]} and {path} have the same name: rename one")
    return files


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _video_frames(snowy_path: Path, clean_path: Path) -> Iterator[tuple[Picture, Picture]]:
    with FileSource(snowy_path) as snowy_source, FileSource(clean_path) as clean_source:
        for snowy, clean in zip_longest(snowy_source.frames(), clean_source.frames()):
            if snowy is None or clean is None:
                raise DesnowError(f"{snowy_path} and {clean_path} differ in length")
            if snowy.picture.planes[0].shape[:2] != clean.picture.planes[0].shape[:2]:
                raise DesnowError(f"{snowy_path} and {clean_path} differ in size")
            yield snowy.picture, clean.picture


def _images(snowy_path: Path, clean_path: Path) -> tuple[Picture, Picture]:
    """Some data sets' clean images are a little the larger. SnowFormer's authors crop them about the centre."""
    snowy, clean = read_image(snowy_path), read_image(clean_path)
    (height, width), (clean_height, clean_width) = snowy.pixels.shape[:2], clean.pixels.shape[:2]
    if not all(0 <= share <= MAX_CROPPED_SHARE for share in (1 - height / clean_height, 1 - width / clean_width)):
        raise DesnowError(f"{snowy_path} and {clean_path} differ in size")
    top, left = round((clean_height - height) / 2), round((clean_width - width) / 2)
    return snowy.picture, replace(clean, pixels=clean.pixels[top : top + height, left : left + width]).picture
