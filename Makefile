PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lab test lint record bench

# Status 1 means corrupt, which is what the demo should find.
demo: .venv/.practice
	$(BIN)/batchlens demo || test $$? -eq 1

lab: .venv/.practice
	$(BIN)/batchlens lab .

test: .venv/.dev
	$(BIN)/pytest -q -n 3

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

record: .venv/.dev
	.ci/engines
	$(BIN)/python tests/record.py

bench: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m benchmarks

# One stamp file for each extra.
.venv/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
