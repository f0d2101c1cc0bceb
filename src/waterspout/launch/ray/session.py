"""Connects this process to a Ray cluster, with the app's code and requirements as its runtime environment."""

import logging
import os
import re
import secrets
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from waterspout.launch.code import Code
from waterspout.launch.ray import nodes
from waterspout.model.errors import WaterspoutError
from waterspout.model.plan import MAX_WORKERS

_MOST_DATA_FILE_BYTES = 10 * 2**20
_MOST_DATA_DEPTH = 4
_CLIENT_TRIES = 3
# Ray has one connection for each process.
_connection = threading.Lock()


@contextmanager
def connected(address: str, code: Code) -> Iterator[None]:
    """The address "local" starts a private instance on loopback, which ends with the block."""
    with ExitStack() as stack:
        stack.enter_context(_connection)
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="ws-", ignore_cleanup_errors=True)))
        # Ray would run workers at a low priority, which suits batch jobs and not streams.
        environment: dict[str, Any] = {"env_vars": {"RAY_worker_niceness": "0"}}
        if _stage(code, scratch / "app"):
            environment["working_dir"] = str(scratch / "app")
        if address != "local" and (requirements := _requirements(code)):
            environment["pip"] = str(requirements)
        options: dict[str, Any] = {"runtime_env": environment}
        if address == "local":
            token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
            stack.callback(_restore_environment, dict(os.environ))
            os.environ.update(nodes.quiet_environment(scratch) | token)
            options |= {"num_cpus": MAX_WORKERS, "object_store_memory": nodes.OBJECT_STORE_BYTES}
            options |= {"include_dashboard": False, "_temp_dir": str(scratch), "_system_config": nodes.SYSTEM_CONFIG}
        elif address != "auto":
            nodes.check_reachable(address)
        import ray
        from ray._private import utils

        if ray.is_initialized():
            raise WaterspoutError("This process is connected to Ray already. Call ray.shutdown() first.")
        stack.callback(ray.shutdown)
        # Ray would list this process's command line among its jobs, with any password in it.
        stack.callback(setattr, utils, "get_entrypoint_name", utils.get_entrypoint_name)
        utils.get_entrypoint_name = lambda: "waterspout"
        try:
            _init(address, options)
        except Exception as error:
            advice = "Run this on one of its nodes, with its token in ~/.ray/auth_token or RAY_AUTH_TOKEN."
            raise WaterspoutError(f"Can't use the Ray cluster at {address}. {advice}\n{error}") from None
        if address == "local":
            os.environ["HOME"] = os.environ[nodes.USER_HOME]
        yield


def _init(address: str, options: dict[str, Any]) -> None:
    """The head starts a server process for each Ray Client, and now and then that fails."""
    import ray

    for tries_left in reversed(range(_CLIENT_TRIES)):
        try:
            ray.init(address, namespace="waterspout", logging_level=logging.ERROR, log_to_driver=False, **options)
            return
        except ConnectionAbortedError:
            if not tries_left:
                raise
            ray.shutdown()


def _restore_environment(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)


def _requirements(code: Code) -> Path | None:
    app = code.modules.get("__main__")
    return path if app and (path := Path(app.file).with_name("requirements.txt")).exists() else None


def _stage(code: Code, folder: Path) -> bool:
    """Lays out the app's modules and data files. Returns whether there are any."""
    folder.mkdir()
    texts = [module.source.decode(errors="replace") for module in code.modules.values()]
    names = {name for text in texts for name in re.findall(r"""(?<=["'])[\w./ -]{1,200}(?=["'])""", text)}
    names = {name for name in names | set(code.argv[1:]) if _stays_inside(name)}
    _copy_data(Path(code.cwd), folder, names)
    targets = {}
    for name, module in code.modules.items():
        target = folder.joinpath(*name.split("."))
        targets[target / "__init__.py" if module.file.endswith("/__init__.py") else target.with_suffix(".py")] = module
    for source, target in {(Path(module.file).parent, target.parent) for target, module in targets.items()}:
        _copy_data(source, target, names)
    for target, module in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(module.source)
    return any(folder.iterdir())


def _stays_inside(name: str) -> bool:
    return bool(name.strip("./ ")) and not name.startswith("/") and ".." not in Path(name).parts


def _copy_data(source: Path, target: Path, names: Collection[str], depth: int = 0) -> None:
    """Only small files that the code or its arguments name, since an app's folder may hold anything else."""
    for name in names:
        with suppress(OSError):
            if (source / name).is_file() and (source / name).stat().st_size <= _MOST_DATA_FILE_BYTES:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source / name, target / name)
            elif (source / name).is_dir() and depth < _MOST_DATA_DEPTH:
                _copy_data(source / name, target / name, names, depth + 1)
