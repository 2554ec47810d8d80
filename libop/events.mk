libop_libop_a_SOURCES += \
	libop/event.c libop/event.h \
	libop/event_kernel.c libop/event_kernel.h \
	libop/event_spec.c \
	libop/perf_open.c libop/perf_open.h \
	libop/pmu.c libop/pmu.h
