"""The dashboard in headless Chromium. One file, so that its tests share one browser."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from blizzard import Client, Item, __version__
from tests.failover.conftest import etcd, etcd_server  # noqa: F401
from tests.gateway.calls import KEY, SECRET, fetch
from tests.gateway.running import Gateway
from tests.harness.certificates import write_certificate
from tests.harness.group import Group
from tests.harness.processes import PATIENCE_SECONDS, drain, large, local_cluster

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# The browser can look up no name but this one, which stands for a site that points at loopback.
HOST_RULES = "MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
FASTER_TIMERS = "{ const real = setTimeout; setTimeout = (then, ms) => real(then, ms / 5); }"
MARKUP = '<img src=x onerror="window.ran = true"><script>window.ran = true</script><b>bold</b>'
PHONE = {"width": 360, "height": 700}

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-gpu", "--disable-quic", f"--host-resolver-rules={HOST_RULES}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    # The certificate of the test of TLS signs itself.
    with browser.new_context(ignore_https_errors=True) as context:
        context.add_init_script(FASTER_TIMERS)
        page, errors = context.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def link(within, name):
    return within.get_by_role("link", name=name)


def press(within, name):
    within.get_by_role("button", name=name).click()


def confirm(page, within, name):
    press(within, name)
    press(page.get_by_role("dialog"), name)


def expect_report(page, text):
    expect(page.locator("#report p")).to_have_text(text)


def signed_in(gateway, key):
    return gateway.url.replace("://", f"://{key}:{quote(SECRET, safe='')}@")


def kill_letters(queue, bodies):
    ids = queue.enqueue_many(bodies)
    for message in queue.dequeue_many(len(ids)):
        message.reject("no\nand its traceback")
    return ids


def test_a_stuck_queue_shows_what_blocks_it_and_is_mended(page, gateway, shared_client, queue):
    ids = queue.enqueue_many(Item(f"order {n}", key="account") for n in range(3))
    queue.dequeue()
    page.goto(f"{gateway.url}/#/queues/{queue.name}")
    rows = page.locator(".messages > li")
    expect(page.locator("#obstacle")).to_contain_text(f"same key. Others wait for message {ids[0]}")
    expect(rows.locator(".pill")).to_have_text(["held", "ready", "ready"])
    expect(rows.first).to_contain_text(shared_client.track(ids[0]).holder)

    confirm(page, rows.nth(1), "Cancel message")
    expect_report(page, f"Cancelled {ids[1]}.")
    expect(rows.locator("pre")).to_have_text(["order 0", "order 2"])
    link(page, "Held 1").click()
    expect(rows.locator("pre")).to_have_text(["order 0"])
    confirm(page, rows, "Revoke")
    expect_report(page, f"Revoked {ids[0]}.")
    assert queue.stats()["leased"] == 0

    press(page, "Pause")
    expect(page.locator("#marks")).to_have_text("paused")
    assert queue.dequeue() is None
    press(page, "Resume")
    expect_report(page, f"Resumed {queue.name}.")
    assert not queue.stats()["paused"]
    confirm(page, page, "Purge")
    expect_report(page, f"Cancelled 2 messages of {queue.name}.")
    assert queue.peek() == []


def test_dead_letters_come_by_pages_and_are_redriven_after_a_question(page, gateway, queue):
    ids = kill_letters(queue, [Item(f"letter {n}", headers={"n": str(n)}) for n in range(23)])
    page.goto(f"{gateway.url}/#/queues/{queue.name}?tab=dead")
    rows = page.locator(".messages > li")
    expect(rows.locator(".id")).to_have_text(ids[:20])
    link(page, "Next").click()
    page.reload()
    expect(rows.locator(".headers")).to_have_text(["n 20", "n 21", "n 22"])
    expect(rows.locator(".error")).to_have_text(["no"] * 3)
    confirm(page, rows.first, "Discard message")
    expect(rows.locator(".id")).to_have_text(ids[21:])
    confirm(page, rows.first, "Retry")
    expect_report(page, f"Moved {ids[21]} back to {queue.name}.")
    assert drain(queue) == [b"letter 21"]

    expect(link(page, "Dead letters 21")).to_be_visible()
    press(page, "Redrive all")
    expect(page.get_by_role("dialog")).to_contain_text("Redrive 21 dead letters?")
    press(page, "Go back")
    assert queue.stats()["dead"] == 21
    confirm(page, page, "Redrive all")
    expect_report(page, f"Moved 21 messages back to {queue.name}.")
    expect(rows).to_have_count(0)
    assert len(drain(queue)) == 21


def test_a_shared_dead_queue_shows_all_and_each_source_its_own(page, gateway, shared_client, queue):
    names = [f"{queue.name}-{side}" for side in "ab"]
    theirs, ours = (shared_client.create_queue(name, dead_queue=queue.name) for name in names)
    kill_letters(theirs, ["theirs"] * 21)
    kill_letters(ours, ["ours"])
    page.goto(f"{gateway.url}/#/queues/{ours.name}?tab=dead")
    bodies = page.locator(".messages pre")
    expect(bodies).to_have_text(["ours"])
    confirm(page, page, "Redrive all")
    expect(bodies).to_have_count(0)
    assert (drain(ours), drain(theirs)) == ([b"ours"], [])
    link(page.locator(".note"), queue.name).click()
    expect(bodies).to_have_text(["theirs"] * 20)
    confirm(page, page.locator(".messages > li").first, "Retry")
    expect(page.locator("#report")).to_contain_text(f"back to {theirs.name}.")
    assert drain(theirs) == [b"theirs"]


def test_any_body_is_readable_and_users_text_stays_text(page, gateway, queue):
    long = "x" + "雪" * 3000
    marked = Item(MARKUP, key=MARKUP, tenant=MARKUP, headers={MARKUP: MARKUP})
    ids = queue.enqueue_many([marked, "a bell\x07 and a turn\u202e", b"\xff\x00A", long])
    queue.dequeue().nack(delay=3600, error=MARKUP)
    urls, complaints = [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.set_viewport_size(PHONE)
    page.goto(f"{gateway.url}/#/queues/{queue.name}")
    shown = [MARKUP, r"a bell\x07 and a turn\u202e", "0000 ff 00 41 ..A", long[:2000] + "…"]
    expect(page.locator(".messages pre")).to_have_text(shown)
    expect(page.locator(".messages .error")).to_have_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    link(page, ids[0]).first.click()
    expect(page.locator("#view :is(dd, td, pre)", has_text=MARKUP)).to_have_count(6)
    assert page.locator("main img, main script, main b").count() == 0
    assert page.evaluate("window.ran") is None
    page.goto(f"{gateway.url}/#/messages/{ids[3]}")
    expect(page.locator("#body pre")).to_have_text(long)
    with page.expect_download() as download:
        link(page, "Download").click()
    assert download.value.path().read_bytes() == long.encode()
    assert not [text for text in complaints if "Content Security Policy" in text]
    assert all(url.startswith(gateway.url) for url in urls)


def test_a_message_is_followed_to_its_worker_and_result(page, gateway, shared_client, queue):
    id = queue.enqueue('{"order":12345678901234567890}')
    page.goto(f"{gateway.url}/#{queue.name}")  # As the first release linked to a queue.
    expect(page.locator("h1")).to_have_text(queue.name)
    page.get_by_label("Message id").fill(f" {id} ")
    press(page, "Find")
    expect(page).to_have_url(f"{gateway.url}/#/messages/{id}")
    expect(page.locator("#body pre")).to_have_text('{ "order": 12345678901234567890 }')
    expect(page.locator("#marks")).to_have_text("ready")
    message = queue.dequeue()
    expect(page.locator("#marks")).to_have_text("held")
    message.report("half way")
    expect(page.locator("#tracking")).to_contain_text("half way")

    link(page, "Workers").click()
    worker = page.locator("#workers tr", has_text=queue.name)
    expect(worker).to_contain_text(shared_client.track(id).holder)
    page.goto(f"{gateway.url}/#/messages/{queue.enqueue('next', after=[id])}")
    link(page.locator("#awaited"), id).click()
    expect(page.locator("#marks")).to_have_text("held")
    message.ack(result='{"v":1,"task":"shop.add","value":3}')
    expect(page.locator("#result pre")).to_contain_text('"value": 3')
    expect(page.locator("#tracking")).to_contain_text("shop.add")


def test_what_is_missing_is_said_to_be(page, gateway):
    for path, words in [
        ("queues/absent", "No such queue"),
        ("topics/absent", "No such topic"),
        ("messages/999999-0", "No such message"),
        (f"messages/{quote(MARKUP, safe='')}", "is not a message id"),
        ("queues?sort=colour", "sort is one of"),
        ("%", "No such page"),
    ]:
        page.goto(f"{gateway.url}/#/{path}")
        expect(page.locator("#view")).to_contain_text(words)


def test_300_queues_are_filtered_sorted_paged_and_linked(page, gateway, shared_client, queue_name):
    names = [f"{queue_name}-{n:03}" for n in range(300)]
    with ThreadPoolExecutor(16) as pool:
        queues = list(pool.map(shared_client.create_queue, names))
        queues[222].enqueue_many(["later"] * 2)
        queues[111].enqueue("later", delay=3600)
        page.goto(gateway.url)
        page.get_by_label("Filter the queues").fill(queue_name)
        shown = page.locator("#queues td:first-child a")
        expect(shown).to_have_text(names[:50])
        link(page, "Next").click()
        page.reload()
        expect(shown).to_have_text(names[50:100])
        expect(page.get_by_label("Pages")).to_contain_text("51\N{EN DASH}100 of 300")
        expect(page.get_by_label("Filter the queues")).to_have_value(queue_name)
        link(page.locator("thead"), "Ready").click()
        expect(shown.first).to_have_text(names[222])

        page.set_viewport_size(PHONE)
        link(page.locator("thead"), "Delayed").click()
        expect(shown.first).to_have_text(names[111])
        counts = page.locator("#queues tbody tr:first-child .figure").filter(visible=True)
        expect(counts).to_have_count(8)
        expect(counts.nth(2)).to_have_text("1")
        assert all(each.bounding_box()["x"] < 300 for each in counts.all())
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        list(pool.map(lambda queue: queue.delete(), queues))


def test_the_keyboard_is_enough_and_keeps_its_place_through_updates(page, gateway, queue):
    queue.enqueue("message")
    page.goto(gateway.url)
    expect(page.locator("#queues")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type(queue.name[:14])
    expect(page.locator("#queues tbody tr")).to_have_count(1)

    def go_to(target):
        for _ in range(20):
            if target.evaluate("node => node === document.activeElement"):
                break
            page.keyboard.press("Tab")
        expect(target).to_be_focused()

    go_to(link(page, queue.name))
    page.keyboard.press("Enter")
    go_to(page.get_by_role("button", name="Purge"))
    queue.enqueue("another")
    expect(link(page, "Messages 2")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Go back")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_report(page, f"Cancelled 2 messages of {queue.name}.")


def test_limits_and_tenants_are_shown_and_a_limit_is_changed(page, gateway, queue):
    queue.configure(concurrency=1, tenant_rate=(9, 0.5), jitter=0.25)
    queue.enqueue_many(Item("work", tenant=name) for name in ["acme", "acme", "globex"])
    queue.dequeue()
    page.goto(f"{gateway.url}/#/queues?show=limited&q={queue.name}")
    expect(page.locator("#queues tbody")).to_contain_text("Deliveries to a tenant: 9 in 0.5 s")
    page.goto(f"{gateway.url}/#/queues/{queue.name}?tab=limits")
    expect(page.locator("#marks")).to_have_text("held back by concurrency")
    expect(page.locator("#tenants td")).to_have_text(["acme", "2", "1", "globex", "1", "0"])
    expect(page.locator("#settings")).to_contain_text("25%")

    press(page, "Set limits")
    page.get_by_label("Held at once").fill("")
    page.get_by_label("Deliveries", exact=True).fill("50")
    press(page.get_by_role("dialog"), "Set limits")
    expect(page.locator("#parts dd")).to_have_text(["50 in 1 s", "9 in 0.5 s"])
    assert queue.dequeue() is not None


def test_topics_and_schedules_are_shown_and_ended(page, gateway, shared_client, queue):
    topic = shared_client.create_topic(queue.name)
    topic.subscribe(queue, where={"region": [MARKUP]})
    topic.publish("event")
    page.goto(f"{gateway.url}/#/topics?q={topic.name}")
    expect(page.locator("#topics td")).to_have_text([topic.name, "1", "1", "0", "0", "0 B"])
    link(page, topic.name).click()
    expect(page.locator("#subscriptions code")).to_contain_text("<b>bold</b>")
    confirm(page, page, "Unsubscribe")
    expect(page.locator("#list")).to_contain_text("No queue is subscribed.")
    assert topic.subscriptions() == []

    name = f"{queue.name} {MARKUP}"
    shared_client.schedule(name, queue, "report", cron="@yearly", timezone="Asia/Tokyo")
    page.goto(f"{gateway.url}/#/schedules?q={queue.name}")
    expect(page.locator("#schedules b")).to_have_text(name)
    expect(page.locator("#schedules tbody")).to_contain_text("Asia/Tokyo")
    confirm(page, page, "Delete")
    expect_report(page, f"Deleted the schedule {name}.")
    assert name not in [each["name"] for each in shared_client.schedules()]


def test_a_key_signs_in_and_acts_over_tls(page, shared_cluster, queue, keys_file, tmp_path):
    certificate, key = write_certificate(tmp_path / "tls")
    flags = ["--access-keys", keys_file, "--tls-cert", certificate, "--tls-key", key]
    with Gateway(shared_cluster.address, *flags) as gateway:
        page.goto(f"{signed_in(gateway, KEY)}/#/queues/{queue.name}")
        press(page, "Pause")
        expect_report(page, f"Paused {queue.name}.")
        assert page.url.startswith("https://")
        assert queue.stats()["paused"]


def test_a_read_only_key_sees_charts_and_no_buttons(page, locked_gateway, queue):
    page.goto(f"{signed_in(locked_gateway, 'viewer')}/#/queues/{queue.name}")
    expect(page.locator("#visitor")).to_contain_text("viewer, read-only")
    depth, rate = page.get_by_label("Depth"), page.get_by_label("Messages a second")
    expect(depth.locator("b")).to_have_text(["0", "0", "0"])

    queue.enqueue_many([b"message"] * 1501)
    queue.dequeue()
    expect(depth.locator("b")).to_have_text(["1,500", "1", "0"])
    # The line of ready messages climbs from the floor to three quarters of 2,000.
    line = depth.locator("[data-tone=blue] .line").get_attribute("d")
    heights = [float(height) for height in re.findall(r",([0-9.]+)", line)]
    assert (heights[0], heights[-1]) == (100, 25)
    assert rate.locator("[data-tone=blue] .line").evaluate("line => line.getBBox().y") < 100
    expect(page.locator(".messages > li")).to_have_count(20)
    expect(page.locator("#view").get_by_role("button")).to_have_count(0)


def test_lost_nodes_a_lost_master_and_a_lost_gateway_turn_up(page, tmp_path):
    with (
        local_cluster(tmp_path, 2, ["--dead-after", "700ms"]) as cluster,
        Client(cluster.address) as client,
        Gateway(cluster.address) as gateway,
    ):
        verdict, states = page.locator("#verdict-title"), page.locator("#nodes .pill")
        page.goto(f"{gateway.url}/#/cluster")
        expect(verdict).to_have_text("The data is safe")
        expect(page.locator("#masters")).to_contain_text(f"leader{cluster.address}")
        cluster._processes.kill("node-1")
        expect(verdict).to_have_text("1 of 2 nodes is down")
        expect(page.locator("#verdict-detail")).to_have_text("No data is at risk.")
        cluster._processes.kill("node-2")
        expect(verdict).to_have_text("No node is up")
        expect(page.locator("#verdict")).to_have_attribute("data-tone", "bad")

        cluster._processes.start("node-1", "node-2")
        expect(states).to_have_text(["up", "up"])
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda n: client.create_queue(f"q{n}").enqueue(large(b"x")), range(135)))
        cluster._processes.kill("node-2")
        expect(verdict).to_have_text("The data is not safe")
        expect(page.locator("#warnings")).to_contain_text("add nodes")
        expect(page.locator("#repair")).to_be_visible()
        cluster._processes.kill("node-1")
        group = page.locator("#warnings summary")
        expect(group).to_have_text("101 warnings about messages with no living copy")
        assert page.locator("#verdict").bounding_box()["height"] < 150
        group.click()
        expect(page.locator("#warnings details li").first).to_be_visible()

        cluster._processes.kill("master")
        with ThreadPoolExecutor() as pool:
            health, metrics = pool.map(partial(fetch, gateway.url), ["/healthz", "/metrics"])
        assert (health.status, health.text) == (503, "the master cannot be reached\n")
        assert "blizzard_master_reachable 0.0" in metrics.text
        assert "blizzard_safe" not in metrics.text
        expect(verdict).to_have_text("The master cannot be reached")
        expect(page.locator("#view")).to_have_class("stale")

        cluster._processes.start("master", "node-1", "node-2")
        expect(verdict).to_have_text("The data is safe")
        expect(page.locator("#repair")).to_be_hidden()
        assert gateway.stop() == 0
        expect(verdict).to_have_text("The gateway cannot be reached")


def test_a_failover_is_seen_and_the_page_goes_on_working(page, tmp_path, etcd):  # noqa: F811
    with closing(Group(tmp_path, ["--etcd", etcd.url], masters=2)) as group:
        group.start_all()
        with Gateway(group.address) as gateway, Client(group.address) as client:
            client.create_queue("orders").enqueue("order 17")
            page.goto(f"{gateway.url}/#/cluster")
            expect(page.locator("#masters .pill")).to_have_text(["leader", "standby"])
            for card, count in (("masters", 2), ("nodes", 3), ("clients", 1)):
                tiles = page.locator(f"#{card} li", has_text=f"Release {__version__}")
                expect(tiles).to_have_count(count)
            group.kill(leader := group.settle())
            (heir,) = (address for name, address in group.masters.items() if name != leader)
            expect(page.locator("#takeover")).to_contain_text(f"The master at {heir} took over")
            expect(page.locator("#masters")).to_contain_text(f"leader{heir}")
            page.goto(f"{gateway.url}/#/queues/orders")
            confirm(page, page, "Purge")
            expect_report(page, "Cancelled 1 message of orders.")


@pytest.fixture
def other_site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://other.test:{server.server_port}"
        server.shutdown()


def test_another_sites_page_cannot_redrive_frame_or_rebind(page, gateway, queue, other_site):
    queue.enqueue(b"letter")
    queue.dequeue().reject("no")
    page.goto(other_site)

    redrive = f"{gateway.url}/api/redrive?queue={queue.name}"
    before = refusals(gateway)
    page.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})", redrive)
    assert refusals(gateway) == before + 1, "the browser did send it"
    assert queue.stats()["dead"] == 1

    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f'<iframe src="{gateway.url}"></iframe>')

    assert page.goto(gateway.url.replace("127.0.0.1", "other.test")).status == 403


def refusals(gateway):
    series = 'blizzard_gateway_page_requests_total{status="403"} '
    lines = fetch(gateway.url, "/metrics").text.splitlines()
    return sum(float(line.removeprefix(series)) for line in lines if line.startswith(series))
