"""A call's result on its way between threads."""

import asyncio
import threading

import pytest

from blizzard.actors.client.bridge.waiting import block_until_done, when_done
from blizzard.actors.client.core.calls import Call


def result_of(call):
    block_until_done(call)
    return call.result()


def test_every_waiter_and_callback_is_served_once_whichever_comes_first():
    for number in range(300):
        call, seen = Call(), []
        threads = [
            threading.Thread(target=lambda c=call, s=seen: s.append(result_of(c))),
            threading.Thread(target=call.finish, args=[number]),
        ]
        for thread in threads:
            thread.start()
        call.add_done_callback(lambda done, s=seen: s.append(done.result()))
        seen.append(result_of(call))
        for thread in threads:
            thread.join()
        assert seen == [number] * 3


def test_an_error_is_raised_to_the_waiter_and_a_wait_can_time_out():
    call = Call()
    assert not block_until_done(call, 0.001)
    call.finish(None, KeyError("why"))
    with pytest.raises(KeyError, match="why"):
        result_of(call)


def test_a_call_may_end_after_its_task_was_cancelled_and_its_loop_closed():
    call = Call()

    async def give_up():
        when_done(call).cancel()

    asyncio.run(give_up())
    call.finish(1)
    assert call.result() == 1
