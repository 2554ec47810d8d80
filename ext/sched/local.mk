ext_libext_a_SOURCES += ext/sched/feature.c ext/sched/feature.h ext/sched/tables.h \
	ext/sched/census.c ext/sched/census.h ext/sched/ledger.c ext/sched/ledger.h \
	ext/sched/machine.c ext/sched/machine.h ext/sched/options.c ext/sched/options.h \
	ext/sched/records.c ext/sched/records.h ext/sched/sources.c ext/sched/sources.h
include ext/sched/view.mk

check_PROGRAMS += tests/unit/test_sched
tests_unit_test_sched_LDADD = $(UNIT_LIBS) ext/libext.a $(OP_LIBS)

.PHONY: bench-sched
bench-sched: check-stage
	@$(PYTHON) -B $(srcdir)/tests/bench/sched_cost.py "$(STAGE)$(prefix)"
