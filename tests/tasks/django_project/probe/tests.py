"""Run by `manage.py test`, from tests/tasks/test_django.py, with one worker for them all."""

import asyncio
import json
import subprocess
import sys
from copy import deepcopy
from datetime import timedelta
from pathlib import Path
from unittest import addModuleCleanup

from django.conf import settings
from django.core import checks
from django.core.management import CommandError, call_command
from django.db import transaction
from django.test import SimpleTestCase, override_settings
from django.utils import timezone

from probe import tasks
from probe.models import Note
from tests.harness.processes import PATIENCE_SECONDS, wait_until

backend = tasks.framework.task_backends["default"]


def setUpModule():
    command = [sys.executable, "manage.py", "blizzard_worker", "--processes=1"]
    with open("log", "wb") as log:
        worker = subprocess.Popen(command, stderr=log)

    def stop():
        worker.terminate()
        assert worker.wait(PATIENCE_SECONDS) == 0

    addModuleCleanup(stop)
    wait_until(lambda: worker.poll() is not None or '"ready"' in Path("log").read_text())
    assert worker.poll() is None and "shop.tasks.add" in Path("log").read_text()


def ended(result):
    """As another process would see it, from the id alone."""
    assert backend.client.finished([result.id], PATIENCE_SECONDS)
    return result.task.get_result(result.id)


def notes(about):
    return list(Note.objects.filter(about=about).order_by("id").values_list("text", flat=True))


def signalled(result):
    """In the worker. That of the enqueue may be written before or after."""
    texts = notes(result.id)
    texts.remove("Backend READY")
    return [text.removeprefix("Backend ") for text in texts]


def with_options(**options):
    changed = deepcopy(settings.TASKS)
    changed["default"]["OPTIONS"] = options
    return override_settings(TASKS=changed)


class Tasks(SimpleTestCase):
    databases = "__all__"

    def test_a_result_is_rebuilt_whole(self):
        before = timezone.now()
        sent = tasks.echo.using(priority=7).enqueue((1, b"two"), {3: None}, breaks_a_receiver=2**70)
        assert (sent.status, sent.attempts, sent.started_at) == ("READY", 0, None)
        result = ended(sent)
        expected = [[[1, "two"], {"3": None}], {"breaks_a_receiver": 2**70}]
        assert [result.args, result.kwargs] == result.return_value == expected
        assert (result.task, result.backend, result.errors) == (sent.task, "default", [])
        assert before <= sent.enqueued_at == result.enqueued_at <= result.started_at
        assert result.started_at == result.last_attempted_at <= result.finished_at <= timezone.now()
        assert signalled(result) == ["RUNNING", "SUCCESSFUL"]
        sent.refresh()
        assert sent == result

    def test_a_running_task_and_its_context(self):
        running = tasks.gated.enqueue("gate", ["kept"])
        wait_until(lambda: "Backend RUNNING" in notes(running.id))
        running.refresh()
        assert (running.status, running.finished_at) == ("RUNNING", None) and running.started_at
        Path("gate").touch()
        result = ended(running)
        assert result.return_value == [1, running.id, "RUNNING"]
        assert (result.args, result.worker_ids) == (["gate", ["kept"]], running.worker_ids)

    def test_priority(self):
        (queue := backend.client.queue("probe-paused")).pause()
        low, high = (
            tasks.echo.using(queue_name=queue.name, priority=each).enqueue() for each in (-100, 100)
        )
        queue.resume()
        assert ended(high).finished_at <= ended(low).started_at
        assert ended(low).task.queue_name == queue.name

    def test_run_after(self):
        soon, never = (timezone.now() + timedelta(seconds=each) for each in (0.3, 3600))
        waiting = tasks.echo.using(run_after=never).enqueue("later")
        result = ended(tasks.echo.using(run_after=soon).enqueue())
        assert result.task.run_after == soon <= result.started_at
        assert backend.get_result(waiting.id) == waiting
        assert ended(tasks.echo.using(run_after=soon).enqueue()).status == "SUCCESSFUL"
        with override_settings(USE_TZ=False):
            naive = tasks.echo.using(run_after=timezone.now() + timedelta(hours=1))
            result = backend.get_result(naive.enqueue().id)
            assert result.task.run_after == naive.run_after and not result.enqueued_at.tzinfo
            assert 3500 < backend.client.track(result.id).ready_at - soon.timestamp() < 3700
        assert backend.client.cancel(waiting.id)
        with self.assertRaisesMessage(tasks.exceptions.TaskResultDoesNotExist, "cancelled"):
            waiting.refresh()

    def test_an_exception_is_final_and_keeps_its_class_and_times(self):
        for sent in (tasks.refuse.enqueue(), tasks.write.enqueue("refused", fails=True)):
            result = ended(sent)
            [error] = result.errors
            assert (result.status, result.attempts, result.kwargs) == ("FAILED", 1, sent.kwargs)
            assert error.exception_class is tasks.Refusal and "raise Refusal" in error.traceback
            assert "asgiref" not in error.traceback and result.worker_ids != ["unknown"]
            assert result.enqueued_at <= result.started_at <= result.finished_at
            assert signalled(result) == ["RUNNING", "FAILED Refusal"]
        assert ended(tasks.unsendable.enqueue()).errors[0].exception_class is TypeError

    def test_retries_timeouts_and_deaths(self):
        cured = ended(tasks.flaky.enqueue())
        assert cured.return_value == cured.attempts == 2
        assert signalled(cured) == ["RUNNING", "READY OperationalError", "RUNNING", "SUCCESSFUL"]
        assert ended(tasks.overrun.enqueue()).errors[0].exception_class is TimeoutError
        [death] = ended(tasks.crash.enqueue()).errors
        assert death.exception_class.__name__ == "TaskFailed" and "status 3" in death.traceback

    async def test_async_from_end_to_end(self):
        sent = await asyncio.gather(*(tasks.write.aenqueue("async") for _ in range(3)))
        for result in sent:
            await asyncio.to_thread(backend.client.finished, [result.id], PATIENCE_SECONDS)
            await result.arefresh()
        assert sorted(result.return_value for result in sent) == [1, 2, 3]

    def test_transactions(self):
        assert ended(tasks.leave_a_transaction_open.enqueue()).status == "SUCCESSFUL"
        assert ended(tasks.is_in_autocommit.enqueue()).return_value is True
        sent = []
        with transaction.atomic():
            Note.objects.create(about="order", text="placed")
            transaction.on_commit(lambda: sent.append(tasks.write.enqueue("order")))
        assert ended(sent[0]).return_value == 2

    def test_a_periodic_task_and_a_queues_settings(self):
        [id] = wait_until(lambda: notes("tick"))
        assert backend.client.finished([id], PATIENCE_SECONDS)
        result = tasks.tick.get_result(id)
        assert (result.args, result.return_value) == ([], None)
        assert result.enqueued_at <= result.started_at
        assert backend.client.queue("probe").stats()["history"] == 3600

    def test_what_cannot_be_sent_is_refused(self):
        for value, error in [(timezone.now(), TypeError), (float("nan"), ValueError)]:
            with self.assertRaises(error):
                tasks.echo.enqueue(value)
        with self.assertRaisesMessage(Exception, "is not a task"):
            tasks.task()(notes).enqueue("")

    def test_foreign_ids_and_messages(self):
        queue = backend.client.queue("probe")
        calls = [{"v": 1, "task": name, "args": {}} for name in ("outside.f", "probe.tasks.Note")]
        ids = queue.enqueue_many([b"junk", *map(json.dumps, calls)])
        for id, words in zip(ids, ["not a task's", "no installed app", "not a task"], strict=True):
            assert words in wait_until(lambda id=id: backend.client.track(id).error)
        other = backend.client.create_queue("probe-plain")
        ids.append(other.enqueue(b""))
        other.dequeue().ack()
        for id in [*ids, "", "nonsense", "999999-1", "9" * 40 + "-1", None]:
            with self.assertRaises(tasks.exceptions.TaskResultDoesNotExist):
                backend.get_result(id)
        assert not Path("imported").exists()
        with self.assertRaises(tasks.exceptions.TaskResultMismatch):
            tasks.refuse.get_result(tasks.echo.enqueue().id)

    def test_bad_settings_and_flags_are_explained(self):
        for options, words in [
            ({"adress": ""}, "cannot have 'adress'"),
            ({"address": "nowhere:port"}, "nowhere:port"),
            ({"max_attempts": 0}, "max_attempts"),
            ({"retry_on": "no.Such"}, "retry_on"),
            ({"queues": {"q": {"rat": 1}}}, "rat"),
            ({"tasks": ["probe.tasks.echo"]}, "is a dict"),
            ({"tasks": {"probe.tasks.missing": {}}}, "cannot be imported"),
            ({"tasks": {"probe.tasks.tick": {"cron": "* * * * *", "every": 5}}}, "exactly one"),
            ({"tasks": {"probe.tasks.write": {"every": 5}}}, "no arguments"),
        ]:
            with self.subTest(words), with_options(**options):
                [error] = checks.run_checks()
                assert error.id == "blizzard.E001" and words in error.msg, error
        for flag, words in [("--backend=none", "does not have"), ("--processes=0", "from 1 to")]:
            with self.assertRaisesMessage(CommandError, words):
                call_command("blizzard_worker", flag)

    def test_the_guide(self):
        exec(Path("main.py").read_text(), {})
