# Needs Python 3.14+, Node.js 26+ and make. Pass flags with ARGS, as in: make run ARGS="--port 9000"
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
# These tests need no browser, no built page and no long training.
UNIT_TESTS := $(addprefix tests/,nn envs formats learners evaluation inspection library \
  games/skyline test_state.py) --ignore=tests/games/skyline/test_generator.py \
  $(patsubst %,--ignore=tests/learners/test_%.py,action_masks baselines cloning conformance \
  dataset_learning growth unit_invariance)

.PHONY: run build lint lint-python lint-web test test-unit check-wheel bench verify browser tools

# The tests start hundreds of Python processes, each of which would otherwise compile the lab again.
unexport PYTHONDONTWRITEBYTECODE

run: build
	@$(BIN)/skyline serve $(ARGS)

build: .venv/.lab
	@$(BIN)/python build_wasm.py

lint: lint-python lint-web

lint-python: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-web: .venv/.dev node_modules/.dev
	$(BIN)/python tools/messages.py
	npm run --silent check

# In collection order, the long browser files start early and no core is idle for long at the end.
# A browser test often waits, so three workers keep two cores busy.
test: lint-web
	@$(MAKE) --no-print-directory --jobs=2 lint-python build browser
	node --test tests/web/*.test.js
	$(PYTEST) -n 3 --no-loadscope-reorder $(ARGS)

test-unit: .venv/.dev
	$(PYTEST) $(UNIT_TESTS) -k "not pyodide" $(ARGS)

check-wheel: build
	$(BIN)/python tools/check_wheel.py

bench: .venv/.bench bench/node_modules/.installed build browser
	@$(BIN)/python -m bench $(ARGS)

verify: .venv/.bench build browser
	@$(BIN)/python -m bench.verify $(ARGS)

browser: .venv/.dev
	@$(BIN)/python tools/chromium.py

tools:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || { \
	  echo "Install Python 3.14 or newer (https://python.org), or name it: make PYTHON=python3.14"; \
	  exit 1; }
	@node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)' 2>/dev/null \
	  && command -v npm >/dev/null || { \
	  echo "Install Node.js 26 or newer, with npm (https://nodejs.org)."; exit 1; }

$(BIN)/pip: | tools
	@$(PYTHON) -m venv .venv || { \
	  echo "Install Python's venv module. On Debian or Ubuntu: sudo apt install python3-venv"; \
	  exit 1; }

.venv/.lab: pyproject.toml | $(BIN)/pip
	@echo "Installing the lab and building its browser runtime (a minute or so the first time)..."
	@$(PIP) --editable . filelock
	@touch $@

.venv/.dev: .venv/.lab
	$(PIP) --editable '.[dev]'
	@touch $@

.venv/.bench: .venv/.dev
	$(PIP) --editable '.[bench]'
	@touch $@

node_modules/.dev: package-lock.json | .venv/.lab
	npm ci --no-audit --no-fund
	@touch $@

bench/node_modules/.installed: bench/package-lock.json | tools
	cd bench && npm ci --no-audit --no-fund
	@touch $@
