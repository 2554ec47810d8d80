# Collection.
ext_libext_a_SOURCES += ext/gpu/gpu.c ext/gpu/gpu.h ext/gpu/environment.c ext/gpu/record.h \
	ext/gpu/store.c ext/gpu/store.h ext/gpu/tables.c ext/gpu/tables.h

# The other parts.
