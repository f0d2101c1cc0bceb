"""Seeded inputs, written once to the cache folder beside their right answers.

An answer is counted from the drawn numbers, never by parsing the file.
"""

import gzip
import json
import shutil
import tempfile
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bench.measure import CACHE

Numbers = NDArray[np.int64]
Truth = dict[str, Any]

# Part of each file's name: raise it when a generator changes.
_VERSION = 1
_FIRST_DAY = np.datetime64("2019-06-29")
_DAY_SECONDS = 86_400
_VISIT_GAP_SECONDS = 1_800
_PAGES = 20_000
_WORDS_PER_LINE = 10
_AGENTS = [
    f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0.0.0 Safari/537.36"
    for system in ("Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "X11; Linux x86_64")
    for version in range(100, 140)
]


@dataclass(frozen=True)
class Workload:
    """A tracking log (host, session, time), a combined access log, or ten words a line."""

    kind: Literal["track", "access", "words"]
    lines: int
    keys: Literal["usual", "hot", "distinct", "long", "non-ascii"] = "usual"
    """Usually there are a tenth as many visitors or words as lines. One hot key takes nine draws in ten."""
    days: int = 3
    shuffled: bool = False
    copies: int = 1
    """Write the lines this many times over, for more input with the very same keys."""
    files: int = 1
    gzipped: bool = False
    seed: int = 1

    @property
    def path(self) -> Path:
        """The file, or a glob where there are several."""
        suffix = ".log.gz" if self.gzipped else ".log"
        return self._folder / (("0" if self.files == 1 else "*") + suffix)

    @cached_property
    def truth(self) -> Truth:
        """`days` (date to figures) for logs, `pages` too for an access log, and `counts` for words."""
        truth: Truth = json.loads((self._folder / "truth.json").read_text())
        return truth

    def warm(self) -> None:
        """Reads the files, so that the first contender doesn't pay for the disk."""
        for path in self._folder.iterdir():
            with path.open("rb") as file:
                while file.read(2**20):
                    pass

    def tiny(self) -> Self:
        """The same kind of input with next to no work in it, to time start-up."""
        return replace(self, lines=100, copies=1, files=1)

    @cached_property
    def _folder(self) -> Path:
        folder = CACHE / "inputs" / "-".join(map(str, (*astuple(self), f"v{_VERSION}")))
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                shutil.move(self._generate(Path(scratch, folder.name)), folder.parent)
        return folder

    def _generate(self, folder: Path) -> Path:
        folder.mkdir()
        draw = {"track": _track, "access": _access, "words": _words}[self.kind]
        lines, truth = draw(self, np.random.default_rng(self.seed))
        for number in range(self.files):
            part = lines[number * self.lines // self.files : (number + 1) * self.lines // self.files]
            path = folder / f"{number}.log"
            with gzip.open(f"{path}.gz", "wb", compresslevel=1) if self.gzipped else path.open("wb") as file:
                for piece in list(part.iter_slices(250_000)) * self.copies:
                    file.write((piece.to_series().str.join("\n").item() + "\n").encode())
        (folder / "truth.json").write_text(json.dumps(truth))
        return folder


def _track(workload: Workload, rng: np.random.Generator) -> tuple[pl.DataFrame, Truth]:
    visitor, second = _views(workload, rng)
    salts = rng.integers(0, 2**63, visitor.max() + 1).tolist()
    sessions = _spelled(workload, [f"{salt:016X}{key:09X}" for key, salt in enumerate(salts)])
    line = pl.format("www.example.com\t{}\t{}", sessions[visitor], _stamps(workload, "%F %T")[second])
    return pl.select(line), {"days": _daily(visitor, second, workload.copies)}


def _access(workload: Workload, rng: np.random.Generator) -> tuple[pl.DataFrame, Truth]:
    """Every line is a page view, and every visitor has one address and one agent."""
    visitor, second = _views(workload, rng)
    page = _zipf(rng, _PAGES, workload.lines)
    size = pl.Series(rng.integers(200, 90_000, workload.lines))
    addresses = pl.Series([f"10.{key >> 16}.{key >> 8 & 255}.{key & 255}" for key in range(visitor.max() + 1)])
    line = pl.format(
        '{} - - [{}] "GET /articles/{}?ref={} HTTP/1.1" 200 {} "https://www.example.com/articles/{}" "{}"',
        addresses[visitor],
        _stamps(workload, "%d/%b/%Y:%T +0000")[second],
        pl.Series(page),
        size % 7,
        size,
        size % 500,
        pl.Series(_AGENTS)[visitor % len(_AGENTS)],
    )
    pages = _tally([f"/articles/{number}" for number in range(_PAGES)], page, workload.copies)
    return pl.select(line), {"days": _daily(visitor, second, workload.copies), "pages": pages}


def _words(workload: Workload, rng: np.random.Generator) -> tuple[pl.DataFrame, Truth]:
    drawn = _skewed(workload, rng, _zipf(rng, workload.lines // 10 + 1, workload.lines * _WORDS_PER_LINE))
    unique: dict[str, None] = {}
    while (missing := drawn.max() + 1 - len(unique)) > 0:
        letters = rng.integers(ord("a"), ord("z") + 1, (missing, 10), np.uint8)
        letters[np.arange(10) >= rng.integers(3, 11, (missing, 1))] = 0
        unique |= dict.fromkeys(letters.view("S10").ravel().astype(str).tolist())
    vocabulary = _spelled(workload, list(unique))
    line = pl.concat_str([vocabulary[drawn[at::_WORDS_PER_LINE]] for at in range(_WORDS_PER_LINE)], separator=" ")
    return pl.select(line), {"counts": _tally(vocabulary.to_list(), drawn, workload.copies)}


def _views(workload: Workload, rng: np.random.Generator) -> tuple[Numbers, Numbers]:
    """Visitor and second of each view. Unless shuffled, they are in time order but for a few seconds of jitter."""
    lines, span = workload.lines, workload.days * _DAY_SECONDS
    weights = rng.lognormal(0, 1.2, lines // 10 + 1)
    visitor = rng.choice(len(weights), size=lines, p=weights / weights.sum())
    second = (rng.integers(0, span, len(weights))[visitor] + rng.exponential(1_200, lines).astype(np.int64)) % span
    returning = rng.random(lines) < 0.1
    second[returning] = rng.integers(0, span, returning.sum())
    order = rng.permutation(lines) if workload.shuffled else np.argsort(second + rng.integers(0, 5, lines))
    return _skewed(workload, rng, visitor[order]), second[order]


def _daily(visitor: Numbers, second: Numbers, copies: int) -> dict[str, dict[str, int]]:
    order = np.lexsort((second, visitor))
    visitor, second = visitor[order], second[order]
    day = second // _DAY_SECONDS
    days = {}
    for number in np.unique(day):
        who, when = visitor[day == number], second[day == number]
        depth = np.unique(who, return_counts=True)[1]
        starts = np.flatnonzero(np.r_[True, (np.diff(who) != 0) | (np.diff(when) > _VISIT_GAP_SECONDS)])
        days[str(_FIRST_DAY + number)] = {
            "pv": len(who) * copies,
            "uv": len(depth),
            "max_depth": int(depth.max()) * copies,
            "visits": len(starts),
            "bounces": int((np.diff(np.r_[starts, len(who)]) * copies == 1).sum()),
        }
    return days


def _tally(names: list[str], drawn: Numbers, copies: int) -> dict[str, int]:
    return {names[key]: count * copies for key, count in enumerate(np.bincount(drawn).tolist()) if count}


def _zipf(rng: np.random.Generator, values: int, size: int) -> Numbers:
    weights = 1 / np.arange(1, values + 1)
    return rng.choice(values, size=size, p=weights / weights.sum())


def _skewed(workload: Workload, rng: np.random.Generator, drawn: Numbers) -> Numbers:
    if workload.keys == "hot":
        return np.where(rng.random(len(drawn)) < 0.9, 0, drawn)
    return np.arange(len(drawn)) if workload.keys == "distinct" else drawn


def _spelled(workload: Workload, keys: list[str]) -> pl.Series:
    return {"long": "k" * 200, "non-ascii": "访客é🙂"}.get(workload.keys, "") + pl.Series(keys)


def _stamps(workload: Workload, spelling: str) -> pl.Series:
    seconds = _FIRST_DAY + np.arange(workload.days * _DAY_SECONDS).astype("timedelta64[s]")
    return pl.Series(seconds.astype("datetime64[ms]")).dt.strftime(spelling)
