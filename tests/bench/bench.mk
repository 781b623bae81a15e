# The storms as a library too, for storm_job.py. Included by the Makefile.

$(call objects,tests/programs/storm.c): private OBJECT_FLAGS = -fPIC
$(TESTS)/storm: | $(TESTS)/libstorm.so
$(TESTS)/libstorm.so: $(call objects,tests/programs/storm.c)
	$(LINK_TEST) -shared
