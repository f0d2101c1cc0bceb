"""The rules that decide what counts. Stored results keep theirs, so that two kinds of counting are never mixed."""

import shlex
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self

from waterspout import WaterspoutError
from waterspout.traffic.formats.spellings import zone

STATIC_ENDINGS = (
    *("css", "js", "mjs", "map", "wasm", "swf", "webmanifest", "txt", "xml"),
    *("png", "jpg", "jpeg", "gif", "svg", "svgz", "ico", "webp", "avif", "bmp", "tif", "tiff"),
    *("woff", "woff2", "ttf", "otf", "eot"),
    *("mp3", "mp4", "m4a", "m4s", "m3u8", "mov", "webm", "ogg", "ogv", "wav", "flac"),
    *("pdf", "zip", "gz", "tgz", "bz2", "xz", "zst", "tar", "rar", "7z", "jar", "exe", "dmg", "iso", "deb", "rpm"),
)


@dataclass(frozen=True)
class Rules:
    """Each field is the command line's flag of that name."""

    all: bool = False
    tz: str | None = None
    match: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    own_host: tuple[str, ...] = ()
    param: str | None = None
    visitor: str | None = None
    time: str | None = None

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        """From `asdict` or JSON. Patterns are a set: their order says nothing. An empty text lifts a rule."""
        return cls(**{name: _plain(value) for name, value in values.items()})

    def overridden(self, given: dict[str, Any]) -> Self:
        """With the flags that were given. None stands for one that wasn't."""
        return replace(self, **{name: _plain(value) for name, value in given.items() if value is not None})

    def as_flags(self) -> str:
        words: list[str] = []
        for name, value in asdict(self).items():
            for one in value if isinstance(value, tuple) else [value] if value else []:
                flag = f"--{name.replace('_', '-')}"
                words += [flag] if one is True else [flag, one]
        return shlex.join(words) or "the default rules"

    def wall_clock(self, now: float) -> float:
        """How a log without zones would write this instant, as seconds since 1970: in `tz`, or the machine's zone."""
        local = datetime.fromtimestamp(now, UTC).astimezone(zone(self.tz) if self.tz else None)
        return local.replace(tzinfo=UTC).timestamp()

    def earliest_clock(self, now: float) -> int:
        """Logs with and without zones differ in which second is now."""
        return int(min(now, self.wall_clock(now)))

    def check(self) -> None:
        if not (self.match or self.exclude):
            return
        import polars as pl

        for flag, patterns in ("--match", self.match), ("--exclude", self.exclude):
            for pattern in patterns:
                try:
                    pl.Series([""]).str.contains(pattern)
                except pl.exceptions.ComputeError as error:
                    cause = next((line for line in str(error).splitlines() if line.startswith("error: ")), str(error))
                    raise WaterspoutError(
                        f"{flag} takes a regular expression, such as '^/blog/' or '\\.php$'. "
                        f"{pattern!r} is none: {cause.removeprefix('error: ')}."
                    ) from None


def mixed_rules(name: str | None, stored: Rules, wanted: Rules) -> WaterspoutError:
    return WaterspoutError(
        f"{name!r} was counted with {stored.as_flags()}, and this run asks for {wanted.as_flags()}. "
        "Leave the flags out to keep its rules, add --change-rules to apply the new ones from now on, "
        "or use another --name."
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(sorted(set(value) - {""}))
    return None if value == "" else value
