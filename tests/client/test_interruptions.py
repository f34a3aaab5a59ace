"""Ctrl-C, forks and other programs' signal handlers, in the middle of the client's calls."""

import pytest

from tests.harness.processes import run_program


@pytest.fixture
def run(shared_cluster, queue):
    opening = """
        import asyncio, blizzard, itertools, os, signal, sys, threading, time
        client = blizzard.Client(sys.argv[1])
        queue = client.queue(sys.argv[2])
    """
    return lambda code: run_program(opening + code, shared_cluster.address, queue.name)


@pytest.mark.parametrize(
    "call", ["queue.dequeue(wait=600)", "client.dequeue([queue], 600)", "next(queue.consume())"]
)
def test_ctrl_c_at_any_moment_of_a_dequeue_strands_no_message(run, call):
    ended = run(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt_at(moment):
            # Where Python runs a handler: as a function begins, and as one in C returns.
            def on_event(frame, event, _):
                nonlocal moment
                # Further in, handlers are put off, and one moment is like another.
                is_turn = "runner" in frame.f_code.co_filename
                depth[0] += is_turn * {{"call": 1, "return": -1}}.get(event, 0)
                is_ours = frame.f_code.co_filename != "<string>" and not depth[0]
                if is_ours and event in ("call", "c_return") and (moment := moment - 1) == -1:
                    sys.setprofile(None)
                    struck.append(True)
                    signal.raise_signal(signal.SIGINT)

            depth = [0]
            sys.setprofile(on_event)

        for moment in itertools.count():
            queue.enqueue(str(moment))
            struck, message = [], None
            steps = queue.consume()
            try:
                interrupt_at(moment)
                message = {call.replace("queue.consume()", "steps")}
                sys.setprofile(None)
            except KeyboardInterrupt:
                message = queue.dequeue(wait=5)
            assert message is not None, f"stranded at moment {{moment}}"
            assert (int(message.body), message.attempts) == (moment, 1)
            message.ack()
            if not struck:
                break
        print(moment)
    """)
    assert int(ended.stdout) > 50


@pytest.mark.parametrize("ending", ["sys.exit()", "pass"])
def test_a_child_forked_inside_with_leaves_the_message_to_its_parent(run, queue, ending):
    queue.enqueue_many([b"blocking", b"async"])
    ended = run(f"""
        def fork(message):
            if child := os.fork():
                os.waitpid(child, 0)
                print(client.track(message.id).state, flush=True)
            else:
                {ending}
            return child

        async def main():
            async with await blizzard.AsyncClient(sys.argv[1]).dequeue([queue.name]) as message:
                fork(message)

        with queue.dequeue() as message:
            is_parent = fork(message)
        if is_parent:
            parent = os.getpid()
            async def guarded():
                try:
                    await main()
                finally:
                    if os.getpid() != parent:
                        os._exit(0)
            asyncio.run(guarded())
    """)
    assert ended.stdout == "leased\nleased\n"
    assert queue.stats()["done"] == 2


def test_a_handler_in_c_stays_during_a_call_and_after_it(run):
    ended = run("""
        import faulthandler
        signal.signal(signal.SIGUSR1, lambda *_: print("Python's handler"))
        faulthandler.register(signal.SIGUSR1, all_threads=False)
        main = threading.get_ident()

        for _ in range(20):
            queue.stats()  # From now on this thread takes the client's turns itself.

        def signal_once_waiting():
            queue = blizzard.Client(sys.argv[1]).queue(sys.argv[2])
            while not queue.stats()["waiting_consumers"]:
                time.sleep(0.01)
            signal.pthread_kill(main, signal.SIGUSR1)
            queue.enqueue(b"enough")

        threading.Thread(target=signal_once_waiting).start()
        queue.dequeue(wait=600).ack()
        signal.raise_signal(signal.SIGUSR1)
    """)
    assert (ended.stdout, ended.stderr.count("most recent call first")) == ("", 2)


def test_system_calls_that_were_to_be_restarted_still_are(run):
    ended = run("""
        import ctypes
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        for _ in range(20):
            queue.stats()
        source, sink = os.pipe()
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        threading.Timer(0.1, os.write, (sink, b"x")).start()
        # Python's own read would try again by itself.
        print(ctypes.CDLL(None).read(source, ctypes.create_string_buffer(1), 1))
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)
    assert ended.stdout == "1\n"
