# Decoding.
ext_libext_a_SOURCES += ext/ibs/ibs.c ext/ibs/ibs.h ext/ibs/cpu.c ext/ibs/cpu.h \
	ext/ibs/events.c ext/ibs/events.h ext/ibs/sample.h

# Collection.
ext_libext_a_SOURCES += ext/ibs/options.c ext/ibs/options.h ext/ibs/pmu.c ext/ibs/help.c

# Views.
ext_libext_a_SOURCES += ext/ibs/gather.c ext/ibs/gather.h
