"""The topology pages in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.servers import running
from tests.servers.process import free_ports
from tests.web.support import MARKUP, SLOW_BOLT, Nginx, links_of
from waterspout.web.serving import serving_dashboard, serving_ui
from waterspout.web.tokens import Tokens

TABS = ["Overview", "Workers", "Errors", "Dead letters", "Logs", "Peek"]


def open_tab(page, title):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=title).click()


def press(page, name, inside=None):
    (inside or page).get_by_role("button", name=name, exact=True).click()


def let_refresh(page):
    """Returns once a new status has been drawn."""
    for _ in range(2):
        page.wait_for_event("response", lambda response: re.search(r"api/topologies/\w+$", response.url))


def test_from_the_list_to_every_view(ui, page):
    page.goto(ui.operator.url)
    page.get_by_role("link", name="live").click()
    assert "token" not in page.url
    expect(page.locator(".node.bottleneck b")).to_have_text(SLOW_BOLT)
    expect(page.locator(".edge")).to_have_text([re.compile(r"[1-9].*/s\s*shuffle"), re.compile(r"/s\s*fields: number")])
    expect(page.locator(".chart canvas")).to_have_count(2)
    page.get_by_role("group", name="Throughput").press("ArrowLeft")
    expect(page.locator(".tooltip")).to_contain_text(SLOW_BOLT)

    expect(page.get_by_role("group", name="Streams").locator("tbody tr")).to_have_count(2)
    page.locator(".node.bottleneck").press("Enter")
    expect(page.get_by_role("heading", name=f"Latency of {SLOW_BOLT}")).to_be_visible()
    expect(page.get_by_role("region", name="Counters and gauges")).to_contain_text('odd "name"')

    page.locator(".edge").first.click()
    expect(page.get_by_role("group", name="Tuples")).to_contain_text("</script><img")
    page.get_by_label("Stream").select_option(label=f"{SLOW_BOLT} · never")
    expect(page.get_by_text("No tuples yet")).to_be_visible()

    open_tab(page, "Errors")
    page.locator("summary", has_text=f"ValueError: secret {MARKUP}").press("Enter")
    expect(page.locator("details[open] pre")).to_contain_text("Traceback")
    open_tab(page, "Dead letters")
    expect(page.get_by_role("cell", name=f'{{"number": 3, "text": "{MARKUP}"}}')).to_be_visible()
    open_tab(page, "Workers")
    for table, rows in ("Workers", 1), ("Executors", 3), ("Tasks", 6):
        expect(page.get_by_role("group", name=table).locator("tbody tr")).to_have_count(rows)

    page.reload()
    expect(page.get_by_role("button", name="Kill")).to_be_visible()


def test_logs_are_followed_searched_and_left_alone_while_read(ui, page):
    page.goto(f"{ui.operator.url}#/topologies/live/logs")
    records, pane, follow = page.locator(".record pre"), page.get_by_role("log"), page.get_by_label("Follow")
    expect(records.nth(60)).to_be_attached()
    expect(records.last).not_to_have_text(records.last.inner_text())
    expect(records.last).to_be_in_viewport()

    pane.evaluate("pane => pane.scrollTop = 100")
    expect(follow).not_to_be_checked()
    last = records.last.inner_text()
    let_refresh(page)
    assert (records.last.inner_text(), pane.evaluate("pane => pane.scrollTop")) == (last, 100)

    page.get_by_label("Search the log").fill("SAW 7 </script><img src=x onerror=alert(")
    expect(records).to_have_text([f"saw 7 {MARKUP}"])
    expect(page.locator("mark")).to_have_text("saw 7 </script><img src=x onerror=alert(")
    page.get_by_label("Level").select_option("ERROR")
    expect(page.get_by_text("No records match")).to_be_visible()


def test_selected_text_stays(ui, page):
    page.clock.install()
    page.goto(f"{ui.operator.url}#/topologies/live")
    cell = page.get_by_role("group", name="Components").locator("td").nth(1)
    cell.select_text()
    expect(page.get_by_text("Paused while text is selected")).to_be_visible()
    selected = page.evaluate("getSelection().toString()")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.clock.run_for(5000)
    assert page.evaluate("getSelection().toString()") == selected == cell.inner_text()
    assert not requests
    page.get_by_role("heading", name="Components").click()
    expect(cell).not_to_have_text(selected)


def test_steering(own_run, page):
    tokens = Tokens.drawn()
    with serving_ui(tokens, port=0) as address:
        page.goto(f"{address.link(tokens.operator)}#/topologies/own")
        status, dialog = page.locator(".status"), page.get_by_role("dialog")
        for button, word in ("Deactivate", "inactive"), ("Activate", "active"):
            press(page, button)
            expect(status).to_have_text(word)
            expect(page.locator("[aria-busy=true]")).to_have_count(0)
            assert own_run.status()["status"] == word

        press(page, "Rebalance")
        dialog.get_by_label("constructor").fill("5000")
        press(page, "Rebalance", dialog)
        expect(dialog.get_by_role("alert")).to_contain_text("5000")
        dialog.get_by_label("constructor").fill("3")
        let_refresh(page)
        expect(dialog.get_by_label("constructor")).to_be_focused()
        page.keyboard.press("Enter")
        expect(dialog).to_have_count(0)
        assert [one["executors"] for one in own_run.status()["components"]] == [1, 1, 3]

        press(page, "Kill")
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="Kill")).to_be_focused()
        assert own_run.is_running()
        press(page, "Kill")
        press(page, "Kill", dialog)
        expect(status).to_have_text("killed")
        expect(dialog).to_have_count(0)
        for tab in TABS:
            open_tab(page, tab)
        expect(page.get_by_text("Nothing to peek at")).to_be_visible()
        press(page, "Start")
        expect(status).to_have_text("active")
    expect(page.get_by_role("alert")).to_contain_text("The server doesn't answer")


def test_a_read_only_link_offers_figures_only(ui, page):
    page.goto(f"{ui.reader.url}#/topologies/live/logs")
    expect(page.get_by_text("A read-only link shows figures only")).to_be_visible()
    expect(page.locator(".tabs a")).to_have_text(["Overview", "Workers"])
    expect(page.locator("main button")).to_have_count(0)


def test_without_a_token_or_with_a_wrong_name(ui, page):
    page.goto(ui.operator.base)
    expect(page.get_by_role("heading")).to_have_text("This page needs its token")
    page.goto(f"{ui.operator.url}#/topologies/liev")
    expect(page.get_by_text("Did you mean 'live'?")).to_be_visible()


def test_a_dashboard_on_the_same_port_leaves_the_token_of_the_ui_alone(page, tmp_path):
    tokens, (port,) = Tokens.drawn(), free_ports(1)
    with serving_ui(tokens, port=port) as address:
        page.goto(address.link(tokens.operator))
        expect(page.get_by_text("No topologies yet")).to_be_visible()
    with serving_dashboard(tmp_path / "none.sqlite", None, port=port) as link:
        page.goto(link)
        expect(page.get_by_text("No lines have been read")).to_be_visible()
        assert "token" not in page.url
    with serving_ui(tokens, port=port) as address:
        page.goto(address.url)
        expect(page.get_by_text("No topologies yet")).to_be_visible()
        expect(page.get_by_text("Read-only")).to_have_count(0)


def test_on_a_dark_phone(ui, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{ui.operator.url}#/topologies/live")
    for tab, content in zip(TABS, [".node", "td", "summary", "td", ".record", "td"], strict=True):
        open_tab(page, tab)
        expect(page.locator(".tabs [aria-current]")).to_contain_text(tab)
        expect(page.locator(content).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, tab
    expect(page.locator("html")).to_have_css("background-color", "rgb(13, 18, 25)")
    press(page, "Switch to light")
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(245, 247, 250)")


@pytest.mark.parametrize("proxy", ["/;", "; proxy_set_header Host $host;"], ids=["path taken off", "path left on"])
def test_behind_nginx_under_a_sub_path(ui, shared_cli, page, tmp_path, proxy):
    inner_port, outer_port = free_ports(2)
    # Chromium takes every name under .localhost for loopback, while the server knows this one only from the option.
    public_url = f"http://storms.localhost:{outer_port}/ops/ui/"
    with shared_cli() as cli:
        operator, _ = links_of(cli.start("ui", "--port", inner_port, "--public-url", public_url), 2)
    location = f"location /ops/ui/ {{ proxy_pass http://127.0.0.1:{inner_port}{proxy} }}"
    with running(Nginx, tmp_path, location, outer_port):
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{operator.url}#/topologies/live")
        press(page, "Rebalance")
        page.get_by_role("dialog").get_by_label("constructor").fill("5000")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("5000")
        assert all(url.startswith(public_url) for url in requests)
        assert [cookie["path"] for cookie in page.context.cookies()] == ["/ops/ui"]
