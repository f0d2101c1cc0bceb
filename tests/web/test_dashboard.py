"""The traffic dashboard in Chromium: inside the UI, beside a running job, and as a file."""

import re
import urllib.request
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.servers import running
from tests.web.support import BROWSER_AGENT, MARKUP, Nginx, access_line, links_of

ODD_PATH = "/</script><img/src=x/onerror=alert(1)><!--'&amp;$head"
FIRST_DAY = datetime(2024, 3, 1, 10)


def made_up_log():
    """1 to 7 March: one visitor a day, who bounces. 8 to 14 March: also a second, with three pages in 4 minutes."""
    for day in range(14):
        time = FIRST_DAY + timedelta(day)
        yield access_line(time, "/", site="a.example")
        for step, path in enumerate(["/", "/shop", ODD_PATH] if day >= 7 else []):
            referrer = "-" if step else "https://search.example/?q=bread"
            yield access_line(time + timedelta(minutes=2 * step), path, "192.0.2.2", referrer, site="b.example")
    for number in range(12):
        yield access_line(time, f"/gone-{number}{ODD_PATH}", status=404, site="a.example")
    yield access_line(time, agent=f"{MARKUP} Googlebot/2.1", site="a.example")
    yield access_line(datetime(2099, 1, 1), site="a.example")


@pytest.fixture(scope="module")
def shop(shared_cli):
    with shared_cli() as cli:
        log = cli.write("access.log", "".join(made_up_log()))
        server = cli.start("ui", "--port", 0)
        cli("traffic", log, "--name", "shop", "--html", "all.html")
        cli("traffic", "--name", "shop", "--since", "2024-03-08", "--site", "a.example", "--html", "part.html")
        reader = links_of(server, 2)[1]
    return SimpleNamespace(reader=reader, url=f"{reader.url}#/traffic/shop", folder=cli.folder)


def headline(page):
    return page.get_by_role("region", name="Headline figures").locator(".figure b")


def rows(place):
    return place.locator("tbody tr")


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def expect_rows(place, *wanted):
    expect(rows(place)).to_have_text(
        [re.compile(r"^\s*" + r"\s*".join(map(re.escape, row)) + r"\s*$") for row in wanted]
    )


def check_last_week(page):
    """The served page and the exported file must both pass."""
    expect(headline(page)).to_have_text(["21", "21", "35", "1.67", "67%", "1m 20s"])
    expect(page.get_by_text("dated in the future: 1 page view")).to_be_visible()
    page.get_by_label("Period", exact=True).select_option("7d")
    expect(headline(page)).to_have_text(["14", "14", "28", "2", "50%", "2m 0s"])
    expect(page.get_by_role("button", name="Page views").locator(".good")).to_have_text("↑ 300%")
    expect(page.get_by_role("button", name="Bounce rate").locator(".good")).to_have_text("↓ 50%")
    page.get_by_role("button", name="Page views").click()
    page.get_by_role("group", name="Page views by day").press("ArrowLeft")
    expect(page.locator(".tooltip strong")).to_contain_text("14 Mar 2024")
    expect(page.locator(".tooltip b")).to_have_text(["4", "1"])

    pages = card(page, "Pages")
    expect_rows(pages, ("/", "14", "14"), (ODD_PATH, "7", "7"), ("/shop", "7", "7"))
    pages.get_by_role("button", name="Exit").click()
    expect_rows(pages, ("/", "7", "7"), (ODD_PATH, "7", "7"))
    expect_rows(card(page, "Depth"), ("1 view", "7"), ("2 views", "0"), ("3 views", "7"))
    expect_rows(card(page, "Sites"), ("b.example", "21", "7"), ("a.example", "7", "7"))
    for title, text in ("Referrers", "search.example"), ("Devices", "Firefox"), ("Bots", "Googlebot"):
        expect(card(page, title)).to_contain_text(text)

    pages.get_by_role("link", name=ODD_PATH).click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading")).to_have_text(ODD_PATH)
    expect(dialog.locator(".figure b")).to_have_text(["7", "7", "0", "7"])
    page.keyboard.press("Escape")

    responses = card(page, "Responses")
    responses.get_by_role("button", name="404s").click()
    responses.get_by_role("button", name="Show more").click()
    expect(rows(dialog)).to_have_count(12)
    dialog.get_by_role("searchbox").fill("GONE-11")
    expect_rows(dialog, (f"/gone-11{ODD_PATH}", "1"))


def test_the_served_dashboard(shop, page):
    page.goto(shop.reader.url)
    page.get_by_role("link", name="Traffic dashboard").click()
    check_last_week(page)


def test_the_exported_file_is_the_same_and_needs_no_network(shop, page):
    requests = []
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url))
    page.goto((shop.folder / "all.html").as_uri())
    check_last_week(page)
    assert [url for url in requests if not url.startswith("data:")] == [(shop.folder / "all.html").as_uri()]
    assert page.evaluate("[...document.fonts].map(font => font.status)") == ["loaded"]


def test_an_export_holds_only_its_range_and_site(shop, page):
    text = (shop.folder / "part.html").read_text()
    assert not any(
        other in text for other in ("b.example", "/shop", '"date":"2024-03-07"', "192.0.2.", str(shop.folder))
    )
    page.goto((shop.folder / "part.html").as_uri())
    expect(headline(page).nth(2)).to_have_text("7")


def test_ranges_and_sites_on_a_phone(shop, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(shop.url)
    views = headline(page).nth(2)
    expect(views).to_have_text("35")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_title("Choose dates").click()
    page.get_by_label("From", exact=True).fill("2024-03-08")
    page.get_by_label("To", exact=True).fill("2024-03-08")
    page.keyboard.press("Enter")
    expect(views).to_have_text("4")
    expect(page.get_by_role("group", name="Visitors by hour")).to_be_visible()
    page.get_by_label("Previous period").click()
    expect(views).to_have_text("1")
    page.get_by_label("Site", exact=True).select_option("b.example")
    expect(page.get_by_text("No page views in this range")).to_be_visible()
    page.go_back()
    expect(views).to_have_text("1")

    page.evaluate("location.hash = '#/traffic/shop?since=2024-03-04'")
    expect(page.get_by_role("button", name="Page views")).to_contain_text("3 in the 3 days before")
    page.evaluate("location.hash = '#/traffic/shop?since=2024-03-09&until=2024-03-01'")
    expect(page.get_by_text("before it begins")).to_be_visible()
    page.get_by_role("link", name="Back to the usual range").click()
    expect(views).to_have_text("35")


def test_any_range_of_dates_is_answered(shop):
    for query, pv in (
        ("since=0001-01-01&until=2024-03-01", 1),
        ("since=9999-12-31&until=9999-12-31", 0),
        ("since=2099-01-01", 1),
    ):
        assert shop.reader.ask(f"api/traffic/shop?{query}").json["view"]["totals"]["pv"] == pv
    assert shop.reader.ask("api/traffic/shop?since=yesterday").status == 400


def test_stored_results_are_served_until_ctrl_c(shop, shared_cli, page):
    with shared_cli() as cli:
        server = cli.start("traffic", "--name", "shop", "--ui", "--port", 0, "--since", "2024-03-08")
    links_of(server, 2)
    page.goto(re.search(r"http\S+", server.stderr)[0])
    expect(headline(page).nth(2)).to_have_text("28")
    server.interrupt()
    expect(page.get_by_role("alert")).to_contain_text("The server doesn't answer")
    expect(headline(page).nth(2)).to_have_text("28")


@pytest.mark.parametrize("name", [[], ["--name", "live"]], ids=["temporary", "named"])
def test_following_a_real_nginx_through_rotation(cli, page, tmp_path, name):
    with running(Nginx, tmp_path, "location / { return 200 hello; }") as nginx:

        def visit(path, agent=BROWSER_AGENT):
            request = urllib.request.Request(f"http://127.0.0.1:{nginx.port}{path}", headers={"User-Agent": agent})
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

        job = cli.start("traffic", nginx.access_log, "--follow", "--ui", "--port", 0, *name)
        page.goto(links_of(job, 1)[0].url)
        expect(page.get_by_text("No lines have been read")).to_be_visible()
        visit("/before")
        expect(page.get_by_text("1 visitor in the last 5 minutes")).to_be_visible()
        page.get_by_role("link", name="/before").click()

        nginx.rotate()
        job.until(nginx.access_log.exists, "a new log")
        # Within the same second an equal line would make the new log a longer state of the old one.
        visit("/before?again")
        visit("/after", f"{BROWSER_AGENT} Other/1.0")
        expect(page.get_by_role("dialog").locator(".figure b").nth(1)).to_have_text("2")
        page.keyboard.press("Escape")
        expect(headline(page).nth(2)).to_have_text("3")
        expect(page.get_by_text("2 visitors in the last 5 minutes")).to_be_visible()
        job.interrupt()
