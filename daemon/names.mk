# Naming code: the daemon's side, and the programs that parse and fetch binaries for it.
daemon_libdaemon_a_SOURCES += \
	daemon/child.c daemon/child.h \
	daemon/download.h \
	daemon/downloads.c daemon/downloads.h \
	daemon/inspect.h \
	daemon/kallsyms.c daemon/kallsyms.h \
	daemon/kallsyms_cache.c daemon/kallsyms_cache.h \
	daemon/kernel.c daemon/kernel.h \
	daemon/ksymbols.c daemon/ksymbols.h \
	daemon/late_names.c daemon/late_names.h \
	daemon/message.c daemon/message.h \
	daemon/namer.c daemon/namer.h \
	daemon/namer_file.c daemon/namer_file.h \
	daemon/namer_kernel.c daemon/namer_kernel.h \
	daemon/namer_question.h

pkglibexec_PROGRAMS += libexec/opscope/opscope-inspect
libexec_opscope_opscope_inspect_SOURCES = \
	daemon/inspect.c \
	daemon/inspect_rules.c daemon/inspect_rules.h \
	daemon/jail.c daemon/jail.h \
	daemon/message.c
libexec_opscope_opscope_inspect_LDADD = $(IMAGE_LIBS) $(OP_LIBS)

pkglibexec_PROGRAMS += libexec/opscope/opscope-download
libexec_opscope_opscope_download_SOURCES = daemon/download.c daemon/jail.c daemon/message.c
libexec_opscope_opscope_download_LDADD = libimage/libimage.a $(OP_LIBS)

check_PROGRAMS += tests/unit/test_kernel tests/unit/test_namer
tests_unit_test_kernel_SOURCES = tests/unit/test_kernel.c $(BINARY_TOOLS)
tests_unit_test_kernel_LDADD = $(DAEMON_LIBS) $(LDADD)
tests_unit_test_namer_SOURCES = tests/unit/test_namer.c $(BINARY_TOOLS)
tests_unit_test_namer_LDADD = daemon/libdaemon.a $(LDADD)
EXTRA_tests_unit_test_namer_DEPENDENCIES = libexec/opscope/opscope-inspect$(EXEEXT)
