"""Copies a bag file, message by message, so that some can be changed on the way.

rosbags' ROS 2 writer would raise the bag's version past what Humble plays, drop MCAP's publish times and attachments,
and needs a definition of each type. So those two formats are copied at their own level.
"""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mcap import records, writer
from mcap.reader import make_reader
from mcap.stream_reader import StreamReader
from rosbags import rosbag1
from rosbags.interfaces import ConnectionExtRosbag1


@dataclass(frozen=True)
class Message:
    topic: str
    type_name: str
    encoding: str
    """`cdr` or `ros1`, if it is one that can be read."""
    time_ns: int
    data: bytes
    write: Callable[[bytes], object]
    """Puts it in the copy, with these bytes. Call it for every message, in order."""


class Copy(NamedTuple):
    messages: Iterator[Message]
    count: int | None  # type: ignore[assignment]


@contextmanager
def copy_ros1(source: Path, target: Path) -> Iterator[Copy]:
    with rosbag1.Reader(source) as reader:
        output = rosbag1.Writer(target)
        with source.open("rb") as file:
            start = file.read(8192)
        for kind in rosbag1.Writer.CompressionFormat:
            if b"compression=" + kind.name.lower().encode() in start:
                output.set_compression(kind)
        with output:
            added, by_id = dict[object, Any](), {}
            for each in reader.connections:
                assert isinstance(each.ext, ConnectionExtRosbag1)
                if (key := (each.topic, each.msgtype, each.digest, each.ext)) not in added:
                    added[key] = output.add_connection(
                        each.topic,
                        each.msgtype,
                        msgdef=each.msgdef.data,
                        md5sum=each.digest,
                        callerid=each.ext.callerid,
                        latching=each.ext.latching,
                    )
                by_id[each.id] = added[key]
            messages = (
                Message(each.topic, each.msgtype, "ros1", time_ns, data, partial(output.write, by_id[each.id], time_ns))
                for each, time_ns, data in reader.messages()
            )
            yield Copy(messages, reader.message_count)


@contextmanager
def copy_sqlite(source: Path, target: Path) -> Iterator[Copy]:
    """The database is copied whole before it is opened, as even a reader may write beside it."""
    for ending in ("", "-wal"):
        if Path(f"{source}{ending}").exists():
            shutil.copyfile(f"{source}{ending}", f"{target}{ending}")
    with closing(sqlite3.connect(target, check_same_thread=False, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        rows = database.execute(
            "SELECT messages.id, name, type, serialization_format, timestamp FROM messages JOIN topics"
            " ON topic_id = topics.id WHERE type LIKE '%Image' ORDER BY timestamp, messages.id"
        ).fetchall()

        def message(row: int, topic: str, type_name: str, encoding: str, time_ns: int) -> Message:
            (old,) = database.execute("SELECT data FROM messages WHERE id = ?", (row,)).fetchone()

            def write(data: bytes) -> None:
                if data is not old:
                    database.execute("UPDATE messages SET data = ? WHERE id = ?", (data, row))

            return Message(topic, type_name, encoding, time_ns, old, write)

        yield Copy((message(*row) for row in rows), len(rows))


@contextmanager
def copy_mcap(source: Path, target: Path) -> Iterator[Copy]:
    with source.open("rb") as file, target.open("wb") as copy:
        reader = make_reader(file)
        header, summary = reader.get_header(), reader.get_summary()
        compression = summary.chunk_indexes[0].compression if summary and summary.chunk_indexes else ""
        output = writer.Writer(copy, compression=writer.CompressionType[compression.upper() or "NONE"])
        output.start(header.profile, header.library)
        file.seek(0)
        count = summary.statistics.message_count if summary and summary.statistics else None
        yield Copy(_McapCopier(output).messages(StreamReader(file, validate_crcs=True).records), count)
        output.finish()  # type: ignore[no-untyped-call]


class _McapCopier:
    """Every record becomes a message, so that all are written on one thread."""

    def __init__(self, output: writer.Writer) -> None:
        self._output, self._schema_ids, self._channel_ids = output, {0: 0}, dict[int, int]()

    def messages(self, stream: Iterator[records.McapRecord]) -> Iterator[Message]:
        types, channels = {0: ""}, dict[int, records.Channel]()
        for record in stream:
            if isinstance(record, records.Message):
                channel, write = channels[record.channel_id], partial(self._write_message, record)
                yield Message(
                    channel.topic,
                    types[channel.schema_id],
                    channel.message_encoding,
                    record.log_time,
                    record.data,
                    write,
                )
                continue
            if isinstance(record, records.Schema):
                types[record.id] = record.name
            elif isinstance(record, records.Channel):
                channels[record.id] = record
            yield Message("", "", "", 0, b"", partial(self._write_other, record))

    def _write_message(self, old: records.Message, data: bytes) -> None:
        self._output.add_message(self._channel_ids[old.channel_id], old.log_time, data, old.publish_time, old.sequence)

    def _write_other(self, old: records.McapRecord, _: bytes) -> None:
        output = self._output
        if isinstance(old, records.Schema) and old.id not in self._schema_ids:
            self._schema_ids[old.id] = output.register_schema(old.name, old.encoding, old.data)
        elif isinstance(old, records.Channel) and old.id not in self._channel_ids:
            schema = self._schema_ids[old.schema_id]
            self._channel_ids[old.id] = output.register_channel(old.topic, old.message_encoding, schema, old.metadata)
        elif isinstance(old, records.Attachment):
            output.add_attachment(old.create_time, old.log_time, old.name, old.media_type, old.data)
        elif isinstance(old, records.Metadata):
            output.add_metadata(old.name, old.metadata)


COPIERS = {".bag": copy_ros1, ".db3": copy_sqlite, ".mcap": copy_mcap}
