PYTHON ?= python3
VENV ?= .venv
TORCH ?= 2.13.0
EXTRAS ?=
BIN = $(abspath $(VENV))/bin
INSTALL = $(BIN)/pip install -q --no-compile
PYTEST = $(BIN)/python -m pytest -q -n auto --maxprocesses 4
USER_PATH := $(PATH)
export PATH := $(BIN):$(PATH)
# Packages are installed without bytecode. Unless the first import may save it, every test process compiles torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install lab test lint chromium emulator test-chip test-slow test-versions test-stacks test-models test-kernels test-asan workarounds benchmarks docs notebooks

demo: $(VENV)/.lab
	@$(BIN)/python -m tools.run_notebook notebooks/01_first_transfer.ipynb

# These act on the user's own Python, which the project's environment must not hide.
install test-chip test-versions test-stacks test-models: export PATH := $(USER_PATH)

# Into PYTHON's environment. Every package that is there keeps its version.
install:
	@$(PYTHON) tools/install.py --torch $(TORCH) --extras '$(EXTRAS)'

lab: $(VENV)/.lab
	$(BIN)/jupyter lab notebooks/01_first_transfer.ipynb $$([ "$$(id -u)" = 0 ] && echo --allow-root)

test: $(VENV)/.test
	@$(MAKE) --no-print-directory -j 3 lint chromium emulator
	$(PYTEST)
	$(BIN)/python -m tests.cann_stand_in $(PYTEST) --backend ascend

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

chromium:
	@sh tools/get_chromium.sh

emulator:
	@$(BIN)/python -c "import npu_notebook; npu_notebook.emulate()"

# On an Ascend machine, in the environment that has torch_npu. See docs/ascend.md.
test-chip:
	$(PYTHON) tools/install.py --editable --also pytest expecttest
	mkdir -p build
	$(PYTHON) -m tools.operator_table.on_chip build/chip-report-$$(date +%Y%m%d-%H%M%S).json
	$(PYTHON) -m pytest -q --backend ascend --slow -m "not stand_in"

test-slow: $(VENV)/.test
	$(PYTEST) --slow -m slow
	$(BIN)/python -m tests.cann_stand_in $(PYTEST) --backend ascend --slow tests/substitutes tests/diagnostics/compare tests/patching/engine

# Each is a Python to make an environment with, or the folder of an environment to reuse. See docs/contributing.md.
OLDEST ?= python3.10
LOWER_BOUNDS ?= python3.10
NEWEST ?= $(PYTHON)
test-versions:
	$(PYTHON) -m tools.versions oldest=$(OLDEST) lower-bounds=$(LOWER_BOUNDS) newest=$(NEWEST) \
	  aarch64=2.5.1 aarch64=2.7.1 aarch64=2.9.0

# STACKS is a Python to make an environment with, or the folder of an environment to reuse. See docs/libraries.md.
STACKS ?= $(PYTHON)
test-stacks:
	$(PYTHON) -m tests.stacks $(STACKS) $(ONLY) $(if $(REPOSITORIES),--repositories $(REPOSITORIES))

test-models:
	python="$$($(PYTHON) -m tests.stacks.environment $(STACKS))" && export HF_HUB_OFFLINE=1 && \
	"$$python" -m tests.models.operators && "$$python" -m tests.models $(ONLY)

# Finds the routes again, and writes them to routes.py. See docs/workarounds.md.
workarounds: $(VENV)/.test
	$(BIN)/python -m tools.workarounds

# triton and bitsandbytes stay out of the environment, where torch and the other tests would find them.
test-kernels: $(VENV)/.test
	[ -d build/kernels ] || $(INSTALL) --no-deps --target build/kernels triton==3.7.1 bitsandbytes==0.51.0
	$(BIN)/python -m npu_notebook doctor --install-triton
	PYTHONPATH=$(abspath build/kernels) $(PYTEST) --kernels

test-asan: $(VENV)/.test
	NPU_NOTEBOOK_CXXFLAGS='-fsanitize=address -g -O1' ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	$(PYTEST) tests/backends/emulator tests/conformance/idioms.cases

benchmarks: $(VENV)/.test
	for name in overhead plain_python emulator_speed log_size opinfo workarounds asking_first watching scanning explaining chip_profile starting checking protection large_models; do \
	  $(BIN)/python -m benchmarks.$$name || exit; done

docs: $(VENV)/.test
	$(BIN)/python -m tools.generate_docs

notebooks: $(VENV)/.test
	$(BIN)/python -m tools.save_notebooks

# PyPI's torch for Linux is a CUDA build of several GB, so the CPU build is tried first.
CPU_INDEX ?= https://download.pytorch.org/whl/cpu
$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --upgrade pip
	[ -n "$(CPU_INDEX)" ] && $(INSTALL) --no-deps --retries 0 --timeout 10 torch==$(TORCH) \
	  --index-url $(CPU_INDEX) 2>/dev/null; $(INSTALL) torch==$(TORCH)
	touch $@

$(VENV)/.lab $(VENV)/.test: $(VENV)/.%: $(VENV)/.torch pyproject.toml setup.py
	$(INSTALL) torch==$(TORCH) -e '.[$*]'
	touch $@
