"""The other engines: how each is fetched into the cache folder, and its command. None of them checkpoints."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from bench import answers
from bench.inputs import Workload
from bench.measure import CACHE, Command
from bench.race import Contender, Unavailable

NAMES = ("duckdb", "bytewax", "flink", "storm", "goaccess")

_HERE = Path(__file__).parent
_JAVA = _HERE / "java"
_JOBS = {"track": "pvuv", "words": "wordcount", "access": "access"}
_BYTEWAX_VERSION = "0.21.1"
# Faulting heap pages in during the run halved Storm's rate. This way they count as start-up.
_JVM_FLAGS = ("-XX:+UseParallelGC", "-Xms1g", "-Xmn512m", "-XX:+AlwaysPreTouch", "-Djava.io.tmpdir=.")


def _duckdb(workload: Workload) -> Command:
    if importlib.util.find_spec("duckdb") is None:
        raise Unavailable("DuckDB is not installed: pip install duckdb")
    return [sys.executable, _HERE / "duckdb_jobs.py", _JOBS[workload.kind], workload.path]


def _goaccess(log: Workload) -> Command:
    _require("goaccess")
    return ["goaccess", log.path, "--no-global-config", "--log-format=COMBINED", "--no-query-string", "--output=json"]


def _streaming(engine: str, form: str) -> Contender[Workload]:
    def command(workload: Workload) -> Command:
        program = _bytewax() if engine == "bytewax" else _jvm(engine)
        return [*program, _JOBS[workload.kind], form, workload.path]

    how = "a record at a time" if form == "rows" else "batched by hand"
    return Contender(f"{engine.title()}, {how}", command, answers.counts, engine)


@cache
def _bytewax() -> Command:
    folder = CACHE / f"bytewax-{_BYTEWAX_VERSION}"
    python = folder / "bin" / "python"
    install: Command = [
        python,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--only-binary=:all:",
        f"bytewax=={_BYTEWAX_VERSION}",
    ]
    _build_once(folder, [sys.executable, "-m", "venv", folder], install)
    return [python, _HERE / "bytewax_jobs.py"]


@cache
def _jvm(engine: str) -> Command:
    """Both engines listen on every interface, so they only ever run in a network namespace with loopback alone."""
    _require("unshare", "ip", "mvn", "javac", "java")
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    namespace = ["unshare", "--net", *as_root, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    _set_up([*namespace, "true"])
    main = f"{engine.title()}Jobs"
    pom = _JAVA / "pom.xml"
    sources = [_JAVA / f"{name}.java" for name in (main, "Counting", "Stopwatch")]
    jars = CACHE / f"{engine}-jars-{_digest(pom)}"
    classes = CACHE / f"{engine}-classes-{_digest(pom, *sources)}"
    fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
    _build_once(jars, ["mvn", "--batch-mode", "--quiet", "--file", pom, f"-P{engine}", *fetch])
    _build_once(classes, ["javac", "-proc:none", "-cp", jars / "*", "-d", classes, *sources])
    return [*namespace, "java", *_JVM_FLAGS, "-cp", f"{classes}:{_JAVA}:{jars}/*", main]


def _digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _require(*programs: str) -> None:
    if missing := [program for program in programs if shutil.which(program) is None]:
        raise Unavailable(f"Not on PATH: {', '.join(missing)}")


def _build_once(folder: Path, *steps: Command) -> None:
    built = folder / "built"
    if not built.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for step in steps:
            _set_up(step)
        built.touch()


def _set_up(step: Command) -> None:
    done = subprocess.run(list(map(str, step)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Unavailable(f"{step[0]} failed: {(done.stdout + done.stderr)[:600].strip()}")


DUCKDB = Contender("DuckDB, one query", _duckdb, answers.counts, "duckdb")
DUCKDB_ACCESS = Contender("DuckDB, two counts", _duckdb, answers.days_and_pages, "duckdb")
GOACCESS = Contender("GoAccess", _goaccess, answers.goaccess_report, "goaccess")
BYTEWAX_ROWS = _streaming("bytewax", "rows")
JVM_ROWS = [_streaming(engine, "rows") for engine in ("flink", "storm")]
BATCHED = [_streaming(engine, "batches") for engine in ("bytewax", "flink", "storm")]
STORM_TRACKED: Contender[int] = Contender(
    "Storm, tracked",
    lambda tuples: [*_jvm("storm"), "tracked", tuples],
    lambda tuples, stdout: answers.expect_lines([f"acked {tuples}", f"sum {tuples * (tuples + 1) // 2}"], stdout),
    "storm",
)
