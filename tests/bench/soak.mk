# The daemon's soak. Included by the Makefile.

.PHONY: soak

soak: ## Run the daemon for 20 minutes among jobs that come and go, and see that nothing grows (as root)
	scripts/install-packages build test
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	$(MAKE) --no-print-directory $(JOBS) all $(addprefix $(TESTS)/double/,libframework.so libcupti.so.13)
	STALLPLANE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/support \
		$(TEST_ENV)/bin/python tests/bench/soak.py $(SOAK_ARGS)
