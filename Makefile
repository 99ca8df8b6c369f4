PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PACKAGES := $(patsubst %/__init__.py,-p nasfcos.%,$(wildcard */__init__.py))

.PHONY: setup demo test lint
setup: .venv/installed

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[deploy,dev]'
	touch $@

demo: setup
	$(BIN)/nasfcos auto --run runs/demo --budget 5m

# The tests' networks are too small to gain from threads, so two processes share the tests instead.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# mypy names modules after their folders, so it reads the checkout through a link called nasfcos.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/nasfcos" && cd "$$links" && \
	  "$(CURDIR)/$(BIN)/mypy" --config-file nasfcos/setup.cfg --cache-dir "$(CURDIR)/.mypy_cache" \
	  --explicit-package-bases $(PACKAGES)
