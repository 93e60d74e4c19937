PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo manual test test-browser test-manual lint lock

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: install
	$(BIN)/alzlearn-demo demo

manual: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

# One thread for each worker, and the files in their order, so that no slow one is left for last.
test: install
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		--no-loadscope-reorder

# Needs chromium and pdftoppm, which .ci/browser installs.
test-browser: install
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest tests/browser --numprocesses auto --maxprocesses 4 \
		--dist loadgroup

test-manual: install
	$(BIN)/pytest tests/manual

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
