ext_libext_a_SOURCES += ext/sched/feature.c ext/sched/feature.h ext/sched/tables.h
include ext/sched/view.mk
