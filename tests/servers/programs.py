"""Finds the servers' programs, and fetches those that no system package holds into the user's cache folder."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import platformdirs

from tests.servers.process import Unavailable

CACHE = platformdirs.user_cache_path("waterspout-tests")
ARTIFACTS = {
    "kafka": ["org.apache.kafka:kafka_2.13:4.1.1", "org.slf4j:slf4j-simple:1.7.36"],
    "zookeeper": [
        "org.apache.zookeeper:zookeeper:3.9.4",
        "org.slf4j:slf4j-simple:2.0.13",
        "io.dropwizard.metrics:metrics-core:4.1.12.1",
        "org.xerial.snappy:snappy-java:1.1.10.5",
    ],
}
JAVA_OPTIONS = ["-Xmx768m", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]


def program(name, package, *folders):
    if found := shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])):
        return found
    raise Unavailable(f"{name} is not installed: install {package}")


def java(server, quick_start=True):
    """The start of a command that runs one of this server's classes. A quick start costs peak speed."""
    options = JAVA_OPTIONS + ["-XX:TieredStopAtLevel=1"] * quick_start
    return [program("java", "a JDK, 17 or newer"), *options, "-cp", f"{_jars(server)}/*"]


def redis():
    return program("redis-server", "Debian's redis-server")


def valkey():
    try:
        return program("valkey-server", "valkey-server, or micromamba to fetch it", CACHE / "valkey/bin")
    except Unavailable:
        if not shutil.which("micromamba"):
            raise
    with _lock("valkey"):
        _fetch(["micromamba", "create", "-qy", "-p", CACHE / "valkey", "-c", "conda-forge", "valkey-server"])
    return CACHE / "valkey/bin/valkey-server"


def postgres_folder():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return Path(program("initdb", "Debian's postgresql", *debian)).resolve().parent


def _jars(server):
    artifacts = ARTIFACTS[server]
    folder = CACHE / f"{server}-{artifacts[0].rpartition(':')[2]}"
    with _lock(server):
        if not (folder / "jars").exists():
            folder.mkdir(exist_ok=True)
            (folder / "pom.xml").write_text(_pom(artifacts))
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            _fetch([program("mvn", "Maven"), "-q", "-B", "-f", folder, goal, "-DoutputDirectory=partial"])
            (folder / "partial").rename(folder / "jars")
    return folder / "jars"


def _pom(artifacts):
    names = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
    needs = "".join(f"<dependency>{names(*artifact.split(':'))}</dependency>" for artifact in artifacts)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{names('waterspout', 'test-server', 1)}"
        f"<dependencies>{needs}</dependencies></project>"
    )


def _lock(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    file = (CACHE / f"{name}.lock").open("w")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def _fetch(command):
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise Unavailable(f"{Path(command[0]).name} failed: {(result.stdout + result.stderr).strip()[:800]}")
