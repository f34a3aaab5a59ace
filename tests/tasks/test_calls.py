"""Submitting calls and getting their results, through one worker."""

import asyncio
import itertools
import os
import sys
from concurrent import futures
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest

from blizzard import InvalidArgument, MessageNotFound, MessageTooLarge, NotDone
from blizzard.tasks import App, TaskFailed
from tests.harness.processes import PATIENCE_SECONDS, wait_until
from tests.tasks import jobs
from tests.tasks.jobs import add, marks_in, total

pytestmark = pytest.mark.usefixtures("shared_worker", "app")


def result(call):
    return call.result(PATIENCE_SECONDS)


def failure(call):
    with pytest.raises(TaskFailed) as caught:
        result(call)
    return caught.value


def test_a_result_has_its_type_even_from_the_id_alone(app):
    order = jobs.Order(uuid4(), datetime.now(UTC), Decimal("1.10"), b"\xff")
    call = jobs.doubled.submit(order)
    assert result(call) == result(app.call(call.id)) == jobs.doubled(order)
    assert app.call(call.id) == call
    with App() as stranger:
        assert result(stranger.call(call.id))["total"] == "2.20"
    assert result(jobs.echo.submit(None)) is None
    with pytest.raises(MessageNotFound):
        result(app.call("999999-1"))


def test_large_values_pass_and_those_past_the_limit_are_refused(app):
    texts = [letter * 3_000_000 for letter in "abc"]
    assert result(jobs.echo.submit(jobs.echo.map(texts))) == texts
    with pytest.raises(MessageTooLarge, match=r"arguments of tests\.tasks\.jobs\.echo"):
        jobs.echo.submit("x" * (17 << 20))
    assert failure(jobs.huge.submit()).name == "MessageTooLarge"


def test_calls_stand_for_arguments(app):
    parts = add.map(range(300), range(300))
    again = add.map(parts, [1] * 300)
    assert result(total.submit([*again, 5, parts[1]], extra=parts[1])) == 300 * 299 + 300 + 9
    assert app.gather([*parts, parts[2]], PATIENCE_SECONDS) == [*range(0, 600, 2), 4]
    assert result(add.submit(parts[3], y=add.submit(1))) == 7
    assert app.gather(add.map([])) == []
    with pytest.raises(InvalidArgument, match="combine them in groups"):
        total.submit([app.call(f"1-{number}") for number in range(10_001)])


def test_map_sends_nothing_if_one_call_cannot_be_sent(app, here, queue):
    with pytest.raises(InvalidArgument, match="'x'"):
        here(add).map([*range(3000), "late"])
    assert queue.stats()["enqueued"] == 0


def test_a_failure_has_the_name_text_and_traceback(shared_worker):
    call = jobs.refuse.submit("no: never\n\nreally")
    error = failure(call)
    assert (error.state, error.name) == ("dead", "tests.tasks.jobs.Refusal")
    assert error.text == "no: never\n\nreally"
    assert "raise Refusal(text)" in error.traceback and "execution.py" not in error.traceback
    [line] = [each for each in shared_worker.logged("failed for good") if each["call"] == call.id]
    assert (line["task"], line["exception"]) == (jobs.refuse.name, error.traceback)


def test_a_fan_in_never_hangs_on_a_part_that_fails_expires_or_is_cancelled(here):
    cancelled, expired = here(add).submit(1), here(add, ttl=0.05).submit(1)
    failing = jobs.refuse.submit("no")
    ends = [add.submit(total.submit([add.submit(1), it])) for it in (failing, cancelled, expired)]
    assert cancelled.cancel()
    causes = [failure(end).__cause__ for end in ends]
    assert [(cause.id, cause.state) for cause in causes] == [
        (failing.id, "dead"),
        (cancelled.id, "cancelled"),
        (expired.id, "expired"),
    ]
    assert (failure(ends[0]).name, failure(ends[0]).text) == ("tests.tasks.jobs.Refusal", "no")
    assert str(failure(ends[0])).endswith(f"{failing.id} failed: tests.tasks.jobs.Refusal: no")


def test_retries_back_off_and_end(tmp_path):
    cured = jobs.flaky.submit(tmp_path / "cured", 2)
    spent = jobs.flaky.submit(tmp_path / "spent", 9)
    hopeless = jobs.flaky.submit(tmp_path / "hopeless", 9, is_curable=False)
    first, second, third = result(cured)
    assert second - first > 0.045 and third - second > 0.095
    assert (failure(spent).name, failure(hopeless).name) == ("ConnectionError", "KeyError")
    assert [len((tmp_path / name).read_text().split()) for name in ("spent", "hopeless")] == [3, 1]


def test_a_result_that_cannot_be_sent_fails_with_no_retry(tmp_path):
    error = failure(jobs.misbehave.submit(tmp_path / "marks", "wrong type"))
    assert "the result of tests.tasks.jobs.misbehave cannot be sent" in error.text
    assert len(marks_in(tmp_path / "marks")) == 1


def test_a_fork_in_a_task_takes_no_part_in_the_worker(tmp_path, shared_worker):
    assert result(jobs.misbehave.submit(tmp_path / "marks", "fork")) == 7
    assert len(marks_in(tmp_path / "marks")) == 1


def test_a_worker_runs_only_what_its_app_registered(app, tmp_path):
    queue = app.client.create_queue("default")
    junk = queue.enqueue(b"\x80\x04K\x01.")
    unknown = queue.enqueue(f'{{"v":1,"task":"os.mkdir","args":{{"path":"{tmp_path}/made"}}}}')
    assert "is not a task's call" in failure(app.call(junk)).text
    assert "has no task 'os.mkdir'" in wait_until(lambda: app.call(unknown).track().error)
    assert list(tmp_path.iterdir()) == []


def test_a_task_knows_its_call_and_the_logs_name_it(shared_worker):
    call = jobs.whoami.options(headers={"trace": "abc"}).submit()
    assert result(call) == (call.id, 1, {"trace": "abc"})
    for event in ("hello from inside", "done"):
        [line] = wait_until(
            lambda event=event: [it for it in shared_worker.logged(event) if it["call"] == call.id]
        )
        assert (line["task"], line["level"]) == ("tests.tasks.jobs.whoami", "info")
    assert jobs.whoami()[1:] == (1, {})


def test_progress_a_wait_that_runs_out_and_cancelling(tmp_path):
    call = jobs.gated.submit(tmp_path / "marks", tmp_path / "gate")
    assert wait_until(lambda: call.track().progress) == "at the gate"
    with pytest.raises(TimeoutError, match=call.id):
        call.result(timeout=0.05)
    assert not call.cancel()
    (tmp_path / "gate").touch()
    assert result(call) == 1


def test_options_reach_the_message_and_a_deleted_queue_is_made_again(app, here, queue_name):
    special = here(add, priority=3, tenant="acme").options(key="k", dedup_id="once", delay=600)
    assert special.submit(1) == special.submit(2)
    [message] = (queue := app.client.queue(queue_name)).peek()
    assert (message.priority, message.tenant, message.key) == (3, "acme", "k")
    assert (queue.stats()["delayed"], queue.stats()["max_attempts"]) == (1, None)
    queue.delete()
    assert here(add).submit(1).track().state == "ready"
    with pytest.raises(InvalidArgument, match="priority"):
        add.options(priority=1000)


def test_asyncio():
    async def main():
        calls = await asyncio.gather(*(add.asubmit(number, 1) for number in range(50)))
        assert await asyncio.gather(*calls) == list(range(1, 51))
        with pytest.raises(TaskFailed, match="Refusal: no"):
            await (await jobs.refuse.asubmit("no"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(await add.options(delay=600).asubmit(1), 0.05)

    for _ in range(2):
        asyncio.run(asyncio.wait_for(main(), PATIENCE_SECONDS))


def test_the_app_works_after_a_fork(app):
    assert app.executor().submit(add, 1).result(PATIENCE_SECONDS) == 1
    if (child := os.fork()) == 0:
        try:
            os._exit(app.executor().submit(add, 40, 2).result(PATIENCE_SECONDS))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42


def test_the_executor_with_wait_as_completed_and_wrap_future(app, tmp_path):
    async def wrapped():
        return await asyncio.wrap_future(executor.submit(add, 20, y=22))

    with app.executor() as executor:
        slow = executor.submit(jobs.gated, tmp_path / "marks", tmp_path / "gate")
        quick = [executor.submit(add, number) for number in range(20)]
        ended = futures.as_completed(quick, PATIENCE_SECONDS)
        assert sorted(each.result() for each in ended) == list(range(20))
        failing = executor.submit(jobs.refuse, "no")
        waited = futures.wait([slow, failing], PATIENCE_SECONDS, futures.FIRST_EXCEPTION)
        assert waited == ({failing}, {slow}) and failing.exception().text == "no"
        assert list(executor.map(add, range(1100), range(1100))) == list(range(0, 2200, 2))
        if sys.version_info >= (3, 14):
            assert next(executor.map(add, itertools.count(7), buffersize=2)) == 7
        assert asyncio.run(wrapped()) == 42
        wait_until(lambda: marks_in(tmp_path / "marks"))
        assert not slow.cancel()
        with pytest.raises(TypeError, match="is not a task of this app"):
            executor.submit(pow, 2, 3)
        (tmp_path / "gate").touch()
    assert slow.result(0) == 1
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(add, 1)


def test_cancelling_a_future_withdraws_its_call(app, here, queue):
    async def give_up():
        await asyncio.wait_for(asyncio.wrap_future(executor.submit(unserved, 1)), 0.01)

    executor, unserved = app.executor(), here(add)
    future = executor.submit(unserved, 1)
    assert future.cancel() and futures.wait([future], 0).done == {future}
    with pytest.raises(TimeoutError):
        asyncio.run(give_up())
    with pytest.raises(TimeoutError):
        next(executor.map(unserved, range(20), timeout=0.01))
    assert queue.join(PATIENCE_SECONDS)
    last = executor.submit(unserved, 1)
    executor.shutdown(cancel_futures=True)
    assert last.cancelled() and queue.stats()["ready"] == 0

    orphan = app.executor().submit(unserved, 1)
    app.close()
    assert isinstance(orphan.exception(PATIENCE_SECONDS), NotDone)


def test_a_call_that_runs_twice_has_one_result(app, shared_worker, tmp_path):
    marks = tmp_path / "marks"
    call = jobs.gated.submit(marks, tmp_path / "gate")
    wait_until(marks.exists)
    assert app.client.revoke(call.id)
    wait_until(lambda: len(marks_in(marks)) == 2)
    (tmp_path / "gate").touch()
    assert result(call) == 2
    assert shared_worker.wait_for("lease lost")[0]["call"] == call.id


def test_after_a_redrive_a_dependant_waits_for_its_input_again(app, tmp_path):
    first = jobs.read_number.submit(tmp_path / "number")
    second = add.submit(first, 1)
    assert failure(second).name == "FileNotFoundError"
    (tmp_path / "number").write_text("1")
    assert app.client.queue("default").redrive(ids=[second.id, first.id]) == 2
    assert (result(second), second.track().attempts) == (2, 1)
