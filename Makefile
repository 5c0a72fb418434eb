PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs chaos bench soak

demo: .venv/installed
	$(BIN)/perfowl demo

# Most tests wait on a recording in real time, so more workers than cores pays.
test: .venv/installed
	$(BIN)/pytest -q -n 6

lint: .venv/installed
	.ci/lint

docs: .venv/installed
	$(BIN)/python docs/generate.py

chaos: .venv/installed
	$(BIN)/perfowl chaos sweep
	$(BIN)/perfowl chaos run --rounds 500 --jobs 3

bench: .venv/installed
	$(BIN)/python -m benchmarks $(PARTS)

soak: .venv/installed
	$(BIN)/perfowl chaos soak

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
