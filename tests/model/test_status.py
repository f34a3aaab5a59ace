"""The status of many queues, turn by turn."""

from blizzard.actors.master.reports.stats import Stats
from blizzard.actors.runtime.contract import Received, Send
from blizzard.actors.runtime.turn import run_turn
from blizzard.wire import commands
from blizzard.wire.frames import decode_message, encode_message
from blizzard.wire.messages import GetStatus, StatusPart
from blizzard.wire.values import Traits
from tests.model.desk import Desk

NAMES = [f"q{number:03}" for number in range(120)]


def crowded_desk():
    desk = Desk()
    for name in NAMES:
        desk.command(commands.CreateQueue(name, {}))
    return desk


def test_a_whole_status_is_built_over_several_turns_while_queues_come_and_go(monkeypatch):
    desk, counted, effects = crowded_desk(), [], []
    driver, of = desk.driver, Stats.of
    monkeypatch.setattr(Stats, "of", lambda *arguments: counted.append(1) or of(*arguments))
    asked = Received(b"released client", GetStatus(10**6))
    run_turn(driver.master, [asked, asked], driver.now, effects.append)
    assert 0 < len(counted) < len(NAMES) / 3
    assert not [each for each in effects if isinstance(each, Send) and each.peer == asked.peer]
    assert driver.master.tick_interval() == 0

    desk.command(commands.DeleteQueue("q"))
    answer = decode_message(encode_message(driver.replies[10**6])).value
    assert [queue["name"] for queue in answer["queues"]] == ["q", *NAMES]
    assert len(counted) == 1 + len(NAMES) and answer["safe"] and "next" not in answer


def test_a_page_goes_on_after_a_name_that_is_gone_and_after_a_restart():
    desk = crowded_desk()

    def page(after, count):
        return desk.driver.ask(desk.session, GetStatus, StatusPart.NAMES, "q0", after, count).value

    assert page("", 2) == {"queues": ["q000", "q001"], "next": "q001"}
    for name in ("q001", "q002"):
        desk.command(commands.DeleteQueue(name))
    desk.driver.restart()
    assert page("q001", 97) == {"queues": NAMES[3:100], "next": None}


def test_the_warnings_follow_the_settings_and_name_a_bounded_number_of_lost_queues():
    desk = crowded_desk()
    driver = desk.driver

    def status():
        return driver.ask(desk.session, GetStatus).value

    for name in NAMES:
        driver.commit(desk.session, entries=(driver.entry(desk.session, name, (Traits(2),)),))
    desk.command(commands.Configure("q007", {"tolerate": 4}))
    assert status()["under_replicated"] == 2
    assert status()["warnings"][-1].startswith("q007 keeps 5 copies")
    desk.command(commands.Configure("q007", {"tolerate": 1}))
    assert status()["safe"] and not status()["warnings"]

    driver.nodes = ()
    desk.wait(7)
    lost = [warning for warning in status()["warnings"] if "no living copy" in warning]
    assert status()["unavailable"] == 2 * len(NAMES) and len(lost) == 101
    assert lost[0].startswith("2 messages of q000") and lost[-1].startswith("40 more messages")
