import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.support import Commands, require, wait_for
from tests.web.support import APP, links_of
from waterspout.control import Run

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def shared_cli(tmp_path_factory):
    """Like `cli`, but its state folder and its processes last for the module."""
    folder = tmp_path_factory.mktemp("web")
    commands = Commands(folder)

    @contextmanager
    def at_home():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("WATERSPOUT_HOME", str(folder / "home"))
            yield commands

    yield at_home
    commands.end_all()


@pytest.fixture(scope="module")
def ui(shared_cli):
    """`waterspout ui` beside a running topology "live", which has a dead letter by now."""
    with shared_cli() as cli:
        cli.start("run", cli.write("app.py", APP), "--name", "live")
        operator, reader = links_of(cli.start("ui", "--port", 0), 2)
    wait_for(lambda: [one for one in operator.ask("api/topologies").json if one["dead_letters"]], "a dead letter")
    return SimpleNamespace(operator=operator, reader=reader)


@pytest.fixture
def own_run(cli):
    """A topology "own" that the test may steer."""
    cli("submit", cli.write("app.py", APP), "own")
    run = Run("own")
    yield run
    run.kill(0)


# Playwright keeps an event loop running in this thread, which must be gone before other modules' tests.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "Chromium is not on PATH. On Debian: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, the security policy blocks something, or users' text becomes markup."""
    # A zone far from UTC shows whether the log's days get shifted.
    context = browser.new_context(timezone_id="Pacific/Honolulu")
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: "Failed to load resource" not in line.text and faults.append(line.text))
    yield page
    injected = page.locator("#injected, img").count()
    context.close()
    assert not faults
    assert not injected
