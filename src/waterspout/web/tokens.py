"""The secrets that links to the UI carry."""

import hmac
import json
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from waterspout.control import home_folder
from waterspout.model.errors import WaterspoutError

Role: TypeAlias = Literal["operator", "reader"]

_FILE_VERSION = 1
_TOKEN_DIGITS = 40


@dataclass(frozen=True)
class Tokens:
    operator: str
    """Sees and steers everything."""

    @classmethod
    def drawn(cls) -> Self:
        return cls(secrets.token_hex(_TOKEN_DIGITS // 2))

    @classmethod
    def kept(cls, renew: bool = False) -> Self:
        """The same at every start, so that bookmarks and scrapers go on working."""
        path = home_folder() / ".ui-token"
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if renew:
                path.unlink(missing_ok=True)
            # Of two servers that start together, the first link wins and both read it.
            with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=path.name) as draft:
                json.dump({"version": _FILE_VERSION, "token": cls.drawn().operator}, draft)
                draft.flush()
                with suppress(FileExistsError):
                    os.link(draft.name, path)
            stored = path.read_bytes()
        except OSError as error:
            raise WaterspoutError(f"Can't keep a token in {path}: {error.strerror}. Set WATERSPOUT_HOME.") from None
        with suppress(ValueError):
            match json.loads(stored):
                case {"version": version, "token": str(token)} if version == _FILE_VERSION and token:
                    return cls(token)
        raise WaterspoutError(f"{path} is damaged, or from a newer Waterspout. Run `waterspout ui --new-token`.")

    @property
    def reader(self) -> str:
        """Sees figures only."""
        return self.derive("reader")

    def derive(self, purpose: str) -> str:
        """Another token, which tells nothing about this one."""
        return hmac.new(self.operator.encode(), purpose.encode(), "sha256").hexdigest()[:_TOKEN_DIGITS]

    def role_of(self, offered: str) -> Role | None:
        if hmac.compare_digest(offered.encode(), self.operator.encode()):
            return "operator"
        return "reader" if hmac.compare_digest(offered.encode(), self.reader.encode()) else None
