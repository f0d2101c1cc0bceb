"""Unpickling beside other threads."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait
from importlib import import_module
from types import SimpleNamespace

import pytest

from waterspout.runtime import pickling


@pytest.mark.parametrize("load", [pickling.loads, lambda data: next(pickling.load_each(data))])
def test_a_value_waits_for_a_package_that_another_thread_is_importing(load, tmp_path, monkeypatch):
    name, loading = f"package_{tmp_path.name}", []
    (tmp_path / name).mkdir()
    (tmp_path / name / "__init__.py").write_text("import halfway\nhalfway.reached()\nfrom .part import late")
    (tmp_path / name / "part.py").write_text(f"import {name}\nlate = 7")
    monkeypatch.syspath_prepend(tmp_path)
    with ThreadPoolExecutor(1) as pool:

        def reached():
            loading.append(pool.submit(load, f"c{name}.part\nlate\n.".encode()))
            # A load that doesn't wait for this import takes the part's import lock within this time.
            wait(loading, timeout=0.2)

        monkeypatch.setitem(sys.modules, "halfway", SimpleNamespace(reached=reached))
        import_module(name)
        assert loading[0].result() == 7
