PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile the whole project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint format docs bench chaos soak pins secrets

run: .venv/installed  ## Start everything, with the demo jobs
	$(BIN)/qjs up --demo

test: lint  ## Every check
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/installed  ## Rewrite docs/reference.md and docs/asyncapi.yaml from the models
	$(BIN)/python docs/make_reference.py
	$(BIN)/python docs/make_asyncapi.py

bench: .venv/installed  ## The product beside its peers; run it on an idle machine
	$(BIN)/python -m tests.bench.compare

secrets:  ## Write the .env that compose.yaml needs; asks for the time zone
	@$(PYTHON) infra/deploy/make_secrets.py
chaos: .venv/installed  ## Break it on purpose; takes SEED=1 FAULTS=500, or WITHOUT=all to remove each guard in turn
	$(BIN)/python -m tests.chaos $(SEED:%=--seed %) $(FAULTS:%=--faults %) $(WITHOUT:%=--without %)

soak: .venv/installed  ## Watch for leaks under a steady load; takes MINUTES=30
	$(BIN)/python -m tests.chaos --soak $(or $(MINUTES),30)

pins:  ## Rewrite requirements.txt from pyproject.toml (needs uv)
	uv pip compile --quiet --extra dev --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
