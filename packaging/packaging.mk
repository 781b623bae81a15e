# The ways to install (docs/reference/installing.md). Included by the Makefile.

PREFIX ?= /usr/local
DIST ?= $(BUILD)/dist
# The manual is written from --help, so a cross build needs a stallplane that runs here.
NATIVE_STALLPLANE ?= $(BUILD)/stallplane
STRIP ?= strip
OBJCOPY ?= objcopy

.PHONY: install uninstall deb wheel static

DESTINATION = $(DESTDIR)$(PREFIX)
LIBRARY_FILE := libstallplane.so.$(VERSION)
UNIT := lib/systemd/system/stallplane.service
DEPLOYED = $(filter-out %/stallplane.service %/sql,$(wildcard userspace/deploy/*))

# The unversioned link also serves programs that were linked when that was the soname.
install: all ## Install the command, library, manual and the daemon's files under DESTDIR and PREFIX
	install -D -m 755 $(BUILD)/stallplane "$(DESTINATION)/bin/stallplane"
	install -D -m 755 -t "$(DESTINATION)/lib/stallplane" $(BUILD)/stallplane-nvml
	install -D -m 644 $(BUILD)/include/stallplane.h "$(DESTINATION)/include/stallplane.h"
	install -D -m 755 $(BUILD)/libstallplane.so "$(DESTINATION)/lib/$(LIBRARY_FILE)"
	ln -sf $(LIBRARY_FILE) "$(DESTINATION)/lib/$(SONAME)"
	ln -sf $(SONAME) "$(DESTINATION)/lib/libstallplane.so"
	printf '%s\n' "prefix=$(subst $() ,\ ,$(PREFIX))" '' 'Name: stallplane' \
		'Description: Records training steps, and explains the slow ones' 'Version: $(VERSION)' \
		'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -lstallplane' | \
		install -D -m 644 /dev/stdin "$(DESTINATION)/lib/pkgconfig/stallplane.pc"
	scripts/write-manual "$(DESTINATION)/share" $(NATIVE_STALLPLANE)
	install -D -m 644 -t "$(DESTINATION)/share/doc/stallplane" README.md CONTRIBUTING.md LICENSE
	for page in $$(find docs -type f); do \
		install -D -m 644 $$page "$(DESTINATION)/share/doc/stallplane/$$page" || exit; done
	install -D -m 644 -t "$(DESTINATION)/share/stallplane" $(DEPLOYED)
	install -D -m 644 -t "$(DESTINATION)/share/stallplane/sql" userspace/deploy/sql/*
	sed 's|^\(Exec[A-Za-z]*=\)stallplane |\1"$(subst &,\&,$(subst %,%%,$(PREFIX)))/bin/stallplane" |' \
		userspace/deploy/stallplane.service | install -D -m 644 /dev/stdin "$(DESTINATION)/$(UNIT)"

uninstall: ## Remove what install put there
	for file in bin/stallplane include/stallplane.h lib/pkgconfig/stallplane.pc $(UNIT) \
		$(addprefix lib/,$(LIBRARY_FILE) $(SONAME) libstallplane.so) \
		share/bash-completion/completions/stallplane share/zsh/site-functions/_stallplane; do \
		rm -f "$(DESTINATION)/$$file" || exit; done
	rm -f "$(DESTINATION)"/share/man/man1/stallplane.1 "$(DESTINATION)"/share/man/man1/stallplane-*.1
	rm -rf "$(DESTINATION)/lib/stallplane" "$(DESTINATION)/share/stallplane" "$(DESTINATION)/share/doc/stallplane"

DEB_ARCH := $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(MACHINE)))
DEB := $(BUILD)/stallplane_$(VERSION)_$(DEB_ARCH).deb

deb: all ## Build a package for Debian or Ubuntu, build/stallplane_VERSION_ARCH.deb
	scripts/install-packages deb
	rm -rf $(BUILD)/deb-build
	$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb-build PREFIX=/usr
	STRIP="$(STRIP)" scripts/build-deb $(BUILD)/deb-build $(VERSION) $(DEB_ARCH) $(DEB)
	echo "  $(DEB)"

WHEEL_STAGE := $(BUILD)/wheel-build
WHEEL_BINARIES := $(WHEEL_STAGE)/static/stallplane \
	$(addprefix $(BUILD)/,stallplane-nvml libstallplane.so pip-launcher)
WHEEL_TOOLS = PATH="$(CACHE)/wheel/bin:$$PATH" python -m
QUIETLY = >$(WHEEL_STAGE)/log 2>&1 || { cat $(WHEEL_STAGE)/log >&2; exit 1; }

# The tracer is linked anew, so that the notices describe the libraries that are in it.
# Only auditwheel gives the manylinux tag, and it refuses if a binary needs a newer glibc.
wheel: ## Build a self-contained manylinux wheel and the source archive, into DIST (build/dist)
	scripts/install-packages wheel
	scripts/install-python $(CACHE)/wheel tests/requirements-wheel.txt
	rm -rf $(WHEEL_STAGE)
	$(MAKE) --no-print-directory $(JOBS) $(WHEEL_BINARIES) $(BUILD)/share STATIC=$(WHEEL_STAGE)/static \
		STATIC_LDFLAGS=-Wl,-Map=$(WHEEL_STAGE)/map
	install -s --strip-program=$(STRIP) -t $(WHEEL_STAGE) $(WHEEL_BINARIES)
	cp -r $(BUILD)/share $(WHEEL_STAGE)
	scripts/write-notices $(WHEEL_STAGE)/map $(WHEEL_STAGE)/licenses
	STALLPLANE_STAGE=$(WHEEL_STAGE) $(WHEEL_TOOLS) hatchling build -t wheel -d $(WHEEL_STAGE) $(QUIETLY)
	$(WHEEL_TOOLS) auditwheel repair --plat manylinux_2_28_$$(uname -m) --only-plat -w "$(DIST)" \
		$(WHEEL_STAGE)/*.whl $(QUIETLY)
	$(WHEEL_TOOLS) hatchling build -t sdist -d "$(DIST)" $(QUIETLY)
	printf '  %s\n' "$(DIST)"/stallplane-$(VERSION)[-.]*

$(BUILD)/pip-launcher: $(OLD_START) $(call objects,userspace/python/launcher.c)
	$(LINK_FOR_OLD_GLIBC) $^ -o $@

# The manual and the completion, for the wheel and the static tracer.
$(BUILD)/share: $(BUILD)/stallplane scripts/write-manual $(wildcard packaging/*.awk)
	rm -rf $@
	scripts/write-manual $@ $(NATIVE_STALLPLANE) || { rm -rf $@; exit 1; }

STATIC := $(BUILD)/static

static: ## Build a tracer that needs no libraries, in build/static
	scripts/install-packages static
	$(MAKE) --no-print-directory $(addprefix $(STATIC)/,stallplane stallplane-nvml libstallplane.so) \
		$(BUILD)/share
	rm -rf $(STATIC)/share && cp -r $(BUILD)/share $(STATIC)

# libdw and libarchive need these for compressed files, and libarchive for encrypted zips.
STATIC_LIBRARIES = $(LIBRARIES) -llzma -lbz2 -lzstd -lnettle
STATIC_GLIBC := $(call objects,userspace/static/glibc.c userspace/static/users.c)
# The linker warns about every function that could load a library. userspace/static ensures that
# none does.
LINK_STATIC = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) $(STATIC_LDFLAGS) -static-pie \
	-Wl,--wrap=dlopen,--wrap=dlerror,--wrap=getpwuid,--wrap=initgroups $^ $(STATIC_LIBRARIES) -o $@ 2>$@.log; status=$$?; \
	grep -v -e 'in function' -e 'in statically linked applications' $@.log >&2; rm $@.log; exit $$status

# The agent's code, which the doctor reuses, asks for old symbol versions that a static glibc lacks.
$(BUILD)/objects/unversioned/%.o: $(BUILD)/objects/%.o
	mkdir -p $(@D)
	$(OBJCOPY) $$(nm -u $< | sed -n 's/.* \(\(.*\)@GLIBC.*\)/--redefine-sym \1=\2/p') $< $@

$(STATIC)/stallplane: $(STATIC_GLIBC) \
		$(call objects,$(CLI_SOURCES) $(DOCTOR_SOURCES:userspace/agent/%=unversioned/userspace/agent/%)) \
		$(BUILD)/libcore.a
	$(SAY)
	$(LINK_STATIC)

$(STATIC)/libstallplane.so $(STATIC)/stallplane-nvml: $(STATIC)/%: $(BUILD)/%
	install -D $< $@
