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


@pytest.mark.parametrize("call", ["next(messages).ack()", "queue.enqueue_many(iter(['a', 'b']))"])
def test_a_handler_can_call_the_client_while_a_call_is_being_made(run, call):
    ended = run(f"""
        import faulthandler
        faulthandler.dump_traceback_later(10, exit=True)

        def handler(*_):
            time.sleep(0.015)  # Long enough for the background thread to take over.
            struck.append(queue.enqueue("from the handler"))

        def on_event(frame, event, _):
            global left
            is_locked = frame.f_code.co_name in ("ack_later", "_wake_by", "add")
            if is_locked and event == "c_return" and (left := left - 1) == -1:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGUSR1)

        signal.signal(signal.SIGUSR1, handler)
        queue.enqueue_many([b"work"] * 50)
        messages = queue.consume(prefetch=50, confirm=False)
        next(messages).ack()
        for moment in itertools.count():
            queue.stats()
            struck, left = [], moment
            sys.setprofile(on_event)
            {call}
            sys.setprofile(None)
            if not struck:
                break
        print(moment)
    """)
    assert int(ended.stdout) > 1


def test_a_handler_that_was_put_off_can_silence_another_that_was(run):
    ended = run("""
        def shut_down(*_):
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            print(queue.stats()["ready"])
            stop.stopped = True

        class Stop:
            stopped = False

            def is_set(self):
                # Only in the middle of the client's turns is the handler another.
                if not self.stopped and signal.getsignal(signal.SIGINT) is not shut_down:
                    signal.raise_signal(signal.SIGINT)
                    signal.raise_signal(signal.SIGTERM)
                return self.stopped

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, shut_down)
        stop = Stop()
        while not stop.stopped:
            next(queue.consume(stop, idle=0.05), None)
    """)
    assert ended.stdout == "0\n"


def test_a_thread_that_only_passes_for_the_main_one_can_call(shared_cluster, queue):
    """As in a server that embeds Python: `threading` takes whoever imports it for the main one."""
    ended = run_program(
        """
        import _thread, sys
        sys.modules.pop("threading", None)

        def work():
            try:
                import blizzard
                with blizzard.Client(sys.argv[1]) as client:
                    print(sum(client.queue(sys.argv[2]).stats()["ready"] + 1 for _ in range(20)))
            except Exception as error:
                print(repr(error))
            finally:
                ended.release()

        ended = _thread.allocate_lock()
        ended.acquire()
        _thread.start_new_thread(work, ())
        ended.acquire()
        """,
        shared_cluster.address,
        queue.name,
    )
    assert ended.stdout == "20\n"
