/* mem:kernel,sites. It follows each of the slab allocator's blocks through the kmem tracepoints. */
#ifndef EXT_MEM_KMEM_H
#define EXT_MEM_KMEM_H

#include "ledger.h"

#define MEM_MAX_KERNEL_BLOCKS (1U << 21)

struct mem_kmem;

/* Asks for the sources. The caller frees *@made even after a failure. */
int mem_kmem_create(struct mem_kmem **made, struct opd_host *host, struct op_error *err);
void mem_kmem_free(struct mem_kmem *kmem);

int mem_kmem_attach(struct mem_kmem *kmem, const struct mem_tables *tables, uint64_t every,
		    struct op_error *err);
void mem_kmem_detach(struct mem_kmem *kmem);
void mem_kmem_decode(struct mem_kmem *kmem, const struct transient *trans);
void mem_kmem_gap(struct mem_kmem *kmem, int number, uint64_t end);
void mem_kmem_tick(struct mem_kmem *kmem, uint64_t now);
void mem_kmem_print_stats(const struct mem_kmem *kmem, FILE *out);

#endif
