libop_libop_a_SOURCES += \
	libop/event.c libop/event.h \
	libop/event_cpu.c libop/event_cpu.h \
	libop/event_entry.c libop/event_entry.h \
	libop/event_kernel.c libop/event_kernel.h \
	libop/event_list.c libop/event_list.h \
	libop/event_pfm.c libop/event_pfm.h \
	libop/event_print.c \
	libop/event_spec.c \
	libop/event_sysfs.c libop/event_sysfs.h \
	libop/event_table.c libop/event_table.h \
	libop/event_tracepoint.c libop/event_tracepoint.h \
	libop/trace_format.c libop/trace_format.h \
	libop/event_trial.c libop/event_trial.h \
	libop/perf_open.c libop/perf_open.h \
	libop/pmu.c libop/pmu.h

nobase_dist_pkgdata_DATA = events/common/oprofile/events events/common/oprofile/unit_masks \
	events/arm/armv8-pmuv3/events

bin_PROGRAMS += utils/ophelp
utils_ophelp_SOURCES = utils/ophelp.c
utils_ophelp_LDADD = $(CLI_LIBS) $(OP_LIBS)

check_PROGRAMS += tests/unit/test_event tests/unit/test_event_kernel tests/unit/test_event_table
tests_unit_test_event_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_EVENTS='"$(abs_top_srcdir)/events"'
