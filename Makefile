PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCH_VENV := build/bench
FLOOR_TESTS := tests/aws tests/cli tests/apply/test_lifecycle.py tests/manifest/test_schema_problems.py \
	tests/controller/test_page.py tests/controller/test_process.py tests/controller/test_repository.py
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test floors lint simulate soak bench e2e test-aws generate constraints

demo: $(VENV)/.product
	$(BIN)/pipectl demo

test: $(VENV)/.tools
	$(BIN)/pytest --numprocesses auto --dist worksteal $(PYTEST_FLAGS)

# The oldest versions that pyproject.toml allows, in front of the pinned ones, on tests that use each library.
floors: build/floors/.installed
	PYTHONPATH=$(CURDIR)/build/floors $(BIN)/pytest --numprocesses auto $(PYTEST_FLAGS) $(FLOOR_TESTS)

build/floors/.installed: pyproject.toml $(VENV)/.tools
	rm -rf $(@D) && mkdir -p $(@D)
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["dependencies"], sep="\n")' \
		| sed 's/>=/==/' >$(@D)/requirements.txt
	$(BIN)/python -m pip install --quiet --no-warn-conflicts --target $(@D) --requirement $(@D)/requirements.txt
	touch $@

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

e2e: $(VENV)/.e2e
	.ci/tools e2e
	$(BIN)/pytest e2e

# Creates and deletes real resources in the account that PIPECTL_TEST_AWS_ACCOUNT names: see docs/contributing/sandbox-behaviour.md.
test-aws: $(VENV)/.tools
	PIPECTL_TEST_AWS=1 $(BIN)/pytest --verbose tests/contract

# docs/contributing/simulation.md explains it. WITHOUT=CODE switches off the rule with that code.
HISTORIES ?= 200
SEED ?= 1
simulate: $(VENV)/.tools
	PYTHONPATH=tests $(BIN)/python -m simulation.search --histories $(HISTORIES) --seed $(SEED) $(WITHOUT:%=--without %) $(PLAY:%=--play %)

soak: $(VENV)/.tools
	PIPECTL_SOAK=1 $(BIN)/pytest tests/controller/test_endurance.py

# The product alone, installed as a user has it. For a part: make bench PARTS="plan 1000"
bench:
	test -d $(BENCH_VENV) || $(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/python -m pip install --quiet --compile --constraint constraints.txt .
	PYTHONPATH=tests $(BENCH_VENV)/bin/python benchmarks/run.py $(PARTS)

# Writes again every file that is derived from botocore's model or from the code.
generate: $(VENV)/.tools
	for script in scripts/generate_*.py; do $(BIN)/python $$script || exit 1; done

# Needs uv.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[sandbox]'
	touch $@

$(VENV)/.tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[test,lint]'
	touch $@ $(VENV)/.product

$(VENV)/.e2e: $(VENV)/.tools
	$(INSTALL) --editable '.[e2e]'
	touch $@
