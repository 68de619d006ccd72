# PYTHON installs uv, which finds or downloads the version in .python-version for .venv. `make wheel` builds for PYTHON.
PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
# Caching each module's bytecode at its first import is several times quicker than compiling every library.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test lint unit slow pages plain cpp wheel installs docs demo arm arm-roadmap bench policies

TYPES := $(shell find runtime -name "*.pxd")

# Outside the checkout, pyenv does not apply .python-version to PYTHON.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --python $(shell cat .python-version) .venv

# PyInstaller does not follow the editable install's import hook, so the runtime's directory also goes on sys.path.
.venv/ready: .venv/pyvenv.cfg pyproject.toml setup.py $(TYPES) $(TYPES:.pxd=.py)
	$(UV) pip install --quiet --python $(BIN)/python --reinstall-package metaplan --editable ".[dev]"
	echo "$(CURDIR)/runtime" > .venv/lib/python$(shell cat .python-version)/site-packages/metaplan-runtime.pth
	touch $@

test: .venv/ready
	$(MAKE) --jobs=2 --output-sync --no-print-directory lint unit

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: .venv/ready
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

slow: .venv/ready
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow $(ARGS)

pages: .venv/ready
	$(BIN)/pytest -q -m slow -k "test_docs or browser"

plain: .venv/ready
	$(BIN)/pytest -q -n 2 --uncompiled tests/runtime/test_traces.py tests/runtime/masters tests/runtime/serialization
	$(BIN)/pytest -q tests/runtime/test_forms.py

cpp: .venv/ready
	$(BIN)/pytest -q tests/cpp/test_*.py

wheel: | $(UV)
	rm -rf dist
	$(UV) build --quiet --python .uv/bin/python

installs: wheel
	.uv/bin/python tools/check_installs.py $(ARGS)

docs: .venv/ready
	$(BIN)/python tools/api_reference.py

demo: .venv/ready
	$(BIN)/python examples/demo.py

arm: .venv/ready
	$(UV) pip install --quiet --python $(BIN)/python -r pyproject.toml --extra arm
	$(BIN)/python examples/arm.py

arm-roadmap: .venv/ready
	$(UV) pip install --quiet --python $(BIN)/python -r pyproject.toml --extra arm-roadmap
	$(BIN)/python examples/arm_roadmap.py

# Numba would import a script named coverage.py, in place of that package.
SCRIPT = benchmarks/$(NAME:coverage=certificates).py

bench: .venv/ready
	@test -f "$(SCRIPT)" || { echo "usage: make bench NAME=<a script in benchmarks/>"; exit 2; }
	$(UV) pip install --quiet --python $(BIN)/python -r pyproject.toml --extra bench
	$(BIN)/python $(SCRIPT) $(ARGS)

policies: .venv/ready
	$(BIN)/python policies/rebuild.py
