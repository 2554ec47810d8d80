# Counting without sampling, and ocount.

daemon_libdaemon_a_SOURCES += \
	daemon/count.c daemon/count.h \
	daemon/count_events.c daemon/count_events.h \
	daemon/count_scale.c daemon/count_scale.h \
	daemon/count_target.c daemon/count_target.h

bin_PROGRAMS += utils/ocount
utils_ocount_SOURCES = utils/ocount.c utils/ocount.h utils/ocount_options.c utils/ocount_print.c
utils_ocount_LDADD = $(DAEMON_LIBS) $(CLI_LIBS) $(OP_LIBS)

check_PROGRAMS += tests/unit/test_count
tests_unit_test_count_SOURCES = tests/unit/test_count.c utils/ocount_print.c
tests_unit_test_count_LDADD = $(DAEMON_LIBS) $(LDADD)
