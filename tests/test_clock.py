from fractions import Fraction
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from desnow.pipeline.clock import RisingClock

ticks = st.integers(-(10**6), 10**6)


def placed(times):
    clock = RisingClock(Fraction(1, 1000))
    return [clock.place(time, 40) for time in times]


@given(st.sets(ticks).map(sorted))
def test_rising_times_are_kept(times):
    assert placed(times) == times


@given(st.lists(st.none() | ticks))
def test_any_times_come_out_rising(times):
    assert all(earlier < later for earlier, later in pairwise(placed(times)))


def test_one_repeated_time_does_not_shift_the_rest():
    assert placed([0, 40, 40, 120]) == [0, 40, 41, 120]


def test_joined_recordings_keep_their_spacing():
    assert placed([5000, 5040, 0, 40, 100]) == [5000, 5040, 5080, 5120, 5180]
