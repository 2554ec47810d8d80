noinst_LIBRARIES += libdb/libdb.a
libdb_libdb_a_SOURCES = \
	libdb/data.h

DB_LIBS = libdb/libdb.a $(ZSTD_LIBS)
