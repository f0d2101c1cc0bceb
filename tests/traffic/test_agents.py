import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from waterspout.traffic.counting.agents import describe

WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/124.0.6367.82"
PEOPLE = {
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Safari/537.36 Edg/124.0.2478.51": "Edge/Windows/Desktop",
    f"Mozilla/5.0 (Linux; Android 14; Pixel 8) {WEBKIT} Mobile Safari/537.36": "Chrome Mobile/Android/Phone",
    f"Mozilla/5.0 (Linux; Android 9; CUBOT) {WEBKIT} Mobile Safari/537.36": "Chrome Mobile/Android/Phone",
    f"Mozilla/5.0 (Linux; Android 13; SM-X700) {WEBKIT} Safari/537.36": "Chrome/Android/Tablet",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 14.4; rv:125.0) Gecko/20100101 Firefox/125.0": "Firefox/Mac OS X/Desktop",
    "Mozilla/5.0 (Windows NT 6.1; Trident/7.0; rv:11.0) like Gecko": "IE/Windows/Desktop",
    "Mozilla/5.0": "Unknown/Unknown/Unknown",
    "": "Unknown/Unknown/Unknown",
}
BOTS = {
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)": "bingbot",
    "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)": "YandexBot",
    "curl/8.5.0": "curl",
    "Wget/1.21": "Wget",
    "python-requests/2.31.0": "python-requests",
    "Mozilla/5.0 (compatible; NeverHeardOfBot/0.1)": "NeverHeardOfBot",
    "Mozilla/5.0 (compatible; Unheard/0.1; +https://unheard.example/)": "Unheard",
}


@pytest.mark.parametrize("agent", PEOPLE)
def test_people(agent):
    (found,) = describe([agent])
    assert (found.bot, "/".join(found[1:])) == (None, PEOPLE[agent])


def test_bots_by_name():
    assert [found.bot for found in describe(list(BOTS))] == list(BOTS.values())


def test_every_example_of_the_list_is_a_bot():
    agents = [agent for entry in CRAWLER_USER_AGENTS_DATA for agent in entry["instances"]]
    assert [agent for agent, found in zip(agents, describe(agents), strict=True) if not found.bot] == []
