# Public projects' own programs: see docs/internals/field.md. Included by the Makefile.

.PHONY: field field-setup

SITE_PACKAGES = -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

# The lists of requirements are complete, so pip has nothing to resolve. The first environment
# takes PyTorch and much else from that of the tests.
field-setup:
	scripts/install-packages build
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	PIP_NO_DEPS=1 scripts/install-python $(CACHE)/field tests/field/requirements.txt
	$(TEST_ENV)/bin/python $(SITE_PACKAGES) > "$$($(CACHE)/field/bin/python $(SITE_PACKAGES))/tests.pth"
	PIP_NO_DEPS=1 scripts/install-python $(CACHE)/field-torch-2.10 tests/field/requirements-torch-2.10.txt

field: field-setup ## Check the reports on ten public projects (as root); FIELD_ARGS=--help says how to choose
	$(MAKE) --no-print-directory $(JOBS) all
	$(TEST_ENV)/bin/python tests/field/field.py $(BUILD)/stallplane --cache $(CACHE) $(FIELD_ARGS)
