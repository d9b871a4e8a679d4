PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-long test-spark lint examples bench

# One marker for each set of extras, so that `make demo` installs little.
$(VENV)/.with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/.with-cli
	$(BIN)/ebayes demo

# glibc would otherwise hand each large array back to the system, and fault its pages in again.
test test-long: export MALLOC_TOP_PAD_ = 268435456
test test-long: export MALLOC_MMAP_THRESHOLD_ = 33554432
test: $(VENV)/.with-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not long"

test-long: $(VENV)/.with-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m long

test-spark: $(VENV)/.with-dev $(VENV)/.with-spark
	$(BIN)/pytest -q tests/spark -o addopts=

lint: $(VENV)/.with-dev $(VENV)/.with-spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

examples: $(VENV)/.with-dev
	for example in examples/*.py; do echo "== $$example"; $(BIN)/python $$example || exit 1; done

bench: $(VENV)/.with-dev
	$(BIN)/python benchmarks/run.py
