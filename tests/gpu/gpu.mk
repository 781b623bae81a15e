# The static tracer, and the checks for a real GPU (docs/gpu-checks.md). Included by the Makefile.

STATIC := $(BUILD)/static
GPU_CHECKS := $(BUILD)/gpu-checks
GPU_BUNDLE := $(BUILD)/gpu-checks.tar.gz
CUDA_12_ENV := $(CACHE)/cuda-12

.PHONY: static gpu-programs gpu-bundle test-gpu

static: $(STATIC)/stallplane $(STATIC)/libstallplane.so ## Build a tracer that needs no libraries, in build/static

# libdw reads compressed files, and newer releases of libelf read zstd.
STATIC_LIBRARIES = $(LIBRARIES) -llzma -lbz2 $(filter /%,$(shell $(CC) -print-file-name=libzstd.a))
STATIC_GLIBC := $(call objects,userspace/static/glibc.c)
# The linker warns of every function that could load a library. userspace/static sees that none does.
LINK_STATIC = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -static-pie \
	-Wl,--wrap=dlopen,--wrap=dlerror $^ $(STATIC_LIBRARIES) -o $@ 2>$@.log; status=$$?; \
	grep -v -e 'in function' -e 'in statically linked applications' $@.log >&2; rm $@.log; exit $$status

# What the doctor borrows from the agent asks for old symbol versions, and a static glibc has none.
$(BUILD)/objects/unversioned/%.o: $(BUILD)/objects/%.o
	mkdir -p $(@D)
	objcopy $$(nm -u $< | sed -n 's/.* \(\(.*\)@GLIBC.*\)/--redefine-sym \1=\2/p') $< $@

$(STATIC)/stallplane: $(STATIC_GLIBC) \
		$(call objects,$(CLI_SOURCES) $(DOCTOR_SOURCES:userspace/agent/%=unversioned/userspace/agent/%)) \
		$(BUILD)/libcore.a
	$(SAY)
	$(LINK_STATIC)

$(STATIC)/libstallplane.so: $(BUILD)/libstallplane.so
	install -D $< $@

# The bundle, less NVIDIA's libraries: enough to run on the double.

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

$(addprefix $(GPU_CHECKS)/,stallplane libstallplane.so): $(GPU_CHECKS)/%: $(STATIC)/%
	install -D $< $@

$(addprefix $(GPU_CHECKS)/double/,libcuda.so.1 libcupti.so.13): $(GPU_CHECKS)/%: $(TESTS)/%
	install -D $< $@

$(GPU_CHECKS)/torch_job.py: tests/gpu/torch_job.py
	install -D -m 644 $< $@

test-programs: gpu-programs
gpu-programs: $(addprefix $(GPU_CHECKS)/,run stallplane libstallplane.so workload libtap.so torch_job.py \
	double/libcuda.so.1 double/libcupti.so.13 double/libcudart.so.13)

# $(call copy_cuda,MAJOR,ENVIRONMENT). libcupti can load libnvperf_host, so that goes too.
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
