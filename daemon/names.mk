# Naming code: the daemon's side, and the program that parses binaries for it.
daemon_libdaemon_a_SOURCES += \
	daemon/child.c daemon/child.h \
	daemon/inspect.h \
	daemon/kallsyms.c daemon/kallsyms.h \
	daemon/kernel.c daemon/kernel.h \
	daemon/message.c daemon/message.h \
	daemon/namer.c daemon/namer.h \
	daemon/namer_file.c daemon/namer_file.h \
	daemon/namer_kernel.c daemon/namer_kernel.h \
	daemon/namer_question.h

pkglibexec_PROGRAMS += libexec/opscope/opscope-inspect
libexec_opscope_opscope_inspect_SOURCES = \
	daemon/inspect.c \
	daemon/jail.c daemon/jail.h \
	daemon/message.c
libexec_opscope_opscope_inspect_LDADD = $(IMAGE_LIBS) $(OP_LIBS)
