#ifndef EXT_MEM_MEM_H
#define EXT_MEM_MEM_H

#include <opscope/ext.h>

#include "ledger.h"
#include "options.h"

/* The state that every handler gets. */
struct mem {
	struct opd_host *host;
	struct mem_options options;
	struct mem_tables tables;

	/*
	 * With "heap". The heap's own files keep its state, events and agent handlers. Its ledger
	 * is new at each attach and NULL while detached, and gets a snapshot at each tick.
	 */
	struct mem_heap *heap;
	struct mem_ledger *heap_ledger;

	struct mem_poller *poller; /* with "kernel", while attached */
	struct mem_kmem *kmem;	   /* with "sites" */
};

extern const struct opd_ext_options mem_feature;

#endif
