/* mem:kernel. It reads /proc on a thread of its own, and books the readings at each tick. */
#ifndef EXT_MEM_POLLER_H
#define EXT_MEM_POLLER_H

#include "ledger.h"

struct mem_poller;

/* The caller frees *@made even after a failure. */
int mem_poller_start(struct mem_poller **made, struct opd_host *host,
		     const struct mem_tables *tables, uint64_t every, struct op_error *err);
void mem_poller_tick(struct mem_poller *poller);
/* Books a last reading. */
void mem_poller_finish(struct mem_poller *poller);
void mem_poller_free(struct mem_poller *poller);
void mem_poller_print_stats(const struct mem_poller *poller, FILE *out);

#endif
