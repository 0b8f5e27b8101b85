# Needs only the Python of .python-version and make. ARGS is passed on: make test ARGS='-m zoo'
PYTHON ?= python$(shell cat .python-version)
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
	@command -v $(PYTHON) > /dev/null || { echo "Plait needs $(PYTHON). Install it, or name it: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable '.[$(subst _,-,$*)]'
	@touch .venv/installed $@

# Two installs must not run in one environment at once.
.NOTPARALLEL:
