PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Tests start many processes, which would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test check check-install keys snapshots screenshots demo-gif bench constraints

run: .venv/app-installed
	DUALE_TUI_BACKEND=mock $(BIN)/duale-tui $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 $(ARGS)

check: .venv/dev-installed
	$(BIN)/ruff check duale_tui tests scripts
	$(BIN)/ruff format --check duale_tui tests scripts
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: .venv/dev-installed
	$(BIN)/python scripts/check_install.py $(ARGS)

keys: .venv/dev-installed
	$(BIN)/python -m scripts.key_tables

snapshots: .venv/dev-installed
	$(BIN)/pytest tests/ui -k picture --snapshot-update

screenshots: .venv/dev-installed
	$(BIN)/python -m scripts.screenshots

demo-gif: .venv/dev-installed
	$(BIN)/python -m scripts.demo_gif

bench: .venv/dev-installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

constraints: .venv/dev-installed
	$(BIN)/python -m pip freeze --exclude-editable \
		| sed '/^cryptography==/s/$$/; sys_platform != "darwin" or platform_machine != "x86_64"/' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "duale-tui needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/app-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[mcp,dev]'
	@touch $@ .venv/app-installed
