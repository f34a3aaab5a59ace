"""The dashboard in headless Chromium."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from blizzard import Client
from tests.gateway.calls import KEY, SECRET, fetch
from tests.gateway.running import Gateway
from tests.harness.processes import PATIENCE_SECONDS, drain, local_cluster

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# The browser can look up no name but this one, which stands for a site that points at loopback.
HOST_RULES = "MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
FASTER_TIMERS = "{ const real = setTimeout; setTimeout = (then, ms) => real(then, ms / 5); }"
MARKUP = '<img src=x onerror="window.ran = true"><script>window.ran = true</script><b>bold</b>'

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-gpu", "--disable-quic", f"--host-resolver-rules={HOST_RULES}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.add_init_script(FASTER_TIMERS)
        page, errors = context.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def look_up(page, id):
    page.get_by_label("Message id").fill(id)
    page.get_by_role("button", name="Find").click()


def test_a_dead_letter_is_shown_as_text_looked_up_and_redriven(page, gateway, queue):
    id = queue.enqueue(MARKUP, key=MARKUP)
    queue.enqueue(b"\xff" + b"x" * 5000)
    for message in queue.dequeue_many(2):
        message.reject(MARKUP)
    urls, complaints = [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{gateway.url}/#{queue.name}")

    letters = page.locator("#dead-letters li")
    expect(letters.locator("pre")).to_have_text([MARKUP, "\\xff" + "x" * 1999 + "…"])
    expect(letters.first.locator(".error")).to_have_text(MARKUP)
    letters.get_by_role("link", name=id).click()
    expect(page.locator("#message-state")).to_have_text("dead")
    expect(page.locator("#message dd", has_text=MARKUP)).to_have_count(2)
    assert page.locator("main img, main script, #dead b, #message b").count() == 0
    assert page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_role("button", name="Redrive 2 messages").click()
    expect(page.locator("#redrive-result")).to_have_text(f"Moved 2 messages back to {queue.name}.")
    expect(letters).to_have_count(0)
    assert drain(queue)[0] == MARKUP.encode()
    look_up(page, f" {id} ")
    expect(page.locator("#message-state")).to_have_text("done")
    assert not [text for text in complaints if "Content Security Policy" in text]
    assert all(url.startswith(gateway.url) for url in urls)
    look_up(page, MARKUP)
    expect(page.locator("#message-problem")).to_contain_text("is not a message id")


def test_a_shared_dead_queue_gives_back_only_the_chosen_queues_letters(
    page, gateway, shared_client, queue
):
    names = [f"{queue.name}-{side}" for side in "ab"]
    ours, theirs = (shared_client.create_queue(name, dead_queue=queue.name) for name in names)
    for source in (ours, theirs):
        source.enqueue(source.name)
        source.dequeue().reject("no")
    page.goto(f"{gateway.url}/#{ours.name}")
    expect(page.locator("#dead-letters pre")).to_have_text(names)
    expect(page.locator("#dead-note")).to_contain_text(f"They go to {queue.name}. Other queues")
    page.get_by_role("button", name="Redrive").click()
    expect(page.locator("#dead-letters pre")).to_have_text([theirs.name])
    assert (drain(ours), drain(theirs)) == ([ours.name.encode()], [])


def test_charts_follow_a_queue_behind_a_password(page, locked_gateway, queue):
    url = locked_gateway.url.replace("://", f"://{KEY}:{quote(SECRET, safe='')}@")
    page.goto(url)
    expect(page.locator("#queue-title")).to_be_visible()
    # Other tests' queues may push this one off the first page.
    if page.locator("#queue-filter").is_visible():
        page.locator("#queue-filter").fill(queue.name)
    page.get_by_role("link", name=queue.name).click()
    depth, rate = page.get_by_label("Depth"), page.get_by_label("Messages a second")
    expect(depth.locator("b")).to_have_text(["0", "0", "0"])

    queue.enqueue_many([b"message"] * 1501)
    held = queue.dequeue()
    expect(depth.locator("b")).to_have_text(["1,500", "1", "0"])
    # The line of ready messages climbs from the floor to three quarters of 2,000.
    line = depth.locator("[data-tone=blue] .line").get_attribute("d")
    heights = [float(height) for height in re.findall(r",([0-9.]+)", line)]
    assert (heights[0], heights[-1]) == (100, 25)
    assert rate.locator("[data-tone=blue] .line").evaluate("line => line.getBBox().y") < 100
    held.ack()


def test_a_killed_node_a_lost_master_and_a_lost_gateway_turn_up(page, tmp_path):
    with (
        local_cluster(tmp_path, 2, ["--dead-after", "700ms"]) as cluster,
        Client(cluster.address) as client,
        Gateway(cluster.address) as gateway,
    ):
        client.create_queue("orders").enqueue(b"order 17")
        verdict, states = page.locator("#verdict-title"), page.locator("#nodes .pill")
        page.goto(gateway.url)
        expect(verdict).to_have_text("The data is safe")
        expect(states).to_have_text(["up", "up"])
        expect(page.locator("#masters")).to_contain_text(f"leader{cluster.address}")

        cluster._processes.kill("node-2")
        expect(states.filter(has_text="dead")).to_have_count(1)
        expect(verdict).to_have_text("The data is not safe")
        expect(page.locator("#warnings")).to_contain_text("add nodes")
        expect(page.locator("#repair")).to_be_visible()

        cluster._processes.kill("master")
        with ThreadPoolExecutor() as pool:
            health, metrics = pool.map(partial(fetch, gateway.url), ["/healthz", "/metrics"])
        assert (health.status, health.text) == (503, "the master cannot be reached\n")
        assert "blizzard_master_reachable 0.0" in metrics.text
        assert "blizzard_safe" not in metrics.text
        expect(verdict).to_have_text("The master cannot be reached")
        expect(page.locator("#live")).to_have_class("stale")

        cluster._processes.start("master", "node-2")
        expect(verdict).to_have_text("The data is safe")
        expect(page.locator("#repair")).to_be_hidden()
        assert gateway.stop() == 0
        expect(verdict).to_have_text("The gateway cannot be reached")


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


def test_a_queues_limits_and_what_holds_it_back_are_described(page, gateway, queue):
    queue.configure(
        concurrency=1, tenant_concurrency=2, rate=(50, 1), tenant_rate=(9, 0.5), jitter=0.25
    )
    queue.enqueue_many([b"held", b"held back"])
    queue.dequeue()
    page.goto(f"{gateway.url}/#{queue.name}")
    description = page.locator("#queue-settings")
    expect(description).to_contain_text(
        "1 held at once · 2 held at once a tenant · 50 deliveries in 1 s · "
        "9 deliveries in 0.5 s a tenant · 25% jitter"
    )
    expect(description).to_contain_text("held back by concurrency")
