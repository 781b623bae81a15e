# Real wheels of the frameworks' oldest and newest versions. Included by the Makefile.

.PHONY: test-versions

test-versions: ## Record real wheels of each supported framework and Python (as root); takes TEST_ARGS
	scripts/install-packages build test
	scripts/install-python $(TEST_ENV) tests/requirements.txt
	scripts/install-python $(CACHE)/versions/uv tests/versions/requirements.txt
	scripts/install-interpreters $(PYTHONS)
	$(MAKE) --no-print-directory $(JOBS) all sanitized
	STALLPLANE_BUILD=$(abspath $(BUILD)) STALLPLANE_PYTHONS=$(PYTHONS) \
		$(TEST_ENV)/bin/python -m pytest -v tests/versions/check_wheels.py $(TEST_ARGS)
