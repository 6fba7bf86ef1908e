"""A file's tags and chapters."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from av.container import OutputContainer

from desnow.model.errors import DesnowError
from desnow.pipeline.clock import fraction
from desnow.pipeline.demuxing import open_file
from desnow.pipeline.recording.source import FileSource

# These describe the old file's structure or its writer, and the muxer writes its own.
STALE = {"major_brand", "minor_version", "compatible_brands", "encoder", "duration", "software"}
ITUNES_TAGS = {
    *("title", "artist", "album_artist", "composer", "album", "date", "comment", "genre", "copyright", "grouping"),
    *("lyrics", "description", "synopsis", "show", "episode_id", "network", "keywords", "track", "disc"),
    *("creation_time", "location", "location-eng", "timecode"),
}
FULLY_TAGGED_FORMATS = ("mp4", "mov", "matroska", "webm", "nut")
PIECE_MARK = ", from a piece of the input"


def is_piece(path: Path) -> bool:
    with suppress(DesnowError), open_file(path) as container:
        if container.format.name != "mpegts":
            return any(value.endswith(PIECE_MARK) for value in container.metadata.values())
        with path.open("rb") as file:  # PyAV does not show the table at its start that has the provider
            return PIECE_MARK.encode() in file.read(1024)
    return False


def copy_tags(
    source: FileSource, container: OutputContainer, mark: str, origin_s: Fraction, has_cover: bool
) -> list[str]:
    """`mark` says what was done to the pictures. Returns notes."""
    tags = {key: value for key, value in source.container.metadata.items() if key.lower() not in STALE}
    if "creation_time" in tags:  # FFmpeg 9 joins the header's and a tag's, and could not write that back
        tags["creation_time"] = tags["creation_time"].partition(";")[0]
    comments = [tags.pop(key) for key in list(tags) if key.lower() == "comment"]
    name, notes = container.format.name, []
    makers_tags = sorted(key for key in tags if key.lower() not in ITUNES_TAGS)
    lost = makers_tags if name in ("mp4", "mov") and has_cover else [] if name in FULLY_TAGGED_FORMATS else sorted(tags)
    if name in ("mp4", "mov") and makers_tags and not has_cover:  # this way of storing tags has no place for a cover
        container.container_options["movflags"] = "use_metadata_tags"
    if lost:
        notes.append(f"tags that this container may not keep: {', '.join(lost)}")
    container.metadata.update(tags, comment="; ".join([*comments, mark]))
    if name == "mpegts":
        container.metadata["service_provider"] = mark

    chapters = []
    for chapter in source.container.chapters():
        unit_s = fraction(chapter["time_base"] or 1)
        end = chapter["end"] if source.stop_s is None else min(chapter["end"], round(source.stop_s / unit_s))
        start, end = (max(ticks - round(origin_s / unit_s), 0) for ticks in (chapter["start"], end))
        if end > start or (not origin_s and source.stop_s is None):
            chapters.append(chapter.copy())
            chapters[-1].update({"start": start, "end": end})
    container.set_chapters(chapters)
    if chapters and name not in FULLY_TAGGED_FORMATS:
        notes.append("chapters were left out")
    return notes
