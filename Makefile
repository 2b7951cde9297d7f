PYTHON ?= python3
BIN := .venv/bin
SOURCES := protocol runtime actors ui
TYPESCRIPT := typescript@5.9.3

.PHONY: run test test-machines test-agents lint soak bench bench-peers docs setup

# zsh and sh leave the tilde of DIR=~/project as it is.
run: .venv/runnable
	$(BIN)/stagedoor $(if $(DIR),serve --open "$(if $(filter ~/%,$(firstword $(DIR))),$(DIR:~/%=$(HOME)/%),$(DIR))",demo)

test: setup
	tests/install-programs.sh
	$(BIN)/pytest -q -n 3 --dist worksteal

# As an ordinary user: with user namespaces, and with them refused.
OTHER_MACHINE = $(BIN)/python tests/runtime/sandbox/other_machine.py $(if $(filter 0,$(shell id -u)),nobody)
CONFINEMENT := -m pytest -q -n 2 -p no:cacheprovider tests/end_to_end/test_confinement.py \
	tests/end_to_end/test_network.py tests/runtime/sandbox/test_confinement.py
test-machines: setup
	$(OTHER_MACHINE) -- $(CONFINEMENT) tests/runtime/sandbox/test_holder.py tests/runtime/sandbox/test_tools.py
	$(OTHER_MACHINE) no-namespaces -- $(CONFINEMENT) -k 'not overlay'

test-agents: setup
	tests/agents/install.sh
	$(BIN)/pytest -q -n 2 -m agents tests/agents

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p stagedoor
	PYTHONPATH=build/src $(BIN)/lint-imports --no-logo
	npx --yes --package $(TYPESCRIPT) tsc -p ui/web

soak: setup
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[fuzz]'
	$(BIN)/python -m tests.simulation.soak $(SOAK)

bench: setup
	$(BIN)/python -m bench $(BENCH)

bench-peers: setup
	$(BIN)/python -m bench.peers

docs: setup
	$(BIN)/python docs/generate.py

# The tests start some two thousand processes, and PYTHONDONTWRITEBYTECODE would have each compile its code.
setup: .venv/installed build/src/stagedoor
	@$(BIN)/python -m compileall -q $(SOURCES) bench tests/support

.venv/installed: EXTRAS := [dev,bench]
.venv/runnable .venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Stagedoor needs Python 3.11 or newer: try make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.$(EXTRAS)'
	touch $@

# mypy and editors do not follow the package-dir mapping, so they get this tree of links.
build/src/stagedoor:
	mkdir -p $@
	for name in $(SOURCES); do ln -sfn ../../../$$name $@/$$name; done
