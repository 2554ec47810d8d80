ext_libext_a_SOURCES += ext/sched/view.c ext/sched/view.h \
	ext/sched/view_blocking.c \
	ext/sched/view_queues.c ext/sched/view_queues.h \
	ext/sched/view_roster.c ext/sched/view_roster.h \
	ext/sched/view_runqueue.c \
	ext/sched/view_swaps.c \
	ext/sched/view_threads.c
