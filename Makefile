PYTHON ?= python3
BIN := .venv/bin
SOURCES := protocol runtime actors ui

.PHONY: run test lint setup

run: setup
	$(BIN)/stagedoor $(if $(DIR),serve "$(DIR)",demo)

test: setup
	$(BIN)/pytest -q -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p stagedoor
	PYTHONPATH=build/src $(BIN)/lint-imports

setup: .venv/installed build/src/stagedoor

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

# mypy and editors do not follow the package-dir mapping, so they get this tree of links.
build/src/stagedoor:
	mkdir -p $@
	for name in $(SOURCES); do ln -sfn ../../../$$name $@/$$name; done
