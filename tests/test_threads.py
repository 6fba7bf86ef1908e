import itertools
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from desnow.pipeline.threads import QUEUE_ITEMS, run_stages


def endless(_):
    return itertools.count()


def assert_no_threads_left():
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("desnow-")]


@given(st.lists(st.integers()), st.integers(0, 5))
def test_items_arrive_in_order(items, stage_count):
    stages = {f"add{n}": lambda inbox: (item + 1 for item in inbox) for n in range(stage_count)}
    arrived = []
    run_stages({"source": lambda _: items, **stages}, arrived.append)
    assert arrived == [item + stage_count for item in items]


def test_a_stage_may_hold_items_back_until_the_end():
    arrived = []
    run_stages({"source": lambda _: range(20), "hold": lambda inbox: list(inbox)[::-1]}, arrived.append)
    assert arrived == list(range(19, -1, -1))


@pytest.mark.parametrize("failing", range(4))
def test_a_failure_in_any_stage_ends_all_and_is_raised(failing):
    flushed = []

    def stage(number):
        def run(inbox):
            for item in inbox if number else itertools.count():
                if number == failing and item == 7:
                    raise LookupError(number)
                yield item
            flushed.append(number)

        return run

    with pytest.raises(LookupError, match=str(failing)):
        run_stages({str(number): stage(number) for number in range(4)}, lambda _: None)
    assert flushed == []
    assert_no_threads_left()


def test_an_interrupt_in_the_caller_ends_all_stages():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_stages({"source": endless, "copy": lambda inbox: inbox}, interrupt)
    assert_no_threads_left()


def test_a_fast_source_cannot_run_ahead_of_a_slow_end():
    made, leads = [], []

    def slow(item):
        time.sleep(0.001)
        leads.append(len(made) - item)

    run_stages({"source": lambda _: (made.append(n) or n for n in range(100)), "copy": lambda inbox: inbox}, slow)
    assert max(leads) <= 2 * (QUEUE_ITEMS + 1) + 1
