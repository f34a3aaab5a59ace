"""The client without what Windows lacks."""

from contextlib import closing

import pytest

from tests.harness.processes import run_blizzard, run_program
from tests.security.rig import Rig

PROGRAM = """
    import asyncio, signal, sys
    from concurrent.futures import ThreadPoolExecutor
    import blizzard, blizzard.tasks

    address, key = sys.argv[1:]
    bodies = [b"small", bytes(1 << 20)]
    signal.signal(signal.SIGTERM, print)

    with blizzard.Client(address, key_file=key) as client, ThreadPoolExecutor() as pool:
        queue = client.create_queue("windows")
        for body in bodies:
            waiting = pool.submit(queue.dequeue, wait=60)
            queue.enqueue(body)
            with waiting.result() as message:
                assert message.body == body
    assert signal.getsignal(signal.SIGTERM) is print

    async def main():
        async with blizzard.AsyncClient(address, key_file=key) as client:
            queue = client.queue("windows")
            for body in bodies:
                message, _ = await asyncio.gather(queue.dequeue(wait=60), queue.enqueue(body))
                assert message.body == body
                await message.ack()

    asyncio.run(main())

    app = blizzard.tasks.App(address, key_file=key)

    @app.task(queue="calls", name="add")
    def add(x: int, y: int) -> int:
        return x + y

    add.submit(1, 2)
    try:
        blizzard.LocalCluster()
    except blizzard.CannotStart as error:
        print(error)
"""


def test_both_clients_tasks_and_the_command_work_with_a_key(tmp_path, pretend):
    with closing(Rig(tmp_path)) as rig:
        pretend("windows", BLIZZARD_MASTER=rig.address, BLIZZARD_KEY_FILE=rig.admin_key)
        ended = run_program(PROGRAM, rig.address, rig.admin_key)
        assert ended.stdout.startswith("LocalCluster needs Linux or macOS")
        assert ended.stderr == ""
        assert rig.admin.queue("calls").stats()["ready"] == 1

        assert run_blizzard("enqueue", "windows", input=b"a line\r\n").returncode == 0
        assert run_blizzard("dequeue", "windows").stdout == b"a line\n"
        assert b"the data is safe" in run_blizzard("status").stdout


def test_help_lists_only_the_commands_that_work(pretend):
    pretend("windows")
    listed = run_blizzard("--help").stdout
    assert b"\n  enqueue " in listed and b"\n  node " not in listed


@pytest.mark.parametrize("command", ["master", "worker"])
def test_a_server_says_where_it_can_run(pretend, command):
    pretend("windows")
    ended = run_blizzard(command)
    assert ended.returncode == 1
    assert ended.stderr.decode().startswith(f"blizzard: `blizzard {command}` needs Linux or macOS")
