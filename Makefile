PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo run test lint bench interop

demo: .venv/installed
	$(BIN)/citewell demo

run: .venv/installed
	$(BIN)/citewell run configs/example.toml

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: .bench/installed
	.bench/citewell/bin/python -m benchmarks $(PARTS)

interop: .venv/installed .bench/litellm/installed
	$(BIN)/python -m benchmarks.interop .bench/litellm/bin/litellm

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	@touch .venv/installed $@

# Citewell as a user installs it, and the peers in an environment of their own.
.bench/installed: pyproject.toml constraints.txt benchmarks/peers.txt
	$(PYTHON) -m venv .bench/citewell
	.bench/citewell/bin/python -m pip install -q -c constraints.txt -e .
	$(PYTHON) -m venv .bench/peers
	.bench/peers/bin/python -m pip install -q -r benchmarks/peers.txt
	@touch $@

# The real LiteLLM proxy, whose many dependencies stay apart from Citewell's.
.bench/litellm/installed: benchmarks/interop.txt
	$(PYTHON) -m venv .bench/litellm
	.bench/litellm/bin/python -m pip install -q --no-compile -r benchmarks/interop.txt
	@touch $@
