opscopeincludedir = $(includedir)/opscope
opscopeinclude_HEADERS = \
	libop/include/opscope/agent.h \
	libop/include/opscope/base.h \
	libop/include/opscope/buf.h \
	libop/include/opscope/error.h \
	libop/include/opscope/ext.h \
	libop/include/opscope/file.h \
	libop/include/opscope/pool.h \
	libop/include/opscope/ring.h \
	libop/include/opscope/table.h \
	libop/include/opscope/text.h \
	libop/include/opscope/trace.h \
	libop/include/opscope/trace_records.h \
	libop/include/opscope/trace_source.h \
	libop/include/opscope/vec.h

# Containers, text and files. It is static, so that a plug-in carries the copy it was built with.
lib_LIBRARIES = libop/libopscope.a
libop_libopscope_a_SOURCES = \
	libop/access.c libop/access.h \
	libop/place.c libop/place.h \
	libop/buf.c libop/error.c libop/file.c libop/pool.c libop/table.c libop/text.c libop/vec.c
libop_libopscope_a_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden

noinst_LIBRARIES += libop/libop.a
libop_libop_a_SOURCES = \
	libop/cgroup_path.c libop/cgroup_path.h \
	libop/cpuset.c libop/cpuset.h \
	libop/environment.c libop/environment.h \
	libop/facts.c libop/facts.h \
	libop/feature.c libop/feature.h \
	libop/install.c libop/install.h \
	libop/log.c libop/log.h \
	libop/memory_stream.c libop/memory_stream.h \
	libop/moment.c libop/moment.h \
	libop/note.c libop/note.h \
	libop/shortage.c libop/shortage.h

OP_LIBS = libop/libop.a libop/libopscope.a $(PFM_LIBS)
