PYTHON ?= python3
VENV ?= .venv
TESTS ?= tests
JOBS ?= auto
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install -q --disable-pip-version-check
# The tests start hundreds of interpreters, and each would compile the packages again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint bench soak clean

demo: $(VENV)/.base
	@$(BIN)/taskgroup-repro

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n $(JOBS) --dist worksteal $(TESTS)

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n $(JOBS) --dist worksteal -m slow $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy --strict -p taskgroup -p repro -p stress

bench: $(VENV)/.bench
	$(BIN)/taskgroup-stress bench

soak: $(VENV)/.dev
	$(BIN)/python -m tests.taskgroup.loops.soak
	$(BIN)/python -m tests.taskgroup.executor.soak 0 1000
	$(BIN)/python -m tests.taskgroup.rescue.soak 0 1000

clean:
	rm -rf $(VENV) dist .hypothesis .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

$(VENV)/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	@touch $@

# A stamp for each extra in pyproject.toml.
$(VENV)/.dev $(VENV)/.bench $(VENV)/.dask $(VENV)/.browser $(VENV)/.packages: $(VENV)/.%: $(VENV)/.base
	$(INSTALL) -e '.[$*]'
	@touch $@
