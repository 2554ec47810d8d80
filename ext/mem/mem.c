/* The mem feature: its handlers, and the way to its other parts. */
#include "mem.h"

#include <opscope/base.h>

#include "tables.h"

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
	return 0;
}

static void mem_detach(void *state)
{
	struct mem *mem = state;

	if (mem->heap_ledger)
		mem_ledger_snapshot(mem->heap_ledger, op_now());
	mem_ledger_free(op_take(&mem->heap_ledger));
}

static int mem_attach(void *state, struct op_error *err)
{
	struct mem *mem = state;

	if (mem->options.has_heap) {
		mem->heap_ledger = mem_ledger_create(mem->host, &mem->tables, mem->options.every);
		if (!mem->heap_ledger)
			return op_nomem(err);
	}
	return 0;
}

static int mem_tick(void *state, uint64_t now, struct op_error *err)
{
	struct mem *mem = state;

	(void)err;
	if (mem->heap_ledger)
		mem_ledger_snapshot(mem->heap_ledger, now);
	return 0;
}

static void mem_print_stats(void *state, FILE *out)
{
	const struct mem *mem = state;

	if (mem->heap_ledger)
		mem_ledger_print_stats(mem->heap_ledger, "heap", out);
}

static void mem_deinit(void *state)
{
	struct mem *mem = state;

	mem_ledger_free(mem->heap_ledger);
	free(mem);
}

static const struct opd_ext_trans_handlers trans_handlers = {
	.size = sizeof(trans_handlers),
	.tick = mem_tick,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = mem_init,
	.ext_deinit = mem_deinit,
	.ext_help = mem_help,
	.ext_print_stats = mem_print_stats,
	.ext_attach = mem_attach,
	.ext_detach = mem_detach,
	.ext_trans = &trans_handlers,
	.ext_check = mem_check,
};

const struct opd_ext_options mem_feature = {
	.size = sizeof(mem_feature),
	.name = "mem",
	.description = "Who holds memory, in programs' heaps and in the kernel, and what leaks",
	.handlers = &handlers,
	.joint = ",",
};
