ext_libext_a_SOURCES += ext/gpu/import.c ext/gpu/import.h ext/gpu/import_columns.c \
	ext/gpu/import_csv.c ext/gpu/import_database.c ext/gpu/import_input.c \
	ext/gpu/import_input.h ext/gpu/import_json.c ext/gpu/import_reader.h ext/gpu/import_row.c \
	ext/gpu/import_sqlite.h ext/gpu/import_walk.c ext/gpu/import_walk.h
if HAVE_SQLITE
ext_libext_a_SOURCES += ext/gpu/import_sqlite.c
else
UNBUILT += ext/gpu/import_sqlite.c ext/gpu/import_sqlite.h
endif
AM_CPPFLAGS += $(patsubst -I%,-isystem %,$(JSON_C_CFLAGS) $(SQLITE_CFLAGS) $(ZLIB_CFLAGS))
