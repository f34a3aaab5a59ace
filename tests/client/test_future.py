"""The future that carries a call's result between threads."""

import asyncio
import threading

import pytest

from blizzard.actors.client.future import Future, when_done


def test_every_waiter_and_callback_is_served_once_whichever_comes_first():
    for number in range(300):
        future, seen = Future(), []
        threads = [
            threading.Thread(target=lambda f=future, s=seen: s.append(f.result())),
            threading.Thread(target=future.set_result, args=[number]),
        ]
        for thread in threads:
            thread.start()
        future.add_done_callback(lambda done, s=seen: s.append(done.result()))
        seen.append(future.result())
        for thread in threads:
            thread.join()
        assert seen == [number] * 3


def test_an_error_is_raised_to_the_waiter_and_a_wait_can_time_out():
    future = Future()
    assert not future.wait(0.001)
    future.set_exception(KeyError("why"))
    with pytest.raises(KeyError, match="why"):
        future.result()


def test_a_call_may_end_after_its_task_was_cancelled_and_its_loop_closed():
    future = Future()

    async def give_up():
        when_done(future).cancel()

    asyncio.run(give_up())
    future.set_result(1)
    assert future.result() == 1
