# The checks for a real GPU (docs/internals/gpu-checks.md). Included by the Makefile.

GPU_CHECKS := $(BUILD)/gpu-checks
GPU_BUNDLE := $(BUILD)/gpu-checks.tar.gz
CUDA_12_ENV := $(CACHE)/cuda-12

.PHONY: gpu-programs gpu-bundle test-gpu

# The bundle without NVIDIA's libraries, which is enough to run on the double.

GPU_WORKLOAD_SOURCES := $(wildcard tests/gpu/workload/*.c)
GPU_CUDA_OBJECTS := $(call objects,$(GPU_WORKLOAD_SOURCES) tests/gpu/double_cudart.c tests/gpu/tap.c)
$(GPU_CUDA_OBJECTS): $(CUDA_HEADERS)/cupti.h $(BUILD)/include/stallplane.h
$(GPU_CUDA_OBJECTS): private OBJECT_FLAGS = -fPIC $(TEST_FLAGS)
$(call objects,tests/gpu/workload/device.c): tests/gpu/workload/spin.ptx
$(call objects,tests/gpu/tap.c) lint: $(BUILD)/generated/tapped_functions.inc

$(BUILD)/generated/tapped_functions.inc: $(AGENT_SOURCES) $(GPU_WORKLOAD_SOURCES)
	mkdir -p $(@D)
	grep -ohE '\bcupti[A-Z][A-Za-z0-9_]*' $^ | sort -u | sed 's/.*/TAP(&)/' > $@

LINK_GPU = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) $^ -pthread -Wl,-rpath,'$$ORIGIN' -o $@

$(GPU_CHECKS)/run: $(call objects,$(wildcard tests/gpu/runner/*.c)) $(STATIC_GLIBC) $(BUILD)/libcore.a
	$(LINK_STATIC)

$(GPU_CHECKS)/workload: $(call objects,$(GPU_WORKLOAD_SOURCES))
	$(LINK_GPU)

$(GPU_CHECKS)/libtap.so: $(call objects,tests/gpu/tap.c)
	$(LINK_GPU) -shared -Wl,-z,nodelete

$(GPU_CHECKS)/double/libcudart.so.13: $(call objects,tests/gpu/double_cudart.c) $(TESTS)/double/libcuda.so.1
	$(LINK_GPU) -shared

$(addprefix $(GPU_CHECKS)/,stallplane stallplane-nvml libstallplane.so): $(GPU_CHECKS)/%: $(STATIC)/%
	install -D $< $@

$(addprefix $(GPU_CHECKS)/double/,libcuda.so.1 libcupti.so.13 libnvidia-ml.so.1): $(GPU_CHECKS)/%: $(TESTS)/%
	install -D $< $@

GPU_SCRIPTS := $(patsubst tests/gpu/%,%,$(wildcard tests/gpu/frameworks/*.py))
$(GPU_CHECKS)/frameworks/%.py: tests/gpu/frameworks/%.py
	install -D -m 644 $< $@

test-programs: gpu-programs
gpu-programs: $(addprefix $(GPU_CHECKS)/,run stallplane stallplane-nvml libstallplane.so workload \
	libtap.so $(GPU_SCRIPTS) double/libcuda.so.1 double/libcupti.so.13 double/libcudart.so.13 \
	double/libnvidia-ml.so.1)

# $(call copy_cuda,MAJOR,ENVIRONMENT). libcupti can load libnvperf_host, so that library is copied too.
copy_cuda = mkdir -p $(GPU_CHECKS)/cuda-$(1) && find $(2)/lib/python3*/site-packages/nvidia* \
	\( -name 'libcudart.so.$(1)' -o -name 'libcupti.so.$(1)' -o -name 'libnvperf_*.so' \
	-o -ipath '*cupti*/License.txt' \) -exec cp {} $(GPU_CHECKS)/cuda-$(1) \;

gpu-bundle: ## Pack the checks for a machine with a GPU; BUNDLE_PYTHON adds a Python's directory
	scripts/install-packages build static
	scripts/install-python $(CUDA_12_ENV) tests/gpu/requirements-cuda12.txt
	$(MAKE) --no-print-directory $(JOBS) gpu-programs
	rm -rf $(addprefix $(GPU_CHECKS)/,cuda-12 cuda-13 python)
	$(call copy_cuda,12,$(CUDA_12_ENV))
	$(call copy_cuda,13,$(CUDA_ENV))
ifdef BUNDLE_PYTHON
	test -x "$(BUNDLE_PYTHON)/bin/python3" || { echo "BUNDLE_PYTHON must hold bin/python3" >&2; exit 1; }
	cp -a "$(BUNDLE_PYTHON)/." $(GPU_CHECKS)/python
endif
	git describe --always --dirty > $(GPU_CHECKS)/revision 2>/dev/null || true
	tar -czf $(GPU_BUNDLE) -C $(BUILD) $(notdir $(GPU_CHECKS))
	du -h $(GPU_BUNDLE)

test-gpu: gpu-bundle ## Run those checks here, or say that there is no GPU; GPU_ARGS=--help lists them
	$(GPU_CHECKS)/run -o $(BUILD)/gpu-results.tar.gz $(GPU_ARGS) || test $$? = 77
