noinst_LIBRARIES += libdb/libdb.a
libdb_libdb_a_SOURCES = \
	libdb/appender.c libdb/appender.h \
	libdb/batch.c libdb/batch.h \
	libdb/block.c libdb/block.h \
	libdb/budget.h \
	libdb/catalog.c libdb/catalog.h \
	libdb/compact.c libdb/compact.h \
	libdb/counts.c libdb/counts.h \
	libdb/data.h \
	libdb/encoder.c libdb/encoder.h \
	libdb/epoch.c libdb/epoch.h \
	libdb/extent.c \
	libdb/gauges.c libdb/gauges.h \
	libdb/held.c libdb/held.h \
	libdb/journal.c libdb/journal.h \
	libdb/merger.c libdb/merger.h \
	libdb/names.c libdb/names.h \
	libdb/odb.c libdb/odb.h libdb/odb_abi.c libdb/odb_path.c \
	libdb/pack.c libdb/pack.h \
	libdb/parts.c libdb/parts.h \
	libdb/plan.c libdb/plan.h \
	libdb/reader.c libdb/reader.h libdb/reader_state.h \
	libdb/rows.c libdb/rows.h \
	libdb/session.c libdb/session.h \
	libdb/snapshot.c libdb/snapshot.h \
	libdb/stacks.c libdb/stacks.h \
	libdb/unstored.c \
	libdb/writer.c libdb/writer.h

DB_LIBS = libdb/libdb.a $(ZSTD_LIBS)

check_PROGRAMS += tests/unit/test_store
tests_unit_test_store_LDADD = $(DB_LIBS) $(LDADD)

check_PROGRAMS += tests/unit/test_history tests/unit/test_crashes
CHRONICLE = tests/unit/chronicle.c tests/unit/chronicle.h
tests_unit_test_history_SOURCES = tests/unit/test_history.c $(CHRONICLE)
tests_unit_test_history_LDADD = $(DB_LIBS) $(LDADD)
tests_unit_test_crashes_SOURCES = tests/unit/test_crashes.c $(CHRONICLE)
tests_unit_test_crashes_LDADD = daemon/libdaemon.a $(DB_LIBS) $(LDADD)
tests_unit_test_crashes_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=op_write_all,--wrap=fsync,--wrap=fdatasync,--wrap=renameat,--wrap=unlinkat

check_PROGRAMS += tests/unit/historian
tests_unit_historian_LDADD = $(DB_LIBS) $(OP_LIBS)
export OPSCOPE_HISTORIAN = $(abs_builddir)/tests/unit/historian$(EXEEXT)
