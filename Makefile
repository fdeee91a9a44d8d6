# symusic has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
SONG ?= examples/ode-to-joy.mid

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
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
