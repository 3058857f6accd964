# Each target first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin

LOWEST := .venv/lowest
PYTEST := --numprocesses auto --maxprocesses 4 --dist loadfile
# Tests of every layer that lean on the libraries, and take little time.
QUICK := tests/apps/formats $(addprefix tests/apps/study/test_,events.py workers.py) \
	$(addprefix tests/recordings/test_,dead.py epochs.py interpolating.py log.py marks.py) \
	$(addprefix tests/recordings/test_,released.py repairing.py) \
	tests/recordings/online/test_transformer.py tests/signals/test_threads.py \
	tests/tensor/test_models.py tests/viz/test_figures.py

.PHONY: demo test lint docs lowest

demo: .venv/has-core
	$(BIN)/eegcomplete demo

test: .venv/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST)

# The demonstration and the quick tests, on the lowest version of each library that setup.cfg allows.
lowest: $(LOWEST)/has-test
	$(LOWEST)/bin/eegcomplete demo $(LOWEST)/demo.png --overwrite
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest $(PYTEST) $(QUICK)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/has-docs
	$(BIN)/sphinx-build -W --keep-going docs docs/_build/html

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# Each ">=" of setup.cfg becomes "==". Newer pyparsing warns of the lowest Matplotlib's calls.
$(LOWEST)/has-test: setup.cfg Makefile
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -n 's/^ *\([A-Za-z0-9_-]*\)>=/\1==/p' setup.cfg > $(LOWEST)/versions.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/versions.txt \
		"pyparsing<3.3" --editable ".[test]"
	touch $@
