# The builds with sanitizers, and the fuzz targets. Included by the Makefile; see docs/internals/faults.md.

.PHONY: sanitized fuzz-programs fuzz test-sanitized run-sanitized

# A target that needs more than libcore.a names those objects in a NAME.mk of its own.
FUZZ_PROGRAMS := $(patsubst tests/fuzz/%.c,$(TESTS)/fuzz/%,$(wildcard tests/fuzz/*.c))

$(FUZZ_PROGRAMS): $(TESTS)/fuzz/%: $(BUILD)/objects/tests/fuzz/%.o $(BUILD)/libcore.a
	$(LINK_TEST) $(BUILD)/libcore.a $(LIBRARIES) -fsanitize=fuzzer

fuzz-programs: $(FUZZ_PROGRAMS)

SANITIZERS := -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all

# $(call sanitized_make,DIRECTORY,CFLAGS) TARGET... Objects that had other flags would not link.
sanitized_make = echo '$(CLANG) $(2)' | cmp -s - $(1)/flags || \
	{ rm -rf $(1) && mkdir -p $(1) && echo '$(CLANG) $(2)' > $(1)/flags; }; \
	$(MAKE) --no-print-directory BUILD=$(1) CC=$(CLANG) CFLAGS='$(2)'

# One build serves the unit tests, the second tracer and the suite's short fuzz runs. They are
# brief, so it is not optimised: that would take three times as long to compile.
SUITE_FLAGS := -O0 $(SANITIZERS) -fsanitize-coverage=inline-8bit-counters,pc-table
FUZZ_FLAGS := -O1 $(SANITIZERS) -fsanitize=fuzzer-no-link

sanitized:
	+$(call sanitized_make,$(BUILD)/sanitized-build,$(SUITE_FLAGS)) unit-programs fuzz-programs

fuzz: ## Fuzz each parser for ten minutes; FUZZ_ARGS=--help says how to choose
	scripts/install-packages build test
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	+$(call sanitized_make,$(BUILD)/fuzz-build,$(FUZZ_FLAGS)) $(JOBS) fuzz-programs
	$(MAKE) --no-print-directory $(JOBS) all
	STALLPLANE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/support \
		$(TEST_ENV)/bin/python tests/fuzz/fuzzing.py $(BUILD)/fuzz-build $(FUZZ_ARGS)

# The suite finds the sanitized tracer where the ordinary one would be. The library is loaded into
# processes that have no sanitizer's runtime, so it gets the checks that need none: they trap.
SANITIZED_TREE := $(BUILD)/sanitized-tree-build
TRAPPING := $(BUILD)/trapping-build
TRAPPING_FLAGS := -O1 -gline-tables-only -fsanitize=undefined -fsanitize-trap=undefined

test-sanitized: test-setup ## Run the tests with a tracer built under ASan and UBSan; takes TEST_ARGS
	$(MAKE) --no-print-directory run-sanitized

run-sanitized:
	+$(call sanitized_make,$(TRAPPING),$(TRAPPING_FLAGS)) $(JOBS) $(TRAPPING)/libstallplane.so
	rm -rf $(SANITIZED_TREE) && mkdir $(SANITIZED_TREE)
	ln -s ../generated ../include ../sanitized-build ../gpu-checks ../static ../stallplane-nvml \
		$(SANITIZED_TREE)
	cp -al $(TESTS) $(BUILD)/demo $(TRAPPING)/libstallplane.so* $(SANITIZED_TREE)
	ln -s ../stallplane $(SANITIZED_TREE)/unsanitized
	reports=$$(mktemp -d /tmp/sanitizers-XXXXXX) && \
	$(CLANG) $(SUITE_FLAGS) -DREPORTS="\"$$reports\"" tests/programs/sanitizer_options.c \
		$(patsubst $(BUILD)/%,$(BUILD)/sanitized-build/%, \
			$(call objects,$(CLI_SOURCES) $(DOCTOR_SOURCES)) $(BUILD)/libcore.a) \
		$(LIBRARIES) -o $(SANITIZED_TREE)/stallplane && \
	STALLPLANE_SANITIZER_REPORTS=$$reports STALLPLANE_BUILD=$(abspath $(SANITIZED_TREE)) \
		STALLPLANE_PYTHONS=$(PYTHONS) STALLPLANE_GUESTS=$(GUESTS) \
		$(TEST_ENV)/bin/python -m pytest $(TEST_ARGS)

# Only the two ends of the ring are instrumented, and they take the place of libcore.a's copies.
RING_SOURCES := tests/unit/test_ring.c userspace/agent/ring/channel.c userspace/agent/ring/seccomp_trial.c \
	userspace/collect/agent/agent_ring.c

$(TESTS)/ring-under-tsan: $(RING_SOURCES) $(BUILD)/libcore.a $(BUILD)/libstallplane.so
	mkdir -p $(@D)
	$(CLANG) $(BASE_FLAGS) $(WARNINGS) -O1 -gline-tables-only -fsanitize=thread $(RING_SOURCES) \
		$(BUILD)/libcore.a $(LIBRARIES) -lcmocka -o $@

$(call objects,tests/programs/jumping_clock.c): private OBJECT_FLAGS = -fPIC
$(TESTS)/jumping-clock.so: $(call objects,tests/programs/jumping_clock.c)
	$(LINK_TEST) -shared

test-programs: $(TESTS)/ring-under-tsan $(TESTS)/jumping-clock.so
