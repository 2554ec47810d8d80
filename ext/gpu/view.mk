ext_libext_a_SOURCES += ext/gpu/view.c ext/gpu/view.h ext/gpu/view_totals.c
