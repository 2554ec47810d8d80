# The commands that collect: operf, oprofiled, opcontrol and opimport.

libop_libop_a_SOURCES += \
	libop/control.c libop/control.h \
	libop/amount.c libop/amount.h \
	libop/settings.c libop/settings.h libop/settings_check.c libop/settings_file.c

daemon_libdaemon_a_SOURCES += \
	daemon/detach.c daemon/detach.h \
	daemon/launch.c daemon/launch.h \
	daemon/notify.c daemon/notify.h \
	daemon/server.c daemon/server.h \
	daemon/signals.c daemon/signals.h

noinst_LIBRARIES += utils/libcollect.a
utils_libcollect_a_SOURCES = \
	utils/collect_options.c utils/collect_options.h \
	utils/importer.c utils/importer.h \
	utils/progress.c utils/progress.h \
	utils/recorder.c utils/recorder.h \
	utils/status.c utils/status.h utils/status_export.c

COLLECT_LIBS = utils/libcollect.a $(DAEMON_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)

bin_PROGRAMS += utils/opcontrol utils/operf utils/opimport utils/oprofiled
utils_opcontrol_SOURCES = utils/opcontrol.c utils/opcontrol.h utils/opcontrol_actions.c \
	utils/opcontrol_home.c utils/opcontrol_home.h
utils_opcontrol_LDADD = $(COLLECT_LIBS)
utils_operf_SOURCES = utils/operf.c
utils_operf_LDADD = $(COLLECT_LIBS)
utils_opimport_SOURCES = utils/opimport.c utils/opimport_oprofile.c utils/opimport_oprofile.h
utils_opimport_LDADD = $(PP_LIBS) $(COLLECT_LIBS)
utils_oprofiled_SOURCES = utils/oprofiled.c utils/service.c utils/service.h
utils_oprofiled_LDADD = $(COLLECT_LIBS)

check_PROGRAMS += tests/unit/test_budget tests/unit/test_control tests/unit/test_settings
tests_unit_test_budget_LDADD = $(DAEMON_LIBS) $(LDADD)
tests_unit_test_control_LDADD = $(DAEMON_LIBS) $(DB_LIBS) $(LDADD)
