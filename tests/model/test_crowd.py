"""The master spaces its turns out only while many clients keep it busy."""

import pytest

from blizzard.actors.master.sessions.crowd import Crowd


def spacing_after(crowd, now, callers, calls):
    crowd.calls += [number % callers for number in range(calls)]
    crowd.on_tick(now)
    return crowd.spacing


@pytest.mark.parametrize(("callers", "calls"), [(1, 1000), (3, 1000), (32, 32)])
def test_few_callers_or_few_calls_are_never_delayed(callers, calls):
    crowd = Crowd()
    crowd.on_tick(0.0)
    assert spacing_after(crowd, 0.1, callers, calls) == 0


def test_the_spacing_grows_with_a_crowd_up_to_a_limit_and_ends_with_it():
    crowd = Crowd()
    crowd.on_tick(0.0)
    few, many = spacing_after(crowd, 0.1, 4, 1000), spacing_after(crowd, 0.2, 1000, 1000)
    assert 0 < few < many == 0.002
    assert spacing_after(crowd, 0.3, 1, 1) == 0
