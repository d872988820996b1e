PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: quickstart demo test lint install

quickstart: install
	$(BIN)/jaxalign experiment --config=quickstart --out=quickstart

demo: install
	$(BIN)/jaxalign score --model=openai-community/gpt2 --benchmark=simulated --out=out

test: .venv/test.installed
	$(BIN)/pytest -n auto --maxprocesses=4 --dist=loadfile

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/base.installed

.venv/base.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[test]'
	touch $@ .venv/base.installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
