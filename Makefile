PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: sample test test-quick test-full lint check-wheel

sample: .venv/plain.installed
	$(BIN)/bfrffusion restore examples/astronaut.png -o sample/restored --compare --overwrite

test: .venv/dev.installed
	$(PYTEST)

test-quick: .venv/dev.installed
	$(PYTEST) -m "not slow"

test-full: .venv/dev.installed
	$(BIN)/pytest --full -m full -s

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check-wheel:
	.ci/check-wheel

# Installs the package with the extra that the target names, or with none.
.venv/%.installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".$(filter-out [plain],[$*])"
	touch $@
