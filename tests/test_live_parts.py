"""The parts of the live path that need no network."""

import threading
import time
from itertools import accumulate, pairwise
from unittest import mock
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import scene
from rig import wait_until

from desnow import DesnowError
from desnow.engine import Engine
from desnow.pipeline.later import in_turn
from desnow.pipeline.live import cleaning
from desnow.pipeline.live.address import Address
from desnow.pipeline.live.camera import RateLimit
from desnow.pipeline.live.status import Status
from desnow.pipeline.live.timeline import JUMP_S, Timeline
from desnow.pipeline.pictures import YuvPicture
from desnow.pipeline.threads import PerishableQueue

passwords = st.text("abZ09@#%/?:&+ é$[", min_size=1, max_size=12)


@given(passwords, st.sampled_from(["cam", "10.0.0.2:8554", "[::1]"]), st.sampled_from(["", "/a/b?c=1"]))
def test_a_typed_password_is_tried_or_the_address_is_refused(password, place, path):
    try:
        address = Address.parse(f"RTSP://admin:{password}@{place}{path}")
    except DesnowError as error:
        assert "two ways" in str(error)
        assert "@" in password
        return
    urls = [urlsplit(url) for url in address.urls()]
    assert password in [unquote(url.password) for url in urls]
    assert {url.hostname for url in urls} == {urlsplit(f"//{place}").hostname}
    assert "admin" not in f"{address} {address!r}"


@given(passwords)
def test_an_escaped_password_or_one_from_the_environment_comes_first(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET", password)
        for written in (quote(password, ""), "${SECRET}"):
            assert Address.parse(f"rtsp://admin:{written}@cam/a").logins[0] == ("admin", password)


def test_an_at_sign_in_a_path_is_no_login():
    assert Address.parse("rtsp://cam/user=a&password=b@c&x=1").urls() == ["rtsp://cam:554/user=a&password=b@c&x=1"]


@given(st.lists(st.tuples(st.none() | st.floats(-1e5, 1e5), st.floats(0, 20), st.booleans()), min_size=2))
def test_the_clock_rises_and_never_leaps(events):
    timeline, placed = Timeline(), []
    for (stamp_s, _, reconnects), now_s in zip(events, accumulate(event[1] for event in events), strict=True):
        if reconnects:
            timeline.break_off()
        placed.append(timeline.place_picture(stamp_s, now_s))
    assert placed[0] == pytest.approx(0)
    for (earlier, later), (_, passed_s, _) in zip(pairwise(placed), events[1:], strict=True):
        assert 0.0015 < later - earlier < passed_s + JUMP_S + 0.01


def test_a_cameras_own_steps_outlast_jitter_and_sound_follows_a_jump():
    timeline = Timeline()
    assert timeline.place_sound(50, 0.1, 0) is None
    placed = [timeline.place_picture(*both) for both in ((50, 7), (50.2, 7.5), (50.4, 7.5), (9, 7.7), (9.2, 7.9))]
    assert placed == pytest.approx([0, 0.2, 0.4, 0.6, 0.8])
    assert timeline.place_sound(9.1, 0.1, 7.9) == pytest.approx(0.7)
    assert timeline.place_sound(9.1, 0.1, 7.9) is None
    assert timeline.place_sound(None, 0.1, 7.9) == pytest.approx(0.8)
    assert timeline.place_sound(500, 0.1, 8) == pytest.approx(0.9)


@given(st.sampled_from([5, 10, 12.5, 15, 25, 30, 60]), st.sampled_from([1, 5, 10, 15]), st.randoms())
def test_the_rate_is_limited_evenly(camera_fps, fps, rng):
    times = [(number + rng.uniform(0, 0.1)) / camera_fps for number in range(round(20 * camera_fps))]
    assert len(list(filter(RateLimit(fps), times))) == pytest.approx(20 * min(fps, camera_fps), abs=2)


def test_the_oldest_items_are_dropped_and_counted():
    dropped = []
    queue = PerishableQueue(dropped.append)
    for item, keeps_s in (("old", 0), ("sound", 60), ("newer", 0), ("newest", 0)):
        assert queue.put(item, keeps_s)
        time.sleep(0.02)
    queue.close(discard=False)
    assert (dropped, list(queue), queue.put("late", 1)) == (["old", "newer"], ["sound", "newest"], False)


@pytest.mark.parametrize("stage", ["infer", "stitch"])
def test_frames_pass_while_the_model_loads_and_after_it_fails(pair, monkeypatch, stage):
    monkeypatch.setattr(cleaning, "RETRY_S", 0.2)
    built, broken, status = threading.Event(), threading.Event(), Status("a")

    def new_stream():
        built.wait()
        stream = Engine(model="fast", backend="openvino").new_stream()
        step = mock.Mock(
            look_ahead=0, side_effect=lambda work: 1 / 0 if broken.is_set() else getattr(stream, stage)(work)
        )
        return stream._replace(**{stage: step})

    def clean(picture, can_wait):
        return cleaner(picture, can_wait).result()

    cleaner, picture = cleaning.LiveCleaner(new_stream, status), YuvPicture.of(pair.snowy.at(0))
    assert (clean(picture, False) is picture, status.parts["model"][0]) == (True, "starting")
    built.set()
    wait_until(lambda: clean(picture, False) is not picture)
    broken.set()
    assert (clean(picture, False) is picture, status.parts["model"][0]) == (True, "failed")
    broken.clear()
    wait_until(lambda: clean(picture, False) is not picture)
    assert status.parts["model"][0] == "ok"


def test_frames_that_wait_for_later_ones_go_out_when_the_size_changes(pair):
    cleaner, given = cleaning.LiveCleaner(Engine(model="quality", backend="openvino").new_stream, Status("a")), []

    def begin(clip):
        given.append(clip)
        return cleaner(YuvPicture.of(clip), can_wait=True)

    clips = [pair.snowy.at(0)] * 4 + [scene(64, 48)] * 6
    assert max(len(given) - done for done, _ in enumerate(in_turn(clips, begin), 1)) == 2
