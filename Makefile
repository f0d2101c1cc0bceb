PYTHON ?= python3
BIN := .venv/bin
EXTRAS := dev,hbase,kafka,postgres,ray,redis,zookeeper

.PHONY: demo test check bench

# Counts a generated log, and prints the report.
demo: .venv/product
	$(BIN)/python examples/sample_log.py .venv/sample.log
	$(BIN)/waterspout traffic .venv/sample.log

# The Ray cluster takes silence for failure, so it gets the machine to itself.
# Tests that need a server, a browser or namespaces that can't be had are skipped with the reason.
test: .venv/tools
	$(BIN)/python -m tests.servers
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -rsfE -n 3 --dist loadgroup --ignore tests/ray
	$(BIN)/pytest -q -rsfE tests/ray

check: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/tools
	$(BIN)/python -m bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/tools: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[$(EXTRAS)]'
	touch $@
