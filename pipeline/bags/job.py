"""One bag file in, one out, with a filter for each image topic."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import zstandard

from desnow.model.errors import DesnowError, first_line
from desnow.pipeline.bags import bag_suffix
from desnow.pipeline.bags.messages import NoPictureError, Opened, is_image_type, open_message
from desnow.pipeline.bags.storage import COPIERS, Message
from desnow.pipeline.files import check_source, check_target, put_in_place, writing_failures_named
from desnow.pipeline.images.series import Filter
from desnow.pipeline.job import OnProgress, Outcome
from desnow.pipeline.labels import Labels
from desnow.pipeline.later import PACKET_WEIGHT, Later, in_turn
from desnow.pipeline.pictures import Picture
from desnow.pipeline.recording.workspace import workspace_for
from desnow.pipeline.snow import write_mask
from desnow.pipeline.threads import Stage, run_stages

GAP_S = 2  # after it, a topic's history is forgotten


class Item(NamedTuple):
    message: Message
    opened: Opened | None = None
    picture: Picture | None = None


def run_bag(
    source: Path,
    target: Path,
    new_filter: Callable[[str], Filter],
    labels: Labels,
    overwrite: bool,
    masks: Path | None,
    on_progress: OnProgress | None,
) -> Outcome:
    """`new_filter` takes a topic's name."""
    started, suffix = time.perf_counter(), str(bag_suffix(source))
    check_source(source)
    if bag_suffix(target) != suffix:
        raise DesnowError(f"a bag keeps its format: end {target} in {suffix}")
    check_target(target, source, overwrite)
    topics = Topics(new_filter, labels, masks)
    with ExitStack() as held:
        with writing_failures_named(target):
            workspace = held.enter_context(workspace_for(target))
        scratch = workspace.empty_folder()
        with _reading(source):
            plain, copied = _unpacked(source, scratch / "in") if suffix.endswith(".zstd") else source, scratch / "out"
        with ExitStack() as copying:
            with _reading(source):
                messages, count = copying.enter_context(COPIERS[suffix.removesuffix(".zstd")](plain, copied))

            def decode(_: object) -> Iterator[Item]:
                with _reading(source):
                    yield from map(topics.open, messages)

            stages: dict[str, Stage] = {"decode": decode, "filter": topics.filter, "encode": topics.write}
            stage_seconds = run_stages(stages, lambda done: on_progress(done, count) if on_progress else None)
        put_in_place(
            _packed(copied, scratch / "packed") if suffix.endswith(".zstd") else copied, target, overwrite, source
        )
    frames, seconds = sum(map(len, topics.amounts.values())), time.perf_counter() - started
    return Outcome(
        *topics.size,
        "software",
        suffix[1:],
        frames,
        seconds,
        stage_seconds,
        topics.notes(),
        topics=dict(topics.amounts),
    )


class Topics:
    """The three stages, and what they found on each topic."""

    def __init__(self, new_filter: Callable[[str], Filter], labels: Labels, masks: Path | None) -> None:
        self._filter_for, self._labels, self._masks = cache(new_filter), labels, masks
        self.amounts, self.size = defaultdict[str, list[float]](list), (0, 0)
        self._left = Counter[tuple[str, str]]()

    def open(self, message: Message) -> Item:
        if not is_image_type(message):
            return Item(message)
        try:
            opened = open_message(message, self._labels)
        except Exception as error:  # whatever one broken message makes a parser raise, the bag goes on
            self._left[message.topic, str(error) if isinstance(error, NoPictureError) else "they cannot be read"] += 1
            return Item(message)
        return Item(message, opened, opened.picture)

    def filter(self, items: Iterator[Item]) -> Iterator[Item]:
        last_ns: dict[str, int] = {}

        def begin(item: Item) -> Later[Item]:
            topic, time_ns = item.message.topic, item.message.time_ns
            if not item.picture:
                return Later.of(item)
            starts_scene = topic not in last_ns or abs(time_ns - last_ns[topic]) > GAP_S * 1e9
            last_ns[topic] = time_ns
            return self._filter_for(topic)(item.picture, starts_scene).then(
                lambda picture: item._replace(picture=picture)
            )

        return in_turn(items, begin, lambda item: 1 if item.picture else PACKET_WEIGHT + len(item.message.data) / 2**23)

    def write(self, items: Iterator[Item]) -> Iterator[int]:
        done = 0
        for message, opened, picture in items:
            with writing_failures_named(Path("the bag")):
                message.write(opened.with_picture(picture) if opened and picture else message.data)
            if picture:
                amounts, self.size = self.amounts[message.topic], picture.planes[0].shape[1::-1]
                if self._masks:
                    write_mask(
                        self._masks
                        / quote(message.topic.strip("/"), "").replace(".", "%2E")
                        / f"{len(amounts):06}.png",
                        picture,
                    )
                amounts.append(picture.snow.amount if picture.snow else 0)
            if message.topic:
                yield (done := done + 1)

    def notes(self) -> list[str]:
        done = [f"{topic}: {len(amounts)} images" for topic, amounts in self.amounts.items()]
        left = [f"{topic}: {count} messages left as they were, as {why}" for (topic, why), count in self._left.items()]
        return done + left or ["it has no image topic"]


@contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DesnowError(f"cannot copy {source}: {error.strerror}") from error
    except Exception as error:  # each format's parser has failures of its own
        raise DesnowError(
            f"{source} is not a bag, or is damaged: {first_line(error).rstrip('.')}; try rosbag reindex or mcap recover"
        ) from error


def _unpacked(source: Path, target: Path) -> Path:
    with source.open("rb") as packed, target.open("wb") as plain:
        zstandard.ZstdDecompressor().copy_stream(packed, plain)
    return target


def _packed(source: Path, target: Path) -> Path:
    with source.open("rb") as plain, target.open("wb") as packed:
        zstandard.ZstdCompressor().copy_stream(plain, packed, source.stat().st_size)
    return target
