BIN := $(CURDIR)/.venv/bin
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
OUT ?= out
PORT ?= 5006
export PATH := $(BIN):$(PATH)

.PHONY: env study app lab report reference quick test bench

env: .venv/.ready

.venv/.ready: environment.yml pyproject.toml
ifeq ($(CONDA),)
	test -x "$(BIN)/python" || python3 -m venv .venv
else
	test -x "$(BIN)/python" || "$(CONDA)" env create --yes --prefix ./.venv --file environment.yml
endif
	"$(BIN)/python" -m pip install --editable ".[train,text,cluster,dev]"
	touch $@

study: env
	"$(BIN)/shiftlens" study --out "$(OUT)/study"

app: env
	"$(BIN)/shiftlens" app --port $(PORT)

# Containers often have no user but root.
lab: env
	"$(BIN)/jupyter" lab notebooks $(if $(filter 0,$(shell id -u)),--allow-root)

report: env
	"$(BIN)/shiftlens" report --out "$(OUT)/report"

reference: env
	"$(BIN)/python" docs/make_reference.py

# For a check between edits. It leaves out the slow tests, which `test` and CI run too.
quick: env
	"$(BIN)/ruff" check .
	"$(BIN)/pytest" -m "not slow" --numprocesses 2 --dist worksteal

test: env
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/pytest" --numprocesses 3 --dist worksteal

bench: env
	for benchmark in tests/benchmarks/bench_*.py; do "$(BIN)/python" $$benchmark || exit; done
