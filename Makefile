# stallplane. `make help` lists the targets.

BUILD ?= build
CLANG ?= clang
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now

VERSION := $(shell sed -n 's/.*define STALLPLANE_VERSION "\(.*\)"/\1/p' formats/vocabulary.h)
# Change the soname only when programs that are already linked would break.
SONAME := libstallplane.so.0

# CI sets WERROR=-Werror. Callbacks leave parameters unused, and initialisers leave members zero.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes -Wno-unused-parameter \
	-Wno-missing-field-initializers $(WERROR)
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -Iuserspace -isystem $(BUILD)/generated \
	-ffile-prefix-map="$(CURDIR)"=.
COMPILE = $(CC) $(BASE_FLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP
# libsupc++ is there for its demangler.
LIBRARIES := -lbpf -ldw -lelf -larchive -lz -lprotobuf-c -ljansson -lcap -lseccomp -linih -levent_extra \
	-levent_core -lnghttp2 -lm -lsupc++ -pthread

sources_in = $(sort $(shell find $(addprefix userspace/,$(1)) -name '*.c'))
CORE_SOURCES := $(call sources_in,base privilege capture symbols collect import model analyze export \
	policy recording remote daemon)
CLI_SOURCES := $(call sources_in,cli)
# The doctor explains libcupti's names and errors with the agent's own code.
DOCTOR_SOURCES := $(call sources_in,doctor) userspace/agent/cupti/cupti_library.c
AGENT_SOURCES := $(call sources_in,agent)
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

PROBE_OBJECT := $(BUILD)/generated/probes.bpf.o
PROTOS := $(basename $(notdir $(wildcard formats/*.proto)))
GENERATED := $(PROTOS:%=$(BUILD)/generated/%.pb-c.h) $(BUILD)/generated/syscall_names.inc \
	$(BUILD)/generated/own_words.inc
PRODUCT := $(BUILD)/stallplane $(BUILD)/stallplane-nvml $(BUILD)/libstallplane.so $(BUILD)/include/stallplane.h

# V=1 shows the commands.
ifndef V
.SILENT:
SAY = @echo "  $(patsubst $(BUILD)/objects/%,%,$@)"
endif

.DELETE_ON_ERROR:
.PHONY: all help deps demo clean

all: $(PRODUCT) ## Build the tracer, its library and its header

help: ## List the targets
	sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 14

deps: ## Install the packages that the build needs (Debian, Ubuntu)
	scripts/install-packages build

demo: deps ## Record a small bundled job and print its report
	$(MAKE) --no-print-directory all $(BUILD)/demo
	$(BUILD)/stallplane record -o $(BUILD)/demo-logs -- $(BUILD)/demo

clean: ## Remove everything that was built
	rm -rf $(BUILD)

# Reports missing dependencies in one line, instead of in a page of compiler errors.
$(BUILD)/generated/.checked:
	scripts/check-build-tools "$(CC)" "$(CLANG)"
	mkdir -p $(@D) && touch $@

# The architecture that CC targets, which differs from this machine's in a cross build.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
BPF_ARCH := $(patsubst x86_64,x86,$(patsubst aarch64,arm64,$(MACHINE)))
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu -ffile-prefix-map="$(CURDIR)"=.

$(PROBE_OBJECT): bpf/probes.bpf.c | $(BUILD)/generated/.checked
	$(CLANG) $(BPF_FLAGS) $(filter-out -Wmissing-prototypes,$(WARNINGS)) -MMD -MP -c $< -o $@

.SECONDARY: $(GENERATED) $(PROTOS:%=$(BUILD)/generated/%.pb-c.c)
$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: formats/%.proto \
		| $(BUILD)/generated/.checked
	protoc --proto_path=formats --c_out=$(BUILD)/generated $(<F)

$(BUILD)/generated/syscall_names.inc: | $(BUILD)/generated/.checked
	echo '#include <asm/unistd.h>' | $(CC) -E -dM - | sed -n -e '/__NR_syscalls /d' \
		-e '/__NR_arch_specific/d' -e 's/^#define __NR_\([a-z0-9_]*\) .*/[__NR_\1] = "\1",/p' > $@

# The files that hold stallplane's own words, which redaction keeps. Most of the analysis is left
# out, because only its names for steps can appear in a capture.
OWN_WORD_FILES := $(wildcard formats/*.h userspace/analyze/core/step.c userspace/analyze/steps/*.c) \
	$(shell find userspace -name '*.[ch]' -not -path 'userspace/analyze/*/*')

$(BUILD)/generated/own_words.inc: scripts/list-own-words $(OWN_WORD_FILES) | $(BUILD)/generated/.checked
	$^ > $@

$(BUILD)/objects/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/objects/%.o: %.c | $(GENERATED)
	mkdir -p $(@D)
	$(SAY)
	$(COMPILE) $(OBJECT_FLAGS) -c $< -o $@

$(call objects,userspace/collect/probes/probes.c): $(PROBE_OBJECT)
$(call objects,userspace/collect/probes/probes.c): private OBJECT_FLAGS = -DPROBE_OBJECT='"$(PROBE_OBJECT)"'
$(call objects,userspace/export/html/html_document.c): $(wildcard userspace/export/html/page/*)
$(call objects,userspace/export/redact/redact_text.c): $(BUILD)/generated/own_words.inc
$(call objects,userspace/analyze/stacks/activities.c): userspace/analyze/stacks/activities.txt
$(call objects,userspace/recording/python_hooks.c): userspace/recording/sitecustomize.py \
	userspace/python/stallplane/_hooks.py
$(call objects,$(AGENT_SOURCES)): private OBJECT_FLAGS = -fPIC

$(BUILD)/libcore.a: $(call objects,$(CORE_SOURCES)) $(PROTOS:%=$(BUILD)/objects/%.pb-c.o)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/stallplane: $(call objects,$(CLI_SOURCES) $(DOCTOR_SOURCES)) $(BUILD)/libcore.a
	$(SAY)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

# nodelete is needed because CUPTI and NVTX keep pointers into the library. libdl and libpthread
# are needed before glibc 2.34.
$(BUILD)/libstallplane.so: $(call objects,$(AGENT_SOURCES)) userspace/agent/exports.map Makefile
	$(SAY)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),-z,nodelete,-z,defs \
		-Wl,--version-script=userspace/agent/exports.map $(filter %.o,$^) \
		-Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0 -o $@
	ln -sf $(@F) $(BUILD)/$(SONAME)

# For a program that must start on glibc 2.28, whichever glibc it is built with.
OLD_START := $(call objects,userspace/static/start_main.c)
LINK_FOR_OLD_GLIBC = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=__libc_start_main

$(BUILD)/stallplane-nvml: $(OLD_START) \
		$(call objects,$(call sources_in,nvml) userspace/agent/cupti/cupti_library.c)
	$(SAY)
	$(LINK_FOR_OLD_GLIBC) $^ -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0 -o $@

$(BUILD)/include/stallplane.h: userspace/agent/stallplane.h
	install -D -m 644 $< $@

LINK_AGENT = -I$(BUILD)/include -L$(BUILD) -lstallplane -Wl,-rpath,'$$ORIGIN:$$ORIGIN/..'

$(BUILD)/demo: examples/demo.c $(BUILD)/libstallplane.so $(BUILD)/include/stallplane.h
	$(COMPILE) $< $(LINK_AGENT) -o $@

include packaging/packaging.mk
include tests/tests.mk
include $(wildcard tests/*/*.mk)

-include $(shell find $(BUILD) -name '*.d' -not -path '$(BUILD)/*-build/*' 2>/dev/null)
