PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint lock

demo: $(INSTALLED)
	$(BIN)/fedflight run examples/orchard/scenario.toml -o out/demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what pyproject.toml resolves to today. Torch keeps its version, and its GPU libraries differ by machine.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install -q "$$(grep '^torch==' requirements.lock)" ".[train,cluster,flower,dev]"
	build/lock/bin/pip freeze --exclude fedflight | grep -Eiv '^(nvidia|cuda|triton)' | sed 's/+cpu$$//' > requirements.lock

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.lock -e ".[train,cluster,flower,dev]"
	touch $@
