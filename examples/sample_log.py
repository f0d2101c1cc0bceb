"""Writes a made-up access log of a small bakery's site: python examples/sample_log.py FILE [--days N] [--end DATE]

The same seed and end date give the same file. Addresses and names come from the ranges reserved for examples.
"""

import argparse
import random
from datetime import UTC, date, datetime, timedelta

SITE = "crumb.example"
RECIPES = ["sourdough", "focaccia", "rye-bread", "cinnamon-buns", "bagels", "brioche", "pretzels", "ciabatta", "pita"]
PAGES = {"/": 30, "/recipes/": 12, "/shop/": 9, "/shop/starter-kit": 6, "/classes": 5, "/about": 3, "/contact": 2}
PAGES |= {f"/recipes/{name}": 24 / rank for rank, name in enumerate(RECIPES, 1)}
ASSETS = ["/static/site.css", "/static/site.js", "/static/loaf.webp", "/favicon.ico"]
BROKEN_LINKS = {"/recipes/sour-dough": 5, "/blog/2019/opening-day": 2, "/shop/gift-card": 3}
PROBES = ["/wp-login.php", "/.env", "/admin/config.php"]
REFERRERS = {
    "-": 34,
    "https://www.search.example/": 38,
    "https://pins.example/board/bread": 11,
    "https://forum.example/t/first-loaf/812": 7,
    "https://mail.example/": 6,
    "https://video.example/watch?v=knead": 4,
}
WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0"
SAFARI = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1"
BROWSERS = {
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Safari/537.36": 22,
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Safari/537.36 Edg/131.0.0.0": 6,
    f"Mozilla/5.0 (Linux; Android 10; K) {WEBKIT} Mobile Safari/537.36": 24,
    f"Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) {SAFARI} Mobile/15E148 Safari/604.1": 27,
    f"Mozilla/5.0 (iPad; CPU OS 18_1 like Mac OS X) {SAFARI} Mobile/15E148 Safari/604.1": 5,
    f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) {SAFARI} Safari/605.1.15": 10,
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0": 6,
}
BOTS = {
    "Mozilla/5.0 (compatible; Googlebot/2.1)": 10,
    "Mozilla/5.0 (compatible; bingbot/2.0)": 5,
    "Mozilla/5.0 (compatible; GPTBot/1.2)": 6,
    "Mozilla/5.0 (compatible; AhrefsBot/7.0)": 3,
    "python-requests/2.32.3": 2,
}
BUSY_HOURS = dict(enumerate([2, 1, 1, 1, 1, 2, 4, 7, 9, 10, 10, 9, 9, 8, 8, 8, 9, 11, 13, 14, 12, 9, 6, 3]))


def pick(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def visit(rng, midnight, is_featured):
    """One person's requests, as (time, address, method, path, status, referrer, agent)."""
    person = rng.randrange(3000)
    address, agent = f"2001:db8::{person:x}", pick(random.Random(person), BROWSERS)
    time = midnight + timedelta(hours=pick(rng, BUSY_HOURS), seconds=rng.randrange(3600))
    path, referrer = pick(rng, BROKEN_LINKS if rng.random() < 0.02 else PAGES), pick(rng, REFERRERS)
    if is_featured:
        path, referrer = "/recipes/focaccia?utm_source=news", "https://news.example/weekend-baking"
    for asset in rng.sample(ASSETS, rng.randrange(3)):
        yield time, address, "GET", asset, rng.choice([200, 200, 304]), f"https://{SITE}{path}", agent
    while True:
        status = 404 if path in BROKEN_LINKS else 500 if rng.random() < 0.002 else 200
        yield time, address, "GET", path, status, referrer, agent
        time += timedelta(seconds=5 + rng.expovariate(1 / 80))
        if path == "/shop/starter-kit" and rng.random() < 0.2:
            yield time, address, "POST", "/shop/cart", 302, f"https://{SITE}{path}", agent
        if rng.random() < 0.45:
            return
        path, referrer = pick(rng, PAGES), f"https://{SITE}{path}"


def crawl(rng, midnight):
    agent, time = pick(rng, BOTS), midnight + timedelta(seconds=rng.randrange(86_400))
    path = rng.choice(PROBES) if agent.startswith("python") else rng.choice(["/robots.txt", *PAGES])
    return time, f"198.51.100.{list(BOTS).index(agent) + 1}", "GET", path, 404 if path in PROBES else 200, "-", agent


def requests(rng, end, days):
    for age in reversed(range(days)):
        midnight = datetime(end.year, end.month, end.day, tzinfo=UTC) - timedelta(age)
        # The site grows, is busier at weekends, and was once in the news.
        usual = round(320 * 0.99**age * (1.35 if midnight.weekday() >= 5 else 1) * rng.uniform(0.9, 1.1))
        featured = {11: 380, 10: 140, 9: 40}.get(age, 0)
        for number in range(usual + featured):
            yield from visit(rng, midnight, is_featured=number >= usual)
        for _ in range(rng.randrange(120, 200)):
            yield crawl(rng, midnight)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--days", type=int, default=35)
    parser.add_argument("--end", type=date.fromisoformat, default=date.today() - timedelta(1), help="the last day")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with open(options.file, "w") as file:
        for time, address, method, path, status, referrer, agent in sorted(requests(rng, options.end, options.days)):
            if time.date() <= options.end:
                size = rng.randrange(2_000, 60_000) if status == 200 else 0
                request = f'[{time:%d/%b/%Y:%H:%M:%S %z}] "{method} {path} HTTP/2.0" {status} {size}'
                file.write(f'{SITE}:443 {address} - - {request} "{referrer}" "{agent}"\n')


if __name__ == "__main__":
    main()
