noinst_LIBRARIES += libdb/libdb.a
libdb_libdb_a_SOURCES = \
	libdb/appender.c libdb/appender.h \
	libdb/batch.c libdb/batch.h \
	libdb/block.c libdb/block.h \
	libdb/catalog.c libdb/catalog.h \
	libdb/counts.c libdb/counts.h \
	libdb/data.h \
	libdb/epoch.c libdb/epoch.h \
	libdb/extent.c \
	libdb/journal.c libdb/journal.h \
	libdb/names.c libdb/names.h \
	libdb/reader.c libdb/reader.h libdb/reader_state.h \
	libdb/rows.c libdb/rows.h \
	libdb/session.c libdb/session.h \
	libdb/stacks.c libdb/stacks.h \
	libdb/writer.c libdb/writer.h

DB_LIBS = libdb/libdb.a $(ZSTD_LIBS)

check_PROGRAMS += tests/unit/test_store
tests_unit_test_store_LDADD = $(DB_LIBS) $(LDADD)
