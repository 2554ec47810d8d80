ext_libext_a_SOURCES += ext/spproto/export.c ext/spproto/export.h ext/spproto/export_memory.c \
	ext/spproto/export_stacks.c ext/spproto/export_threads.c ext/spproto/import.c \
	ext/spproto/import.h ext/spproto/import_memory.c ext/spproto/import_threads.c \
	ext/spproto/spproto.c ext/spproto/spproto.h ext/spproto/stream.c ext/spproto/stream.h \
	ext/spproto/wire.h
