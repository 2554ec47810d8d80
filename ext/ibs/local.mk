# Decoding.
ext_libext_a_SOURCES += ext/ibs/ibs.c ext/ibs/ibs.h ext/ibs/cpu.c ext/ibs/cpu.h \
	ext/ibs/events.c ext/ibs/events.h ext/ibs/sample.c ext/ibs/sample.h \
	ext/ibs/tally.c ext/ibs/tally.h ext/ibs/logs.c ext/ibs/logs.h

# Collection.
ext_libext_a_SOURCES += ext/ibs/options.c ext/ibs/options.h ext/ibs/pmu.c ext/ibs/help.c

# Views.
ext_libext_a_SOURCES += ext/ibs/gather.c ext/ibs/gather.h ext/ibs/latency.c ext/ibs/latency.h \
	ext/ibs/sharing.c ext/ibs/sharing.h ext/ibs/sharing_judge.c ext/ibs/sharing_judge.h \
	ext/ibs/sharing_watch.c ext/ibs/sharing_watch.h ext/ibs/view.c ext/ibs/view.h \
	ext/ibs/view_branches.c ext/ibs/view_frontend.c ext/ibs/view_memory.c \
	ext/ibs/view_sharing.c
check_PROGRAMS += tests/unit/test_ibs_gather
tests_unit_test_ibs_gather_LDADD = $(UNIT_LIBS) ext/libext.a $(OP_LIBS)
