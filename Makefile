PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/installed
	mkdir -p build
	$(BIN)/bnfit fit examples/commute.toml examples/mornings.csv -o build/commute.json
	$(BIN)/bnfit query build/commute.json storm --given late=yes --data examples/mornings.csv

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	rm -rf build/pages
	mkdir -p build/pages
	cp -R README.md CHANGELOG.md docs build/pages
	$(BIN)/zensical build --clean --strict
	@echo "Open build/site/index.html, or run $(BIN)/zensical serve to search it too."

bench: .venv/installed-peers
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
