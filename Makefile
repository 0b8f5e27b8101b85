# Needs only Python 3.11+ and make. ARGS is passed on: make test ARGS='-m zoo'
PYTHON ?= python3
BIN := .venv/bin
# Each of these markers has an extra of the same name.
EXTRAS := $(foreach name,zoo cuda_sim clients browser cluster image,$(findstring $(name),$(ARGS)))

.PHONY: serve test lint

serve: .venv/installed
	$(BIN)/plait serve $(ARGS)

test: .venv/installed-test $(EXTRAS:%=.venv/installed-%)
	$(BIN)/pytest $(or $(ARGS),--numprocesses auto --maxprocesses 4 --dist loadfile)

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
	$(BIN)/python -m pip install --editable '.[$(subst _,-,$*)]'
	@touch .venv/installed $@

# Two installs must not run in one environment at once.
.NOTPARALLEL:
