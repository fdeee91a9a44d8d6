PYTHON ?= python3
BIN := .venv/bin
SONG ?= examples/ode-to-joy.mid
# The release that the tests and figures were run with. Empty it to take pip's choice: make run TORCH=
TORCH ?= torch==2.13.0

.PHONY: run demo test lint bench install

run: install
	$(BIN)/midibert melody "$(SONG)" -o out/ --plot --force

demo: install
	$(BIN)/midibert-demo --open

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python benchmarks/speed.py $(or $(FOLDERS),examples --files 3)

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("MidiBERT needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(TORCH) --editable ".[dev]"
	touch $@
