# Needs only Python 3.11+ and make. ARGS is passed on: make test ARGS='-m zoo'
PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint

serve: .venv/installed
	$(BIN)/plait serve $(ARGS)

test: .venv/installed-test $(if $(findstring zoo,$(ARGS)),.venv/installed-zoo)
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip is the last thing that venv makes, so a set-up that was cut short is done again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Plait needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable '.[$*]'
	@touch .venv/installed $@

# Two installs must not run in one environment at once.
.NOTPARALLEL:
