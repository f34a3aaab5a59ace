"""Every state of a receipt handle, for each call that takes one."""

import pytest
from botocore.exceptions import ClientError

from tests.harness.processes import wait_until
from tests.sqs.queues import INVALID, redrive_to

OK, EXPIRED, GONE = "", "The receipt handle has expired", "Message does not exist"
NOTHING, VISIBLE, IN_FLIGHT = (0, 0, 0), (1, 0, 0), (0, 1, 0)

# For a delete, then for a change to 0: the answer, and the queue's counts after it.
STANDARD = {
    "in flight": [(OK, NOTHING), (OK, VISIBLE)],
    "visible again": [(OK, NOTHING), (OK, VISIBLE)],
    "received again": [(OK, IN_FLIGHT), (OK, IN_FLIGHT)],
    "received and visible again": [(OK, VISIBLE), (OK, VISIBLE)],
    "dead": [(OK, NOTHING), (OK, NOTHING)],
    "deleted": [(OK, NOTHING), (GONE, NOTHING)],
    "purged": [(OK, NOTHING), (GONE, NOTHING)],
}
FIFO = STANDARD | {
    "visible again": [(EXPIRED, VISIBLE)] * 2,
    "received again": [(EXPIRED, IN_FLIGHT)] * 2,
    "received and visible again": [(EXPIRED, VISIBLE)] * 2,
    "dead": [(EXPIRED, NOTHING)] * 2,
}


def handle_in(state, queue, number):
    ids = {"MessageGroupId": "g", "MessageDeduplicationId": str(number)}
    queue.send(**(ids if queue.name.endswith(".fifo") else {}))
    [message] = queue.receive(VisibilityTimeout=0 if "again" in state or state == "dead" else 600)
    if state.startswith("received"):
        assert queue.receive(VisibilityTimeout=0 if "visible" in state else 600)
    elif state == "deleted":
        queue.delete(message)
    elif state == "purged":
        queue.purge_queue()
    return message["ReceiptHandle"]


def error_of(queue, operation, is_batch, **request):
    if is_batch:
        failed = getattr(queue, f"{operation}_batch")(Entries=[{"Id": "a", **request}])["Failed"]
        return failed[0] if failed else None
    try:
        getattr(queue, operation)(**request)
    except ClientError as error:
        return error.response["Error"]
    return None


@pytest.mark.parametrize("is_fifo", [False, True], ids=["standard", "fifo"])
@pytest.mark.parametrize("state", STANDARD)
def test_a_handle_gets_amazons_answer(make, state, is_fifo):
    policy = {"RedrivePolicy": redrive_to(make(fifo=is_fifo))} if state == "dead" else {}
    queue = make(fifo=is_fifo, **policy)
    calls = [("delete_message", {}), ("change_message_visibility", {"VisibilityTimeout": 0})]
    for (operation, more), (answer, counts) in zip(
        calls, (FIFO if is_fifo else STANDARD)[state], strict=True
    ):
        for is_batch in (False, True):
            handle = handle_in(state, queue, f"{operation}{is_batch}")
            error = error_of(queue, operation, is_batch, ReceiptHandle=handle, **more)
            if answer == OK:
                assert error is None
            else:
                code = "ReceiptHandleIsInvalid" if is_batch and answer == EXPIRED else INVALID
                assert error["Code"] == code and answer in error["Message"]
            assert queue.counts() == counts
            queue.purge_queue()


def test_a_change_after_the_timeout_succeeds_and_hides_nothing(make):
    queue = make(VisibilityTimeout=1)
    queue.send()
    [message] = queue.receive()
    wait_until(lambda: queue.counts() == VISIBLE)
    queue.hide(message, 600)
    assert queue.receive()
