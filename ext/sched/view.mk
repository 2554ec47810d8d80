ext_libext_a_SOURCES += ext/sched/view.c ext/sched/view.h
