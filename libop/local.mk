opscopeincludedir = $(includedir)/opscope
opscopeinclude_HEADERS = libop/include/opscope/error.h libop/include/opscope/ext.h

noinst_LIBRARIES += libop/libop.a
libop_libop_a_SOURCES = \
	libop/base.h \
	libop/buf.c libop/buf.h \
	libop/cpuset.c libop/cpuset.h \
	libop/error.c libop/error.h \
	libop/feature.c libop/feature.h \
	libop/file.c libop/file.h \
	libop/install.c libop/install.h \
	libop/log.c libop/log.h \
	libop/note.c libop/note.h \
	libop/pool.c libop/pool.h \
	libop/table.c libop/table.h \
	libop/text.c libop/text.h \
	libop/vec.c libop/vec.h

OP_LIBS = libop/libop.a $(PFM_LIBS)
