/* mem:heap in the collector. The handlers' state is the struct mem. */
#ifndef EXT_MEM_HEAP_H
#define EXT_MEM_HEAP_H

#include "mem.h"

#define HEAP_DEFAULT_INTERVAL ((uint64_t)256 << 10)

/* Sets mem->heap, and declares the events. */
int mem_heap_init(struct mem *mem, struct op_error *err);
void mem_heap_free(struct mem_heap *heap);

/* These are for while there is a mem->heap_ledger. */
int mem_heap_attach(struct mem *mem); /* 0 or -ENOMEM */
void mem_heap_tick(struct mem_heap *heap);
void mem_heap_detach(struct mem_heap *heap);
void mem_heap_print_stats(const struct mem_heap *heap, FILE *out);

const struct opd_ext_event *mem_heap_event(void *state, unsigned int counter);
int mem_heap_environment(struct opd_environment *environment, const char *args,
			 struct op_error *err);

extern const struct opd_ext_agent_handlers mem_heap_agent_handlers;

#endif
