# Each tests/unit/test_NAME.c is a program of its own, listed by the folder that it tests.
UNIT_LIBS = tests/unit/libunit.a $(CHECK_LIBS)

check_LIBRARIES = tests/unit/libunit.a
tests_unit_libunit_a_SOURCES = tests/unit/unit.c tests/unit/unit.h

# What a test program without a _LDADD of its own links: enough for libop.
LDADD = $(UNIT_LIBS) $(OP_LIBS)
check_PROGRAMS += tests/unit/test_pool

if !CAN_TEST
tests/unit/unit.$(OBJEXT): tests-are-off
tests-are-off:
	@echo "The tests need Check and Python 3; ./quickstart --check installs them." >&2; exit 1
endif

# Tests and benchmarks run an installed copy, as a user would.
STAGE = $(abs_builddir)/check-stage

.PHONY: check-stage
check-stage: all
	@rm -rf "$(STAGE)"
	@$(MAKE) $(AM_MAKEFLAGS) -s install DESTDIR="$(STAGE)" >/dev/null

# make check [T="NAME[:PATTERN]..."] [JOBS=N]
check-local: check-stage
	@$(PYTHON) -B $(srcdir)/tests/run.py --prefix "$(STAGE)$(prefix)" $(JOBS:%=--jobs %) \
		--programs $(check_PROGRAMS) --only $(T)

clean-local:
	rm -rf "$(STAGE)"

# Every folder of tests/ goes whole into the tarball, but for the one that objects are built in.
EXTRA_DIST += tests/run.py $(wildcard $(srcdir)/tests/unit/*.[ch]) \
	$(filter-out %/unit %/__pycache__,$(patsubst %/.,%,$(wildcard $(srcdir)/tests/*/.)))

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
