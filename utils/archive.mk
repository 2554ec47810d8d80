# Archives: oparchive makes them, and every report reads them.

libdb_libdb_a_SOURCES += libdb/excerpt.c libdb/excerpt.h
libimage_libimage_a_SOURCES += libimage/lines_parts.c

libpp_libpp_a_SOURCES += \
	libpp/archive_open.c libpp/archive_open.h \
	libpp/scratch.c libpp/scratch.h \
	libpp/stream.c libpp/stream.h \
	libpp/tar.h libpp/tar_read.c libpp/tar_write.c

bin_PROGRAMS += utils/oparchive
utils_oparchive_SOURCES = utils/oparchive.c $(REPORT_CLI) \
	libpp/archive.c libpp/archive.h \
	libpp/archive_binaries.c \
	libpp/archive_modules.c \
	libpp/archive_oprofile.c \
	libpp/archive_sources.c \
	libpp/archive_state.h \
	libpp/archive_target.c libpp/archive_target.h
utils_oparchive_LDADD = $(PP_LIBS) $(IMAGE_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)
