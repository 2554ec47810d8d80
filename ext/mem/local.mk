ext_libext_a_SOURCES += ext/mem/mem.c ext/mem/mem.h ext/mem/tables.h \
	ext/mem/options.c ext/mem/options.h ext/mem/units.c ext/mem/units.h \
	ext/mem/ledger.c ext/mem/ledger.h
