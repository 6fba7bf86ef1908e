import os
import sqlite3
from contextlib import closing
from functools import cache

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer as McapWriter
from media import psnr, run, snowy_pair, to_bgr
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.typesys import Stores, get_typestore

import desnow

IMAGE, COMPRESSED, TEXT = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", "std_msgs/msg/String"
NEVER = QosTime(0, 0)
QOS = Qos(
    QosHistory.KEEP_LAST,
    5,
    QosReliability.BEST_EFFORT,
    QosDurability.VOLATILE,
    NEVER,
    NEVER,
    QosLiveliness.AUTOMATIC,
    NEVER,
    False,
)
PADDING, FRAMES = b"\xaa" * 6, 10
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)

# From BGR to the rows of each encoding.
ENCODINGS = {
    "bgr8": lambda bgr: bgr,
    "rgb8": lambda bgr: bgr[..., ::-1],
    "rgba8": lambda bgr: np.dstack([bgr[..., ::-1], np.full(bgr.shape[:2], 77, "u1")]),
    "mono8": lambda bgr: bgr[..., 1],
    "mono16": lambda bgr: (bgr[..., 1].astype("u2") << 8).astype(">u2"),
    "yuv422": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_UYVY),
    "yuv422_yuy2": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_YUY2),
    "bayer_bggr8": lambda bgr: np.take_along_axis(
        bgr, np.add.outer(np.arange(len(bgr)) % 2, np.arange(bgr.shape[1]) % 2)[..., None], 2
    ),
}
DEPTH = {"16UC1": ENCODINGS["mono16"], "32FC1": lambda bgr: bgr[..., 1].astype("f")}


@cache
def footage(seed):
    pair = snowy_pair(192, 128, frames=FRAMES, seed=seed)
    return to_bgr(pair.snowy), to_bgr(pair.clean)


def messages(store):
    """Neighbouring topics show different scenes, so any mixing of their histories would show."""
    for number in range(FRAMES):
        stamp = store.types["builtin_interfaces/msg/Time"](7, number)
        header = store.types["std_msgs/msg/Header"](*[number] * (store is ROS1), stamp, "cam")
        for seed, (encoding, convert) in enumerate((ENCODINGS | DEPTH).items()):
            rows = [row.tobytes() + PADDING for row in convert(footage(seed % 2)[0][number])]
            data = np.frombuffer(b"".join(rows), "u1")
            yield (
                f"/depth_camera/color/{encoding}" if encoding == "rgb8" else f"/cam/{encoding}",
                store.types[IMAGE](header, 128, 192, encoding, 1, len(rows[0]), data),
            )
        for topic, name, suffix in (
            ("/jpeg", "rgb8; jpeg compressed bgr8", ".jpg"),
            ("/png", "png", ".png"),
            ("/far", "16UC1; compressedDepth", ".png"),
        ):
            yield topic, store.types[COMPRESSED](header, name, cv2.imencode(suffix, footage(0)[0][number])[1])
        yield "/broken", store.types[IMAGE](header, 128, 192, "bgr8", 0, 576, np.zeros(9, "u1"))
        yield "/chatter", store.types[TEXT](f"hello {number}")


def write_bag(path, plugin=None, compression=None):
    store, connections = ROS2 if plugin else ROS1, {}
    writer = (
        rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[plugin])
        if plugin
        else rosbag1.Writer(path)
    )
    if compression:
        writer.set_compression(
            *(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
            if plugin
            else [writer.CompressionFormat[compression]]
        )
    with writer:
        for time, (topic, message) in enumerate(messages(store)):
            kind, own = (
                message.__msgtype__,
                {"offered_qos_profiles": [QOS]} if plugin else {"callerid": "/me", "latching": 1},
            )
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store, **own)
            writer.write(
                connections[topic],
                10**9 + 10**6 * time,
                (store.serialize_cdr if plugin else store.serialize_ros1)(message, kind),
            )
    return path


def read_bag(path):
    with AnyReader([path]) as reader:
        connections = [(each.topic, each.msgtype, each.msgdef, each.digest, each.ext) for each in reader.connections]
        return connections, [
            (each.topic, time, bytes(data), reader.deserialize(data, each.msgtype))
            for each, time, data in reader.messages()
        ]


def gain_db(topic, before, after):
    if not hasattr(after, "encoding"):
        assert after.format == before.format
        snowy, got, clean = *(cv2.imdecode(each.data, 1) for each in (before, after)), footage(0)[1][-1]
        return psnr(got, clean) - psnr(snowy, clean)
    clean = ENCODINGS[after.encoding](footage(list(ENCODINGS).index(after.encoding) % 2)[1][-1])
    rows = [each.data.reshape(128, each.step) for each in (before, after)]
    assert rows[1][:, -6:].tobytes() == PADDING * 128, topic
    snowy, got = (each[:, :-6].copy().view(clean.dtype).reshape(clean.shape) for each in rows)
    assert after.encoding != "rgba8" or (got[..., 3] == 77).all()
    return psnr(got, clean) - psnr(snowy, clean)


@pytest.mark.parametrize(
    ("name", "plugin", "compression"),
    [
        ("a.bag", None, None),
        ("a.BAG", None, "LZ4"),
        ("a", "MCAP", "STORAGE"),
        ("a", "SQLITE3", None),
        ("a", "SQLITE3", "FILE"),
        ("a", "MCAP", "MESSAGE"),
    ],
)
def test_pictures_are_cleaned_and_all_else_stays(tmp_path, name, plugin, compression):
    source, target = write_bag(tmp_path / name, plugin, compression), tmp_path / name.replace("a", "b", 1).lower()
    done = run(source, target, "--clean", "*/mono16", env=os.environ | {"COLUMNS": "900"})
    assert done.returncode == 0, done.stderr
    (connections, before), (new_connections, after) = (
        read_bag(source.rename(source.with_name(name.lower()))),
        read_bag(target),
    )
    assert new_connections == connections
    assert [each[:2] for each in after] == [each[:2] for each in before]
    changed = {old[0]: (old[3], new[3]) for old, new in zip(before, after, strict=True) if old[2] != new[2]}
    assert {topic.rpartition("/")[2] for topic in changed} == {*ENCODINGS, "jpeg", "png"}
    for topic, (old, new) in changed.items():
        assert repr(new.header) == repr(old.header)
        assert gain_db(topic, old, new) > 3, topic
    assert "/cam/32FC1: 10 messages left as they were, as its encoding is 32FC1" in done.stderr
    assert "/broken: 10 messages left as they were, as they cannot be read" in done.stderr


def test_mcap_keeps_what_only_its_own_library_shows(tmp_path):
    with (source := tmp_path / "in.mcap").open("wb") as file:
        writer = McapWriter(file)
        writer.start("ros2")
        schema = writer.register_schema(IMAGE, "ros2msg", ROS2.generate_msgdef(IMAGE, ros_version=2)[0].encode())
        channel = writer.register_channel("/cam", "cdr", schema, {"offered_qos_profiles": "- history: 3"})
        notes = writer.register_channel("/notes", "json", 0)
        for number, message in enumerate(message for topic, message in messages(ROS2) if topic == "/cam/bgr8"):
            writer.add_message(
                channel, 100 + number, bytes(ROS2.serialize_cdr(message, IMAGE)), 50 + number, 900 + number
            )
            writer.add_message(notes, 100 + number, b"{}", 1)
        writer.add_attachment(1, 2, "calibration.yaml", "text/yaml", b"K: 1")
        writer.add_metadata("car", {"id": "7"})
        writer.finish()
    report = desnow.process(source, target := tmp_path / "out.mcap", masks=tmp_path / "masks")

    def contents(path):
        with path.open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            rows = [
                (schema, channel, each.log_time, each.publish_time, each.sequence, len(each.data))
                for schema, channel, each in reader.iter_messages()
            ]
            return rows, list(reader.iter_attachments()), list(reader.iter_metadata())

    assert contents(target) == contents(source)
    assert report.topics["/cam"][-1] == pytest.approx((cv2.imread(tmp_path / "masks/cam/000009.png", 0) > 8).mean())
    assert report.topics["/cam"][-1] > 0.01


def test_a_database_with_a_log_is_read_whole_and_left_alone(tmp_path):
    source = write_bag(tmp_path / "in", "SQLITE3")
    with closing(sqlite3.connect(source / "in.db3")) as recorder:
        recorder.executescript("PRAGMA journal_mode = WAL; UPDATE messages SET timestamp = timestamp + 1")
        before = {path.name: path.read_bytes() for path in source.iterdir()}
        assert run(source, tmp_path / "out").returncode == 0
        assert {path.name: path.read_bytes() for path in source.iterdir()} == before
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"in.db3", "metadata.yaml"}
    assert read_bag(tmp_path / "out")[1][0][1] == 10**9 + 1


def test_simulate_snows_on_a_bag(tmp_path):
    source = write_bag(tmp_path / "in.bag")
    for name in ("a.bag", "b.bag"):
        assert run("simulate", source, tmp_path / name, "--intensity", "blizzard").returncode == 0
    assert (tmp_path / "a.bag").read_bytes() == (tmp_path / "b.bag").read_bytes()
    pairs = zip(read_bag(source)[1], read_bag(tmp_path / "a.bag")[1], strict=True)
    assert (
        len({old[0] for old, new in pairs if old[2] != new[2]}) == len(ENCODINGS) + 1
    )  # less mono16, which may be depth


@pytest.mark.parametrize("suffix", [".bag", ".mcap", ".db3", ".db3.zstd"])
def test_a_damaged_bag_is_one_line(tmp_path, suffix):
    (source := tmp_path / f"in{suffix}").write_text("Not a bag.\n" * 99)
    with pytest.raises(desnow.DesnowError, match="is not a bag, or is damaged"):
        desnow.process(source, tmp_path / f"out{suffix}")
    with pytest.raises(desnow.DesnowError, match="keeps its format"):
        desnow.process(source, tmp_path / "out.mp4")
    assert list(tmp_path.iterdir()) == [source]


def test_a_model_that_looks_ahead_keeps_every_message_in_its_place(tmp_path):
    desnow.process(source := write_bag(tmp_path / "a.bag"), tmp_path / "b.bag", model="quality")
    (_, before), (_, after) = read_bag(source), read_bag(tmp_path / "b.bag")
    assert [each[:2] for each in after] == [each[:2] for each in before]
    for topic in ("/cam/bgr8", "/cam/mono8", "/png"):
        assert gain_db(topic, *([each[3] for each in bag if each[0] == topic][-1] for bag in (before, after))) > 4
