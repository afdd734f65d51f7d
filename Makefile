PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow docs generate lint bench floors wheel chromium seaweedfs azurite oldest-spark newest-spark ci ci-test ci-floors ci-sparks

demo: .venv/installed
	$(BIN)/groupscore demo demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup -m slow

docs: .venv/installed-docs
	$(BIN)/python -m tools.site site

generate: .venv/installed-dev
	$(BIN)/python -m tools.generate

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

floors:
	PYTHON=$(PYTHON) .ci/test-floors

oldest-spark newest-spark:
	PYTHON=$(PYTHON) .ci/test-spark $(@:-spark=)

wheel:
	PYTHON=$(PYTHON) .ci/check-install wheel

chromium:
	.ci/install-chromium

seaweedfs: | $(BIN)/python
	.ci/install-seaweedfs

azurite: | $(BIN)/python
	.ci/install-azurite

# What .ci/run makes. Its tests skip nothing, so they wait for the programs that they drive.
# One of the slow tests builds the manual as `make docs` does, and fails on any warning.
ci: ci-test ci-floors ci-sparks lint wheel

ci-test: .venv/installed-dev chromium seaweedfs azurite
	$(MAKE) test
	$(MAKE) test-slow

ci-floors: seaweedfs
	$(MAKE) floors

# One after the other, so that fewer JVMs share the machine.
ci-sparks:
	$(MAKE) oldest-spark
	$(MAKE) newest-spark

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[docs]'
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed .venv/installed-docs
