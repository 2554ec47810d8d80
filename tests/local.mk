# Each tests/unit/test_NAME.c is a program of its own, listed by the folder that it tests.
UNIT_LIBS = tests/unit/libunit.a $(CHECK_LIBS)

check_LIBRARIES = tests/unit/libunit.a
tests_unit_libunit_a_SOURCES = tests/unit/unit.c tests/unit/unit.h

# What a test program without a _LDADD of its own links: enough for libop.
LDADD = $(UNIT_LIBS) $(OP_LIBS)
check_PROGRAMS += tests/unit/test_buf tests/unit/test_cpuset tests/unit/test_feature \
	tests/unit/test_file tests/unit/test_loop tests/unit/test_pool tests/unit/test_table \
	tests/unit/test_text
tests_unit_test_loop_LDADD = daemon/libdaemon.a $(LDADD)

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
	rm -rf "$(STAGE)" $(BUILT_SEEDS)

# Every folder of tests/ goes whole into the tarball, but for those that objects are built in.
EXTRA_DIST += tests/run.py $(wildcard $(srcdir)/tests/unit/*.[ch]) \
	$(wildcard $(srcdir)/tests/bench/*.[ch] $(srcdir)/tests/bench/*.py) \
	$(filter-out %/unit %/bench %/fuzz %/__pycache__,$(patsubst %/.,%,$(wildcard $(srcdir)/tests/*/.)))

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# make bench [B="ARGUMENTS of tests/bench/bench.py"]
.PHONY: bench
bench: check-stage tests/bench/simulate$(EXEEXT)
	@$(PYTHON) -B $(srcdir)/tests/bench/bench.py --prefix "$(STAGE)$(prefix)" $(B)
	@$(if $(B),:,$(BENCH_SERVICE))
	@$(if $(B),:,$(BENCH_PAGE))
	@$(if $(B),:,$(BENCH_HISTORY))

# make bench-service [B="ARGUMENTS of tests/bench/service.py"]
BENCH_SERVICE = PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/bench/service.py
.PHONY: bench-service
bench-service: check-stage
	@$(BENCH_SERVICE) $(B)

# make bench-soak [B="ARGUMENTS of tests/bench/soak.py"]
.PHONY: bench-soak
bench-soak: check-stage
	@PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/bench/soak.py $(B)

# make bench-whole [B="PROGRAM..."]
.PHONY: bench-whole
bench-whole: check-stage
	@PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/bench/whole.py $(B)

# make bench-history [B="ARGUMENTS of tests/bench/history.py"]
noinst_PROGRAMS = tests/bench/simulate
tests_bench_simulate_LDADD = $(DB_LIBS) $(OP_LIBS)
BENCH_HISTORY = PATH="$(STAGE)$(bindir):$(abs_builddir)/tests/bench:$$PATH" \
	$(PYTHON) -B $(srcdir)/tests/bench/history.py
.PHONY: bench-history
bench-history: check-stage tests/bench/simulate$(EXEEXT)
	@$(BENCH_HISTORY) $(B)

# make bench-many-cpus [B="ARGUMENTS of tests/bench/many_cpus.py"]
noinst_PROGRAMS += tests/bench/many_cpus
tests_bench_many_cpus_LDADD = $(COLLECT_LIBS)
.PHONY: bench-many-cpus
bench-many-cpus: check-stage
	@cp tests/bench/many_cpus$(EXEEXT) "$(STAGE)$(bindir)" # from where it finds opscope-inspect
	@PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/bench/many_cpus.py $(B)

# make bench-growth [B="ARGUMENTS of tests/bench/growth.py"]
noinst_PROGRAMS += tests/bench/repeat
tests_bench_repeat_LDADD = $(DB_LIBS) $(OP_LIBS)
.PHONY: bench-growth
bench-growth: check-stage
	@PATH="$(STAGE)$(bindir):$(abs_builddir)/tests/bench:$$PATH" \
		$(PYTHON) -B $(srcdir)/tests/bench/growth.py $(B)

# make bench-page [B="ARGUMENTS of tests/bench/page.py"]
BENCH_PAGE = PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/bench/page.py
.PHONY: bench-page
bench-page: check-stage
	@$(BENCH_PAGE) $(B)

# make check-kills [KILLS=N] [SEED=N]
KILLS = 500
.PHONY: check-kills
check-kills: check-stage
	@KILLS=$(KILLS) OPSCOPE_PREFIX="$(STAGE)$(prefix)" \
		$(PYTHON) -B -m unittest discover -s $(srcdir)/tests/e2e -p test_kills.py

# make check-allocations [ALLOCATIONS=stacks] [K=PATTERN]
ALLOCATIONS = every
.PHONY: check-allocations
check-allocations: check-stage
	@$(MAKE) $(AM_MAKEFLAGS) -s tests/unit/historian$(EXEEXT)
	@OPSCOPE_ALLOCATIONS=$(ALLOCATIONS) OPSCOPE_PREFIX="$(STAGE)$(prefix)" $(PYTHON) -B -m unittest \
		discover -s $(srcdir)/tests/e2e -p test_allocations.py $(K:%=-k %)

# make check-threads [T=...]. Reports go to files, since the tests do not read all that daemons say.
THREADED = threads opcontrol service history kills stacks sched heap mem_kernel agents gpu_collect \
	debuginfod optop opimport trace
.PHONY: check-threads
check-threads:
	@test "$(SANITIZER_CFLAGS)" = -fsanitize=thread || \
		{ echo "Configure a build folder with --enable-sanitizers=thread for this." >&2; exit 1; }
	@logs=$$(mktemp -d) && chmod 1777 "$$logs" && trap 'rm -rf "$$logs"' EXIT && \
		TSAN_OPTIONS="log_path=$$logs/race" $(MAKE) $(AM_MAKEFLAGS) check T="$(or $(T),$(THREADED))"; \
		status=$$?; ! grep -rh '' "$$logs" && exit $$status

# make -j lint [F="FILE..."]. Each file's clang-tidy is a target, so that they run side by side.
LINT_FILES = $(or $(F),$(shell cd $(srcdir) && git ls-files -co --exclude-standard))
LINT_SHELL = $(filter %.sh %.bash quickstart .ci/run,$(LINT_FILES))
LINT_C = $(filter %.c %.h %.cpp,$(LINT_FILES))
# How far the analyzer follows each function's paths. Clang's own 225000 takes seven times as long.
TIDY_NODES = 20000
TIDY = clang-tidy --quiet $(srcdir)/$* -- -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

# These are compiled alone, as a user's code would be.
STANDALONE = tests/programs/% tests/workloads/% tests/bench/% doc/examples/%
NOT_STANDALONE = tests/bench/many_cpus.c tests/bench/repeat.c tests/bench/simulate.c \
	tests/programs/trace_stress.c
TIDY_FLAGS = -std=gnu11 $(if $(filter $(STANDALONE),$(filter-out $(NOT_STANDALONE),$*)), \
	-I$(srcdir)/libop/include -idirafter $(srcdir)/libopagent -Wno-unknown-attributes,$(DEFS) -I. $(AM_CPPFLAGS) $(CPPFLAGS))

.PHONY: lint lint-format lint-shell lint-page lint-layers
lint: config.h
	@test -n "$(firstword $(LINT_FILES))" || { echo "make lint needs a git checkout" >&2; exit 1; }
	@$(MAKE) $(AM_MAKEFLAGS) -k lint-format lint-shell lint-page lint-layers \
		$(patsubst %,%.tidy,$(filter-out $(UNBUILT),$(filter %.c,$(LINT_C))))

lint-format:
	@cd $(srcdir) && echo $(LINT_C) | xargs -r clang-format --dry-run --Werror

lint-shell:
	@cd $(srcdir) && echo $(LINT_SHELL) | xargs -r shellcheck

# The page's scripts share one scope, so they are checked together.
lint-page:
	@$(if $(filter libpp/page/%,$(LINT_FILES)),tsc -p $(srcdir)/libpp/page)

lint-layers:
	@$(PYTHON) -B $(srcdir)/tests/lint/layers.py $(srcdir)

%.tidy:
	@output=$$($(TIDY) $(TIDY_FLAGS) $(TIDY_MORE) 2>&1) || { echo "$$output"; exit 1; }
