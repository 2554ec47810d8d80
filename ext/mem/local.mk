ext_libext_a_SOURCES += ext/mem/mem.c ext/mem/mem.h ext/mem/tables.h \
	ext/mem/options.c ext/mem/options.h ext/mem/units.c ext/mem/units.h \
	ext/mem/ledger.c ext/mem/ledger.h

# The kernel.
ext_libext_a_SOURCES += ext/mem/proc.c ext/mem/proc.h ext/mem/poller.c ext/mem/poller.h \
	ext/mem/kmem.c ext/mem/kmem.h

# Views.
ext_libext_a_SOURCES += ext/mem/query.c ext/mem/query.h ext/mem/books.c ext/mem/books.h \
	ext/mem/totals.c ext/mem/totals.h ext/mem/trend.c ext/mem/trend.h ext/mem/view.h \
	ext/mem/view_memory.c ext/mem/view_pools.c ext/mem/view_leaks.c
check_PROGRAMS += tests/unit/test_mem_kmem
tests_unit_test_mem_kmem_LDADD = $(UNIT_LIBS) ext/libext.a $(OP_LIBS)

include ext/mem/heap.mk
