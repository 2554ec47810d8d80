/* The mem feature: its handlers, and the way to its other parts. */
#include "mem.h"

#include <opscope/base.h>

#include "heap.h"
#include "kmem.h"
#include "poller.h"
#include "tables.h"
#include "view.h"

static int declare_tables(struct mem *mem, struct op_error *err)
{
	struct opd_host *host = mem->host;

	mem->tables.pools = host->declare_table(host, &mem_pools_table, err);
	if (mem->tables.pools < 0)
		return mem->tables.pools;
	mem->tables.tags = host->declare_table(host, &mem_tags_table, err);
	if (mem->tables.tags < 0 || !mem->options.has_heap)
		return OP_MIN(mem->tables.tags, 0);
	mem->tables.stacks = host->declare_table(host, &mem_stacks_table, err);
	return OP_MIN(mem->tables.stacks, 0);
}

static int mem_check(struct opd_host *host, const char *args, struct op_error *err)
{
	struct mem_options options;

	(void)host;
	return mem_options_parse(&options, args, err);
}

static int mem_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	struct mem *mem = *state = calloc(1, sizeof(*mem));

	if (!mem)
		return op_nomem(err);
	mem->host = host;
	if (mem_options_parse(&mem->options, args, err) < 0 || declare_tables(mem, err) < 0)
		return op_failure(err->code);
	if (mem->options.has_heap && mem_heap_init(mem, err) < 0)
		return op_failure(err->code);
	if (mem->options.has_sites && host->is_live(host) &&
	    mem_kmem_create(&mem->kmem, host, err) < 0)
		return op_failure(err->code);
	return 0;
}

static void close_books(struct mem *mem)
{
	mem_ledger_free(op_take(&mem->heap_ledger));
	mem_poller_free(op_take(&mem->poller));
	if (mem->kmem)
		mem_kmem_detach(mem->kmem);
}

static void mem_detach(void *state)
{
	struct mem *mem = state;

	if (mem->heap_ledger) {
		mem_heap_detach(mem->heap);
		mem_ledger_snapshot(mem->heap_ledger, op_now());
	}
	if (mem->poller)
		mem_poller_finish(mem->poller);
	close_books(mem);
}

static int mem_attach(void *state, struct op_error *err)
{
	struct mem *mem = state;
	const uint64_t every = mem->options.every;

	/* An attach that failed had no detach. */
	close_books(mem);
	if (mem->options.has_kernel && mem->host->is_live(mem->host) &&
	    mem_poller_start(&mem->poller, mem->host, &mem->tables, every, err) < 0)
		return op_failure(err->code);
	if (mem->kmem && mem_kmem_attach(mem->kmem, &mem->tables, every, err) < 0)
		return op_failure(err->code);
	if (mem->options.has_heap) {
		mem->heap_ledger = mem_ledger_create(mem->host, &mem->tables, every);
		if (!mem->heap_ledger || mem_heap_attach(mem) < 0)
			return op_nomem(err);
	}
	return 0;
}

static int mem_tick(void *state, uint64_t now, struct op_error *err)
{
	struct mem *mem = state;

	(void)err;
	if (mem->heap_ledger) {
		mem_heap_tick(mem->heap);
		mem_ledger_tick(mem->heap_ledger, now);
	}
	if (mem->kmem)
		mem_kmem_tick(mem->kmem, now);
	if (mem->poller)
		mem_poller_tick(mem->poller);
	return 0;
}

static int mem_decode(void *state, struct transient *trans, const struct perf_event_header *record,
		      struct op_error *err)
{
	struct mem *mem = state;

	(void)record, (void)err;
	mem_kmem_decode(mem->kmem, trans);
	return OPD_DROP;
}

static void mem_gap(void *state, int source, uint32_t cpu, uint64_t start, uint64_t end)
{
	struct mem *mem = state;

	(void)cpu, (void)start;
	if (mem->kmem)
		mem_kmem_gap(mem->kmem, source, end);
}

static void mem_print_stats(void *state, FILE *out)
{
	const struct mem *mem = state;

	if (mem->heap_ledger) {
		mem_heap_print_stats(mem->heap, out);
		mem_ledger_print_stats(mem->heap_ledger, "heap", out);
	}
	if (mem->poller)
		mem_poller_print_stats(mem->poller, out);
	if (mem->kmem)
		mem_kmem_print_stats(mem->kmem, out);
}

static void mem_deinit(void *state)
{
	struct mem *mem = state;

	mem_heap_free(mem->heap);
	close_books(mem);
	mem_kmem_free(mem->kmem);
	free(mem);
}

static const struct opd_ext_sfile_handlers sfile_handlers = {
	.size = sizeof(sfile_handlers),
	.find_counter_event = mem_heap_event,
};

static const struct opd_ext_trans_handlers trans_handlers = {
	.size = sizeof(trans_handlers),
	.decode = mem_decode,
	.tick = mem_tick,
	.gap = mem_gap,
};

static const struct opd_ext_view *const views[] = {
	&mem_memory_view,
	&mem_pools_view,
	&mem_leaks_view,
	NULL,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = mem_init,
	.ext_deinit = mem_deinit,
	.ext_help = mem_help,
	.ext_print_stats = mem_print_stats,
	.ext_attach = mem_attach,
	.ext_detach = mem_detach,
	.ext_sfile = &sfile_handlers,
	.ext_trans = &trans_handlers,
	.ext_views = views,
	.ext_agent = &mem_heap_agent_handlers,
	.ext_check = mem_check,
};

const struct opd_ext_options mem_feature = {
	.size = sizeof(mem_feature),
	.name = "mem",
	.description = "Who holds memory, in programs' heaps and in the kernel, and what leaks",
	.handlers = &handlers,
	.joint = ",",
};
