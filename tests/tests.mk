# Tests, benchmarks and linters. Included by the Makefile.

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/stallplane
TEST_ENV := $(CACHE)/venv
LINT_ENV := $(CACHE)/lint
PYTHONS := $(CACHE)/pythons
GUESTS := $(CACHE)/guests
CUDA_ENV := $(CACHE)/cuda
CUDA_HEADERS := $(BUILD)/generated/cuda/include
TESTS := $(BUILD)/tests

.PHONY: test test-setup test-frameworks test-tools test-vm test-programs guest-programs unit-programs exam cases predictions many-ranks bench lint format

# The CUDA double, which stands in for NVIDIA's libraries, and the programs that run on it.

$(CUDA_HEADERS)/cupti.h: tests/requirements-cuda.txt | $(BUILD)/generated/.checked
	scripts/install-python $(CUDA_ENV) $<
	ln -sfn $(CUDA_ENV)/lib/python3*/site-packages/nvidia/cu13 $(BUILD)/generated/cuda
	touch $@

LIST_CALLS = sed -n 's/^ *CUPTI_\([A-Z]*\)_TRACE_CBID_\(_*cu[A-Za-z0-9_]*\) *=.*/\1_NAME(\2)/p'

$(BUILD)/generated/cupti_%_names.inc: $(CUDA_HEADERS)/cupti.h
	$(LIST_CALLS) $(CUDA_HEADERS)/cupti_$*_cbid.h > $@

CUPTI_NAMES := $(BUILD)/generated/cupti_runtime_names.inc $(BUILD)/generated/cupti_driver_names.inc
TEST_FLAGS = -isystem $(CUDA_HEADERS) -I$(BUILD)/include
CUDA_OBJECTS := $(call objects,$(wildcard tests/cuda/*.c) tests/programs/nvtx_job.c tests/programs/api_job.c)
$(CUDA_OBJECTS): $(CUPTI_NAMES) $(BUILD)/include/stallplane.h
$(CUDA_OBJECTS): private OBJECT_FLAGS = -fPIC $(TEST_FLAGS)

LINK_TEST = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--no-as-needed $^ -pthread -o $@ \
	-Wl,-rpath,'$$ORIGIN:$$ORIGIN/..:$$ORIGIN/double'

$(TESTS)/double/libcuda.so.1: $(call objects,tests/cuda/libcuda.c)
	$(LINK_TEST) -shared -Wl,-soname,$(@F)

CUPTI_DOUBLE := $(addprefix tests/cuda/,libcupti.c activity.c buffers.c)

$(TESTS)/double/libcupti.so.13: $(call objects,$(CUPTI_DOUBLE)) $(TESTS)/double/libcuda.so.1
	$(LINK_TEST) -shared -Wl,-soname,$(@F)

$(TESTS)/double/libnvidia-ml.so.1: $(call objects,tests/cuda/libnvml.c)
	$(LINK_TEST) -shared -Wl,-soname,$(@F)

$(TESTS)/double/libnccl-double.so: $(call objects,tests/cuda/libnccl.c) $(TESTS)/double/libcuda.so.1
	$(LINK_TEST) -shared

$(TESTS)/double/librival.so: $(call objects,tests/cuda/rival.c) $(TESTS)/double/libcupti.so.13
	$(LINK_TEST) -shared -Wl,-z,now,-z,relro

# The double again, and the check of our declarations, against the headers of other releases.
# In each release's directory, `real` is a link to those headers and to NVIDIA's library.

CUPTI_WHEEL_11.8 := nvidia-cuda-cupti-cu11==11.8.87
CUPTI_WHEEL_12.4 := nvidia-cuda-cupti-cu12==12.4.127
CUPTI_WHEEL_12.8 := nvidia-cuda-cupti-cu12==12.8.90
CUPTI_WHEEL_13.5 := nvidia-cuda-cupti==13.5.76
RELEASE_DOUBLES := $(addprefix $(TESTS)/releases/,11.8/libcupti.so.11.8 12.4/libcupti.so.12 \
	12.8/libcupti.so.12 13.5/libcupti.so.13 future/libcupti.so.13)

$(RELEASE_DOUBLES): private RELEASE = $(subst future,13.5,$(notdir $(@D)))
$(TESTS)/releases/future/libcupti.so.13: private OBJECT_FLAGS = -DFUTURE_BYTES=24
$(RELEASE_DOUBLES): $(CUPTI_DOUBLE) tests/cuda/abi_check.c $(TESTS)/double/libcuda.so.1 \
		$(wildcard tests/cuda/*.h userspace/agent/*_abi.h userspace/agent/*/*_abi.h)
	$(SAY)
	scripts/install-cupti $(CUDA_ENV)/bin/python $(CACHE)/cupti/$(RELEASE) $(CUPTI_WHEEL_$(RELEASE))
	mkdir -p $(@D) && ln -sfn $(CACHE)/cupti/$(RELEASE) $(@D)/real
	for api in runtime driver; do \
		$(LIST_CALLS) $(@D)/real/cupti_$${api}_cbid.h > $(@D)/cupti_$${api}_names.inc || exit; done
	$(CC) -I$(@D) -isystem $(@D)/real $(BASE_FLAGS) $(TEST_FLAGS) $(WARNINGS) $(OBJECT_FLAGS) -g \
		-fPIC -shared -Wl,-soname,$(@F) $(filter-out %.h,$^) -pthread -o $@

# Links CUPTI, as PyTorch does.
$(TESTS)/cuda-replay: $(call objects,tests/cuda/replay.c tests/cuda/trace.c userspace/base/memory.c) \
		$(TESTS)/double/libcuda.so.1 $(TESTS)/double/libcupti.so.13
	$(LINK_TEST) -ljansson -lz -Wl,--export-dynamic-symbol=clock_gettime

$(TESTS)/cuda-job: $(call objects,tests/cuda/job.c) $(TESTS)/double/libcuda.so.1 \
		$(BUILD)/libstallplane.so
	$(LINK_TEST)

$(TESTS)/cuda-storm: $(call objects,tests/cuda/storm.c) $(TESTS)/double/libcuda.so.1 \
		$(TESTS)/double/libcupti.so.13
	$(LINK_TEST)

$(TESTS)/api-job: $(call objects,tests/programs/api_job.c) $(BUILD)/libstallplane.so
	$(LINK_TEST)

$(TESTS)/nvtx-job: $(call objects,tests/programs/nvtx_job.c)
	$(LINK_TEST)

$(TESTS)/storm: $(call objects,tests/programs/storm.c)
	$(LINK_TEST)

$(call objects,tests/programs/framework_double.c): private OBJECT_FLAGS = -fPIC
$(TESTS)/double/libframework.so: $(call objects,tests/programs/framework_double.c)
	$(LINK_TEST) -shared

$(TESTS)/synthetic-host: $(call objects,tests/programs/synthetic_host.c) $(BUILD)/libcore.a
	$(LINK_TEST) $(LIBRARIES)

$(TESTS)/product-facts: $(call objects,tests/programs/product_facts.c) $(BUILD)/libcore.a
	$(LINK_TEST) $(LIBRARIES)

$(TESTS)/python-lines: $(call objects,tests/programs/python_lines.c userspace/symbols/python_lines.c)
	$(LINK_TEST)

# These are also cross-built, for guests of another architecture.
guest-programs: all $(BUILD)/demo \
	$(addprefix $(TESTS)/,cuda-job nvtx-job storm double/libcupti.so.13 double/libframework.so)

test-programs: guest-programs \
	$(addprefix $(TESTS)/,api-job cuda-replay product-facts python-lines synthetic-host) \
	$(addprefix $(TESTS)/double/,libnvidia-ml.so.1 libnccl-double.so librival.so) \
	$(call objects,tests/cuda/abi_check.c tests/cuda/nvml_check.c) $(RELEASE_DOUBLES)

# Unit tests, and a second tracer, are built with the sanitizers.

UNIT_PROGRAMS := $(patsubst tests/unit/%.c,$(TESTS)/unit/%,$(wildcard tests/unit/test_*.c))

$(TESTS)/unit/test_ring $(TESTS)/unit/test_agent_source: \
	$(call objects,userspace/agent/ring/channel.c userspace/agent/ring/seccomp_trial.c)
$(UNIT_PROGRAMS): $(TESTS)/unit/%: $(BUILD)/objects/tests/unit/%.o $(BUILD)/libcore.a
	$(LINK_TEST) $(BUILD)/libcore.a $(LIBRARIES) -lcmocka

unit-programs: $(BUILD)/stallplane $(UNIT_PROGRAMS)

JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# The tests build the same sources in several directories, and CI starts from an empty one.
test test-setup: export PATH := /usr/lib/ccache:$(PATH)
test test-setup: export CCACHE_DIR ?= $(CACHE)/ccache
test test-setup: export CCACHE_MAXSIZE ?= 1G

# On a bare machine, the downloads run beside the build.
test-setup:
	scripts/install-packages build test
	$(MAKE) --no-print-directory $(JOBS) test-frameworks test-tools test-programs sanitized

test-frameworks:
	scripts/install-python $(TEST_ENV) tests/requirements.txt

test-tools:
	scripts/install-interpreters $(PYTHONS)
	scripts/install-fleet-tools $(CACHE)/fleet

test: test-setup ## Run the tests, installing what they need; TEST_ARGS goes to pytest
	STALLPLANE_BUILD=$(abspath $(BUILD)) STALLPLANE_PYTHONS=$(PYTHONS) STALLPLANE_GUESTS=$(GUESTS) \
		STALLPLANE_FLEET_TOOLS=$(CACHE)/fleet $(TEST_ENV)/bin/python -m pytest $(TEST_ARGS)

test-vm: ## Run the live tests on Debian's kernels and on arm64, in QEMU; VM_ARGS=--help says how to choose
	scripts/install-packages build guest foreign-guest
	STALLPLANE_BUILD=$(abspath $(BUILD)) STALLPLANE_GUESTS=$(GUESTS) PYTHONPATH=tests \
		python3 -m vm $(VM_ARGS)

exam: ## Check report and diff on every planted cause and its control; EXAM_ARGS names cases
	scripts/install-packages build test
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	$(MAKE) --no-print-directory $(JOBS) all
	$(TEST_ENV)/bin/python tests/workloads/exam.py $(BUILD)/stallplane $(EXAM_ARGS)
	$(TEST_ENV)/bin/python tests/workloads/exam.py $(BUILD)/stallplane --controls $(EXAM_ARGS)
	$(TEST_ENV)/bin/python tests/workloads/exam.py $(BUILD)/stallplane --diff $(EXAM_ARGS)
	$(TEST_ENV)/bin/python tests/workloads/exam.py $(BUILD)/stallplane --pairs 20 $(EXAM_ARGS)

cases: ## Check the reports on jobs shaped like real programs; CASES_ARGS names cases
	scripts/install-packages build test cases
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	$(MAKE) --no-print-directory $(JOBS) all
	$(TEST_ENV)/bin/python tests/cases/sit.py $(BUILD)/stallplane $(CASES_ARGS)

predictions: ## Check what-if against changes that are really made; PREDICTIONS_ARGS=--help says how to choose
	scripts/install-packages build test cases
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	$(MAKE) --no-print-directory $(JOBS) all
	$(TEST_ENV)/bin/python tests/predictions/predict.py $(BUILD)/stallplane $(PREDICTIONS_ARGS)

many-ranks: all ## Plant faults in a simulated job of 1,024 ranks, and check the reports
	python3 tests/bench/many_ranks.py $(BUILD)/stallplane $(RANKS_ARGS)

bench: ## Measure the tracer's cost against perf's (as root)
	scripts/install-packages build bench
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	$(MAKE) --no-print-directory $(JOBS) all $(addprefix $(TESTS)/,storm api-job synthetic-host cuda-storm)
	$(TEST_ENV)/bin/python tests/bench/bench.py $(BUILD) $(BENCH_ARGS)

C_FILES = $(shell find bpf formats userspace examples tests -name '*.[ch]')
# Run the binary directly: its Python launcher fails from Python 3.12 on.
CLANG_TIDY = $(LINT_ENV)/lib/python3*/site-packages/clang_tidy/data/bin/clang-tidy
# How many states the static analyser explores in each function. Its own default, 225000, takes over
# six times as long: about twenty minutes of CPU time with an empty cache.
TIDY_NODES ?= 25000
SHELL_FILES = .ci/run $(filter-out %.py,$(wildcard scripts/*)) tests/vm/init tests/vm/main

lint: ## Run the linters, installing them
	scripts/install-packages build lint
	scripts/install-python $(LINT_ENV) tests/requirements-lint.txt
	$(MAKE) --no-print-directory $(GENERATED) $(CUPTI_NAMES) $(BUILD)/include/stallplane.h
	$(LINT_ENV)/bin/clang-format --dry-run --Werror $(C_FILES)
	$(LINT_ENV)/bin/ruff check --quiet
	$(LINT_ENV)/bin/ruff format --check --quiet
	$(LINT_ENV)/bin/mypy --cache-dir $(BUILD)/mypy-build
	shellcheck $(SHELL_FILES)
	scripts/check-layers
	scripts/check-unused.py
	scripts/lint-page $(CACHE)
	$(CLANG_TIDY) --quiet bpf/probes.bpf.c -- $(BPF_FLAGS)
	$(CLANG) $(BPF_FLAGS) -U__TARGET_ARCH_$(BPF_ARCH) -D__TARGET_ARCH_arm64 -fsyntax-only bpf/probes.bpf.c
	printf '%s\n' $(filter-out bpf/%,$(filter %.c,$(C_FILES))) | xargs -P $(shell nproc) -I FILE \
		scripts/tidy-file $(CACHE)/tidy $(CLANG_TIDY) $(TIDY_NODES) FILE \
		$(BASE_FLAGS) $(WARNINGS) $(TEST_FLAGS) \
		-DPROBE_OBJECT='""' -fno-caret-diagnostics
	echo "lint: clean"

format: ## Format the C, the Python and the JavaScript
	scripts/install-python $(LINT_ENV) tests/requirements-lint.txt
	$(LINT_ENV)/bin/clang-format -i $(C_FILES)
	$(LINT_ENV)/bin/ruff format --quiet
	scripts/lint-page $(CACHE) --write
