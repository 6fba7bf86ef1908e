"""Runs one camera's image files through a filter: scene by scene where they are frames, and one by one where not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Literal, NamedTuple

from desnow.model.errors import DesnowError, NotAPhotographError, first_line
from desnow.pipeline.images.reading import read_image
from desnow.pipeline.images.sequences import Likeness
from desnow.pipeline.images.still import Still
from desnow.pipeline.labels import Labels
from desnow.pipeline.later import Later, in_turn
from desnow.pipeline.pictures import Picture
from desnow.pipeline.threads import run_stages

Frames = Literal["auto", "sequence", "stills"]
Role = Literal["sequence", "still", "label"]
Filter = Callable[[Picture, bool], Later[Picture]]
"""Takes a picture, and whether it starts a scene."""

SHORTEST_SEQUENCE = 3
PRIMING_FRAMES = 4


class Filters(NamedTuple):
    """Each is made only if it is needed, as that may load a model."""

    for_sequences: Callable[[], Filter]
    for_stills: Callable[[], Filter]
    primes: bool
    """A scene's first frames are played backwards before it, so that its very first has a history. Otherwise the
    filters are told of every image, wanted or not."""


@dataclass(frozen=True)
class Image:
    path: Path
    still: Still | None = None
    picture: Picture | None = None
    role: Role = "label"
    scene: int = 0
    starts_scene: bool = False
    is_first: bool = False
    """Of its sequence. The frames that prime it start the scene."""
    is_wanted: bool = True
    error: str = ""


def run_series(
    paths: dict[Path, str],
    wanted: set[Path],
    frames: Frames,
    labels: Labels,
    filters: Filters,
    on_image: Callable[[Image], None],
) -> None:
    """Each path comes with its name in the data set. Those that are not `wanted` only give context. `on_image`
    gets the others, in order, on this thread."""
    made: dict[Role, Filter] = {}

    def begin(image: Image) -> Later[Image]:
        if not image.picture or (not image.is_wanted and image.role != "sequence" and filters.primes):
            return Later.of(image)
        if image.role not in made:
            made[image.role] = filters.for_sequences() if image.role == "sequence" else filters.for_stills()
        return made[image.role](image.picture, image.starts_scene).then(lambda picture: replace(image, picture=picture))

    def filtered(images: Iterator[Image]) -> Iterator[Image]:
        return (image for image in in_turn(images, begin) if image.is_wanted)

    run_stages(
        {
            "decode": lambda _: _in_scenes(_read(paths, wanted, frames, labels), frames, filters.primes),
            "filter": filtered,
        },
        on_image,
    )


def _read(paths: dict[Path, str], wanted: set[Path], frames: Frames, labels: Labels) -> Iterator[Image]:
    scene, last = 0, None
    for path, name in paths.items():
        try:
            still = None if labels.by_name(name) else read_image(path)
        except (DesnowError, OSError) as error:
            is_numbers = isinstance(error, NotAPhotographError)  # a range image, or a map
            yield Image(path, scene=scene, is_wanted=path in wanted, error="" if is_numbers else first_line(error))
            continue
        if not still or (not still.compression and labels.by_pixels(name, still.picture, still.has_palette)):
            yield Image(path, scene=scene, is_wanted=path in wanted)
            continue
        likeness = Likeness(picture := still.picture)
        goes_on = frames == "sequence" or (frames == "auto" and last is not None and likeness.is_like(last))
        scene, last = scene + (not goes_on), likeness
        yield Image(path, still, picture, "still", scene, starts_scene=True, is_wanted=path in wanted)


def _in_scenes(images: Iterator[Image], frames: Frames, primes: bool) -> Iterator[Image]:
    for _, scene in groupby(images, lambda image: image.scene):
        first = list(islice(scene, PRIMING_FRAMES))
        pictures = [image for image in first if image.picture]
        if len(pictures) < (1 if frames == "sequence" else SHORTEST_SEQUENCE):
            yield from chain(first, scene)  # noqa: B031
            continue
        priming = [replace(image, is_wanted=False) for image in pictures[:0:-1] if primes]
        has_begun = False
        for image in chain(priming, first, scene):
            yield (
                replace(image, role="sequence", starts_scene=not has_begun, is_first=image is pictures[0])
                if image.picture
                else image
            )
            has_begun |= bool(image.picture)
