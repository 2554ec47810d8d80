# The second source: recordings.
daemon_libdaemon_a_SOURCES += \
	daemon/feed.c daemon/feed.h \
	daemon/import.c \
	daemon/order.c daemon/order.h \
	daemon/origin.c daemon/origin.h \
	daemon/perf_events.c daemon/perf_events.h \
	daemon/perf_features.c daemon/perf_tracing.c daemon/perf_fields.h \
	daemon/perf_file.c daemon/perf_file.h \
	daemon/perf_header.c daemon/perf_header.h \
	daemon/perf_input.c daemon/perf_input.h \
	daemon/replay.c daemon/replay.h
