# Names for generated code.
daemon_libdaemon_a_SOURCES += \
	daemon/jit.c daemon/jit.h \
	daemon/jit_editions.c daemon/jit_editions.h \
	daemon/jit_files.c daemon/jit_files.h \
	daemon/jit_names.c daemon/jit_names.h

libimage_libimage_a_SOURCES += \
	libimage/jit.c libimage/jit.h \
	libimage/jit_dump.c \
	libimage/jit_map.c \
	libimage/jit_reading.h

check_PROGRAMS += tests/unit/test_jit_files
tests_unit_test_jit_files_LDADD = $(DAEMON_LIBS) $(LDADD)
