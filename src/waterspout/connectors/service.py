"""What every connector to an outside service needs: its extra, patience with an outage, and a bound on its memory."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging import Logger
from typing import TypeVar

from waterspout import Context, StateError, TopologyError, Transaction, WaterspoutError

T = TypeVar("T")

OUTAGE_SECONDS = 60
FORMAT_VERSION = 1
"""Of what connectors keep in checkpoints, and of the commit markers that they keep in their services."""
GATHERED_BYTES = 16 * 2**20


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wraps the imports of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise WaterspoutError(
            f"This connector needs the package {error.name}. Install it: pip install 'waterspout[{name}]'"
        ) from None


class Outage:
    """Bears with a service's failures until they have lasted `limit_seconds`, and then stops the run."""

    def __init__(self, service: str, limit_seconds: float, log: Logger) -> None:
        self.service = service
        self._limit_seconds = limit_seconds
        self._log = log
        self._since: float | None = None

    @property
    def request_seconds(self) -> float:
        """How long one request may take."""
        return min(max(self._limit_seconds / 2, 1), 30)

    def failed(self, cause: object, since: float) -> None:
        """A request that was made at the monotonic time `since` has failed."""
        cause = " ".join(str(cause).split()) or type(cause).__name__
        if self._since is None:
            self._since = since
            self._log.warning("%s is unavailable. Trying for %g s: %s", self.service, self._limit_seconds, cause)
        if time.monotonic() - self._since >= self._limit_seconds:
            raise WaterspoutError(f"{self.service} has been unavailable for {self._limit_seconds:g} s: {cause}")

    def over(self) -> None:
        if self._since is not None:
            self._log.info("%s is available again.", self.service)
            self._since = None

    def retry(self, request: Callable[[], T], passing: Callable[[Exception], bool]) -> T:
        """Repeat an idempotent request for as long as it fails with errors that may pass."""
        pause_seconds = 0.05
        while True:
            began = time.monotonic()
            try:
                result = request()
            except Exception as error:
                if not passing(error):
                    raise
                self.failed(error, began)
                time.sleep(pause_seconds)
                pause_seconds = min(pause_seconds * 2, 1)
            else:
                self.over()
                return result


class Allowance:
    """Bounds what a sink gathers between checkpoints, by having the next one taken early."""

    def __init__(self, context: Context, *, merges: bool = False) -> None:
        """A sink that `merges` writes by key gets more, since each checkpoint makes it write its keys again."""
        self._context = context
        self._most_bytes = GATHERED_BYTES * (4 if merges else 1)
        self.renew()

    def renew(self) -> None:
        self._spare_bytes = self._most_bytes

    def spend(self, size_bytes: int) -> None:
        """It never refuses or waits."""
        self._spare_bytes -= size_bytes
        if self._spare_bytes < 0:
            self._context.checkpoint_soon()
            self.renew()


def without_login(url: str, forbidden: str = "/?#") -> str:
    """The place that a URL names, for messages. A password may stand before the `@` or in the query."""
    login, _, place = url.partition("://")[2].rpartition("@")
    # A client would take part of such a password for the host or port, and quote it in its errors.
    if any(character in login for character in forbidden):
        raise TopologyError(f"In a URL's user and password, percent-encode {' '.join(forbidden)}, as in %2F for /.")
    return place.partition("?")[0]


def check_version(version: int, what: str, expected: int = FORMAT_VERSION) -> None:
    if version != expected:
        raise StateError(f"{what} has format {version}, and this Waterspout reads format {expected}. Upgrade it.")


def fenced(service: str, transaction: Transaction) -> WaterspoutError:
    return WaterspoutError(
        f"{service} refused a commit of incarnation {transaction.incarnation}: a newer one of this run has taken over."
    )
