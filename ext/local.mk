noinst_LIBRARIES += ext/libext.a
ext_libext_a_SOURCES = ext/builtin.c ext/builtin.h
include ext/ibs/local.mk
include ext/gpu/local.mk
include ext/sched/local.mk
include ext/mem/local.mk
include ext/spproto/local.mk
