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
from desnow.pipeline.images.reading import image_size, read_image
from desnow.pipeline.images.still import Still
from desnow.pipeline.pictures import Picture
from desnow.pipeline.recording.source import FileSource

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
    """If not, its files are taken to be free of snow, so a folder that looks like half of some pairs is refused."""
    sides = _sides(folder)
    if any(clean for _, clean in sides):
        return True
    for snowy in (folder.resolve(), *(snowy for snowy, _ in sides)):
        if snowy.name.lower() in SNOWY_NAMES and (names := {path.stem for path in snowy.iterdir()}):
            for other in (path for path in snowy.parent.iterdir() if path.is_dir() and path != snowy):
                if names == {path.stem for path in other.glob("*")}:
                    raise DesnowError(f"{snowy} and {other} look like pairs: give them as --data and --clean")
    return False


def find_pairs(folder: Path, clean_folder: Path | None = None, *, for_training: bool = False) -> list[Pair]:
    """Pair `folder` with `clean_folder`, or else each snowy folder in it with the clean one beside that.

    A data set's root holds its test split too, which training leaves out if there is anything else.
    """
    if clean_folder:
        if folder.resolve() in clean_folder.resolve().parents or clean_folder.resolve() in folder.resolve().parents:
            raise DesnowError(f"of {folder} and {clean_folder}, one is inside the other")
        sides = {(folder, clean_folder): folder.resolve().name}
    else:
        found = _sides(folder)
        sides = {(snowy, clean or snowy.parent / "clean"): _set_name(folder, snowy, found) for snowy, clean in found}
    if for_training:
        sides = {both: name for both, name in sides.items() if "/test" not in f"/{name.lower()}"} or sides

    pairs: list[Pair] = []
    unused: dict[Path, set[Path]] = {}
    for (snowy, clean), set_name in sides.items():
        clean_files, files = _by_key(clean) if clean_folder or clean.is_dir() else {}, []
        for key, path in natsorted(_by_key(snowy).items()):
            if key not in clean_files or _is_video(clean_files[key]) != _is_video(path):
                raise DesnowError(f"{path} has no partner in {clean}")
            files.append((path, clean_files[key]))
        unused.setdefault(clean, set(clean_files.values())).difference_update(partner for _, partner in files)
        pairs += _grouped(set_name, snowy, files)
    for snowy, clean in sides:
        if unused[clean]:
            raise DesnowError(f"{min(unused[clean])} has no partner in {snowy}")
    if not pairs:
        raise DesnowError(f"{folder} has no pairs: it needs snow/NAME and clean/NAME, or give --clean")
    return pairs


def checked_size(snowy: Path, clean: Path) -> tuple[int, int]:
    """A pair of images' width and height. Some data sets' clean images are a little the larger."""
    size = image_size(snowy)
    if not all(0 <= 1 - side / whole <= MAX_CROPPED_SHARE for side, whole in zip(size, image_size(clean), strict=True)):
        raise DesnowError(f"{snowy} and {clean} differ in size")
    return size


def _grouped(set_name: str, side: Path, files: list[tuple[Path, Path]]) -> Iterator[Pair]:
    """Numbered images of one size, in a folder of their own, are the frames of a clip."""
    by_folder: dict[Path, list[tuple[Path, Path]]] = {}
    for both in files:
        by_folder.setdefault(both[0].parent, []).append(both)
    for folder, group in by_folder.items():
        numbered = all(not _is_video(path) and any(map(str.isdigit, path.stem)) for path, _ in group)
        if folder != side and len(group) > 1 and numbered and len({image_size(path) for path, _ in group}) == 1:
            yield Pair(set_name, f"{folder.relative_to(side).as_posix()}/", tuple(group))
        else:
            yield from (Pair(set_name, both[0].relative_to(side).with_suffix("").as_posix(), (both,)) for both in group)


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
    if named == root:
        return "." if (root / root.resolve().name).is_dir() else root.resolve().name
    return named.relative_to(root).as_posix()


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
    """As SnowFormer's authors load them: in RGB, with the clean one cropped about its centre."""
    checked_size(snowy_path, clean_path)
    snowy, clean = read_image(snowy_path), read_image(clean_path)
    height, width = snowy.pixels.shape[:2]

    def picture(still: Still) -> Picture:
        top, left = round((still.pixels.shape[0] - height) / 2), round((still.pixels.shape[1] - width) / 2)
        rgb = still.pixels[top : top + height, left : left + width, [0, 1, 2] if still.colours == 3 else [0, 0, 0]]
        return replace(still, pixels=rgb).picture

    return picture(snowy), picture(clean)
