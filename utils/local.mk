noinst_LIBRARIES += utils/libcli.a
utils_libcli_a_SOURCES = utils/cli.c utils/cli.h

CLI_LIBS = utils/libcli.a ext/libext.a $(POPT_LIBS)

REPORT_CLI = utils/report_cli.c utils/report_cli.h

include utils/collect.mk
include utils/report.mk
include utils/annotate.mk
include utils/archive.mk
include utils/count.mk
include utils/push.mk
include utils/top.mk
