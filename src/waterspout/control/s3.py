"""Checkpoints in S3 or a compatible server, through obstore."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from waterspout.model.errors import WaterspoutError

try:
    from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
    from obstore.store import S3Store
except ModuleNotFoundError:
    raise WaterspoutError("S3 needs the package obstore. Install it: pip install 'waterspout[ray]'") from None

if TYPE_CHECKING:
    from obstore.store import RetryConfig

CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


@dataclass(frozen=True)
class S3Storage:
    url: str
    settings: Mapping[str, str] = field(repr=False)
    """The submitter's AWS_ variables. A process that has keys of its own uses those."""
    patience_seconds: float = 120

    def locate(self, name: str) -> str:
        return f"{self.url}/{name}"

    def names(self) -> list[str]:
        with self._client() as client:
            return [entry["path"] for entry in client.list_with_delimiter()["objects"]]

    def read(self, name: str) -> bytes:
        with self._client() as client:
            return bytes(client.get(name).bytes())

    def write(self, name: str, data: bytes) -> None:
        with self._client() as client:
            client.put(name, data)

    def create(self, name: str, data: bytes) -> None:
        with self._client() as client:
            client.put(name, data, mode="create")

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._client() as client:
            client.delete(name)

    @contextmanager
    def _client(self) -> Iterator[S3Store]:
        has_keys = CREDENTIALS[0] in os.environ
        settings = tuple(
            (name, value) for name, value in self.settings.items() if not has_keys or name not in CREDENTIALS
        )
        try:
            yield _connect(self.url, settings, self.patience_seconds)
        except (AlreadyExistsError, PreconditionError):
            raise FileExistsError(errno.EEXIST, "it exists") from None
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such object or bucket") from None
        except (BaseError, ValueError) as error:
            raise OSError(errno.EIO, str(error).partition("\n\nDebug source")[0]) from None


@cache
def _connect(url: str, settings: tuple[tuple[str, str], ...], patience_seconds: float) -> S3Store:
    config = {name.lower(): value for name, value in settings}
    is_plain = any(value.startswith("http://") for name, value in config.items() if "endpoint" in name)
    retries: RetryConfig = {
        "max_retries": 100,
        "retry_timeout": timedelta(seconds=patience_seconds),
        "backoff": {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=2), "base": 2},
    }
    return S3Store.from_url(url, config=config, client_options={"allow_http": is_plain}, retry_config=retries)  # type: ignore[arg-type]
