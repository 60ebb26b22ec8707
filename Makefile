PYTHON ?= python3
VENV ?= .venv
JOBS ?= logical
BIN := $(abspath $(VENV))/bin
PY := $(BIN)/python
# The pinned versions are those for Python 3.11, and some do not exist for others.
PINS = $(if $(filter 3.11.%,$(shell $(PYTHON) --version)),--constraint constraints.txt)
INSTALL = $(PY) -m pip install --quiet $(PINS)
INSTALL_DEV = $(INSTALL) --no-build-isolation --only-deps '.[plot,tensorboard,onnx,video,games,ray,sb3,bench,peers,dev]'
COMPILE = $(PY) setup.py --quiet build_ext --build-lib .
RIVALS := build/rivals
TRITON := build/triton-3.7.1
# A process for each core, so torch and BLAS get one thread each. Work stealing starts each process on a
# contiguous part of the tests, which keeps a module's fixtures and compiled Numba functions in one of them.
PARALLEL_PYTEST = OMP_NUM_THREADS=1 $(PY) -m pytest -n $(JOBS) --maxprocesses=8 --dist=worksteal
export PATH := $(BIN):$(PATH)
# Or each of the tests' many subprocesses would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: prepare packages kernels
.PHONY: run check lint test triton cuda golden bench bench-compare learning rivals quality soak build docs wheel installs sanitize annotate clean

run: build  ## Train the Double Dueling DQN on CartPole-v1
	$(PY) -m fastrl train dqn CartPole-v1

check: lint test  ## What CI runs, with `make triton`

lint: $(VENV)/.dev build
	ruff check .
	ruff format --check .
	cython-lint $(shell find fastrl -name '*.pyx' -o -name '*.pxd')
	lint-imports
	$(PY) -m mypy
	$(PY) -m mypy.stubtest --mypy-config-file tests/stubtest.ini --allowlist tests/stubtest_allowlist.txt \
		$(subst /,.,$(basename $(shell find fastrl -name '*.pyx')))

test: $(VENV)/.dev build  ## On every core; JOBS=0 runs them in one process
	$(PARALLEL_PYTEST)

triton: $(TRITON)/.installed $(VENV)/.dev build  ## The GPU kernel without a GPU, interpreted and compiled ahead of time; and Inductor
	for interpret in 1 0; do \
		TRITON_INTERPRET=$$interpret TRITON_CACHE_DIR=$(abspath $(TRITON))/cache PYTHONPATH=$(abspath $(TRITON)) \
			$(PARALLEL_PYTEST) tests/device/test_triton.py || exit; \
	done
	$(PY) -m pytest -m slow tests/device/test_compile.py

cuda: $(VENV)/.dev build  ## The tests and benchmarks that need a GPU
	$(PY) -m pytest tests/device/test_cuda.py
	$(PY) -m pytest benchmarks/test_cuda.py --benchmark-enable --benchmark-autosave --benchmark-quiet
	if $(PY) -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then $(PY) -m benchmarks.report; fi

golden: $(VENV)/.dev build  ## Record the golden runs anew, after changing results on purpose
	$(PY) -m tests.golden

quality: $(VENV)/.dev build  ## The long training runs behind the documented returns; ONLY=Hopper picks by name
	$(PY) -m pytest -m slow -s tests/quality -k "$(ONLY)"

soak: $(VENV)/.dev build  ## The long runs under injected faults
	$(PY) -m pytest -m slow -s tests/soak

bench: $(VENV)/.dev build  ## Time everything beside its peers; ONLY=gae picks by name and leaves the docs alone
	$(PY) -m pytest fastrl/_bench/cases benchmarks --benchmark-enable --benchmark-autosave --benchmark-quiet -k "$(ONLY)"
	$(PY) -m benchmarks.report $(if $(ONLY),,--write)

bench-compare: $(VENV)/.dev build  ## Fail if a row has lost over 5% against BASE=<commit or built folder>; takes ONLY=
	$(PY) -m benchmarks.regression --only "$(ONLY)" -- "$(BASE)"

learning: $(VENV)/.dev build  ## Returns beside SB3's over several seeds, for docs/comparison.md
	$(PY) -m benchmarks.learning

rivals: $(RIVALS)/.installed $(VENV)/.dev build  ## Speed beside RLtools, Rejax and SBX, for docs/comparison.md
	$(PY) -m benchmarks.compiled_rivals $(RIVALS)/bin/python
	$(PY) -m benchmarks.rivals $(RIVALS)/bin/python

build: $(VENV)/.runtime  ## Recompile what changed, in place
	$(COMPILE)

docs: $(VENV)/.dev build  ## The manual and the API reference, in build/site
	$(PY) -m mkdocs build

wheel: $(VENV)/.dev  ## A source distribution, and a wheel built from it, in dist/
	rm -rf dist
	$(PY) -m build

installs: build wheel  ## Install those as a new user would, with other versions and on emulated CPUs
	$(PY) -m pytest -m slow -v --timeout=0 tests/install

# Left out: files that spend their time in other interpreters or in torch, which ASan slows most, and that
# reach no compiled code of ours that the other tests do not; and one full run, whose short forms stay.
UNSANITIZED := tests/device tests/parallel tests/install tests/quality tests/cfr tests/test_docs.py \
	tests/integrations/test_sb3_training.py tests/optical/test_subproc.py tests/optical/test_cli.py tests/levels/test_pool.py \
	$(wildcard tests/*/test_example*.py tests/*/test_command*.py tests/*/test_other_cpus.py)
TESTS ?= tests $(addprefix --ignore=,$(UNSANITIZED)) \
	--deselect=tests/agents/test_train.py::test_the_default_dqn_run_solves_cartpole

sanitize: $(VENV)/.dev  ## The tests, on a copy built with bounds checks, ASan and UBSan; ONLY= picks by name
	mkdir -p build/sanitize
	find build/sanitize -path build/sanitize/build -prune -o -type f ! -name '*.so' -exec rm {} +
	tar -c --exclude '*.so' --exclude __pycache__ fastrl tests examples docs README.md LICENSE setup.py \
		pyproject.toml | tar -x -C build/sanitize
	cd build/sanitize && FASTRL_SANITIZE=1 $(COMPILE)
	cd build/sanitize && PYTHONPATH=$$PWD PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		$(PARALLEL_PYTEST) $(TESTS) --capture=sys -k "$(ONLY)"

annotate: $(VENV)/.runtime  ## Cython's HTML reports, in build/cython
	rm -rf build/cython
	FASTRL_ANNOTATE=1 $(COMPILE)

clean:
	rm -rf build dist *.egg-info
	find fastrl -name '*.so' -delete

# A short cut for a fresh clone: install and compile side by side. Only the pins make sure that NumPy's
# headers are not replaced meanwhile. Of the packages' modules, few are ever imported and need bytecode.
prepare: $(VENV)/.tools
	$(MAKE) $(if $(PINS),--jobs=2) packages kernels

packages:
	$(INSTALL_DEV) --no-compile

kernels:
	$(COMPILE)

$(VENV)/.tools: constraints.txt
	test -x $(PY) || $(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=26.3' 'setuptools>=77' Cython numpy
	touch $@

$(VENV)/.runtime: $(VENV)/.tools pyproject.toml
	@echo 'Installing the dependencies and compiling the kernels. This takes a few minutes, once.'
	$(INSTALL) --no-build-isolation --editable '.[plot]'
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(INSTALL_DEV)
	touch $@

# In a folder of its own: it takes 700 MB, and only `make triton` is to see it.
$(TRITON)/.installed: | $(VENV)/.dev
	$(PY) -m pip install --quiet --no-deps --no-compile --upgrade --target $(TRITON) triton==$(TRITON:build/triton-%=%)
	touch $@

$(RIVALS)/.installed: benchmarks/rivals.txt constraints.txt
	$(PYTHON) -m venv $(RIVALS)
	$(RIVALS)/bin/python -m pip install --quiet $(PINS) --requirement benchmarks/rivals.txt
	touch $@
