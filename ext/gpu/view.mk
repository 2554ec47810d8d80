ext_libext_a_SOURCES += ext/gpu/trail.c ext/gpu/trail.h ext/gpu/view.c ext/gpu/view.h \
	ext/gpu/view_gaps.c ext/gpu/view_gaps.h ext/gpu/view_lanes.c ext/gpu/view_lanes.h \
	ext/gpu/view_order.c ext/gpu/view_order.h ext/gpu/view_queues.c ext/gpu/view_totals.c
