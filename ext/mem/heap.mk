ext_libext_a_SOURCES += ext/mem/heap.c ext/mem/heap.h ext/mem/heap_accounts.c \
	ext/mem/heap_accounts.h ext/mem/heap_blocks.c ext/mem/heap_blocks.h \
	ext/mem/heap_environment.c ext/mem/heap_ranges.c ext/mem/heap_ranges.h ext/mem/heap_wire.h

# Exceptions pass through it, and the compiler must not take its malloc for the one that it knows.
featureagentexec_PROGRAMS += ext/mem/agents/libopscope-heap.so
ext_mem_agents_libopscope_heap_so_SOURCES = ext/mem/agents/heap.h ext/mem/agents/heap_malloc.c \
	ext/mem/agents/heap_mmap.c ext/mem/agents/heap_new.c ext/mem/agents/heap_next.c \
	ext/mem/agents/heap_report.c ext/mem/agents/heap_sampled.c
ext_mem_agents_libopscope_heap_so_CFLAGS = $(AGENT_CFLAGS) -fvisibility=hidden -fno-plt \
	-funwind-tables -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free
ext_mem_agents_libopscope_heap_so_LDFLAGS = $(AGENT_LINK_FLAGS) -Wl,-z,now,--as-needed
ext_mem_agents_libopscope_heap_so_LDADD = libopagent/libopscope-agent.a
