/*
 * A free says only which pointer, so each live block is kept in a map. Blocks are freed by any task
 * and in interrupts, so the whole machine is watched, whatever is being profiled.
 */
#include "kmem.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include <opscope/table.h>

#include "tables.h"

#define POOL_NAME "kmem"
/* What kmalloc(0) gives. */
#define ZERO_SIZE_POINTER 16
#define LOST_IN_GAP "kernel blocks dropped"
#define LOST_NO_ROOM "kernel blocks not followed"

static const struct {
	const char *name;
	bool is_free;
	bool is_optional; /* Linux 6.1 folded it into the others */
} tracepoints[] = {
	{ "kmem:kmalloc", false, false },     { "kmem:kmem_cache_alloc", false, false },
	{ "kmem:kfree", true, false },	      { "kmem:kmem_cache_free", true, false },
	{ "kmem:kmalloc_node", false, true }, { "kmem:kmem_cache_alloc_node", false, true },
};

struct source {
	int number;
	bool is_free;
	const struct opd_raw_field *call_site, *pointer, *size;
};

struct block {
	uint64_t pointer;
	uint32_t tag, size;
};

struct caller {
	uint64_t address;
	uint32_t tag;
};

struct mem_kmem {
	struct opd_host *host;
	struct source sources[OP_COUNT_OF(tracepoints)];
	size_t nr_sources;

	struct mem_ledger *ledger; /* NULL while detached */
	uint32_t pool;
	struct op_table blocks, callers;
	uint64_t blind_until;		    /* frees are being lost up to then */
	uint64_t nr_dropped, nr_unfollowed; /* since the last tick: in gaps, and for want of room */
	uint64_t nr_unseen_frees;
};

static int add_source(struct mem_kmem *kmem, size_t index, struct op_error *err)
{
	struct opd_host *host = kmem->host;
	const struct opd_tracepoint *point =
		host->find_tracepoint(host, tracepoints[index].name, err);

	if (!point)
		return tracepoints[index].is_optional ? 0 : op_failure(err->code);

	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_TRACEPOINT,
		.config = point->id,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
	};
	const struct opd_source wanted = {
		.size = sizeof(wanted),
		.name = point->name,
		.attr = &attr,
		.flags = OPD_SOURCE_WHOLE_MACHINE | OPD_SOURCE_NO_STACKS | OPD_SOURCE_EXACT |
			 OPD_SOURCE_BUSY,
	};
	struct source *source = &kmem->sources[kmem->nr_sources++];

	source->is_free = tracepoints[index].is_free;
	source->call_site = opd_find_raw_field(point, "call_site");
	source->pointer = opd_find_raw_field(point, "ptr");
	source->size = opd_find_raw_field(point, "bytes_alloc");
	if (!source->pointer || (!source->is_free && (!source->call_site || !source->size)))
		return op_fail(err, ENOTSUP, "%s lacks ptr, call_site or bytes_alloc", point->name);
	source->number = host->add_source(host, &wanted, err);
	return OP_MIN(source->number, 0);
}

int mem_kmem_create(struct mem_kmem **made, struct opd_host *host, struct op_error *err)
{
	struct mem_kmem *kmem = *made = calloc(1, sizeof(*kmem));

	if (!kmem)
		return op_nomem(err);
	kmem->host = host;
	kmem->blocks = OP_MAP(struct block, tag);
	kmem->callers = OP_MAP(struct caller, tag);
	for (size_t i = 0; i < OP_COUNT_OF(tracepoints); i++)
		if (add_source(kmem, i, err) < 0)
			return op_fail_within(err, "'sites' needs the kmem tracepoints");
	return 0;
}

int mem_kmem_attach(struct mem_kmem *kmem, const struct mem_tables *tables, uint64_t every,
		    struct op_error *err)
{
	kmem->ledger = mem_ledger_create(kmem->host, tables, every);
	if (!kmem->ledger)
		return op_nomem(err);
	kmem->pool = mem_ledger_pool(kmem->ledger, POOL_NAME, 0, MEM_EXACT);
	return 0;
}

void mem_kmem_detach(struct mem_kmem *kmem)
{
	mem_ledger_free(op_take(&kmem->ledger));
	op_table_free(&kmem->blocks);
	op_table_free(&kmem->callers);
}

void mem_kmem_free(struct mem_kmem *kmem)
{
	if (kmem)
		mem_kmem_detach(kmem);
	free(kmem);
}

static uint32_t find_tag(struct mem_kmem *kmem, uint64_t address)
{
	struct opd_host *host = kmem->host;
	struct caller *caller = op_table_find(&kmem->callers, &address);

	if (caller)
		return caller->tag;
	caller = kmem->callers.count < MEM_MAX_TAGS ? op_table_get(&kmem->callers, &address) : NULL;
	if (!caller)
		return mem_ledger_tag(kmem->ledger, kmem->pool, 0, MEM_OVERFLOW);

	const struct opd_stack stack = {
		.size = sizeof(stack),
		.addresses = &address,
		.depth = 1,
		.flags = OPD_STACK_KERNEL_CALL,
	};
	const uint32_t site = host->hold_stack(host, &stack);

	caller->tag = mem_ledger_tag(kmem->ledger, kmem->pool, site, site ? "" : MEM_OVERFLOW);
	if (site)
		host->release_site(host, site);
	return caller->tag;
}

static struct mem_amount amount_of(const struct block *block)
{
	return (struct mem_amount){ block->size, 1 };
}

static bool release(struct mem_kmem *kmem, uint64_t pointer)
{
	struct block *block = op_table_find(&kmem->blocks, &pointer);

	if (!block)
		return false;
	mem_ledger_release(kmem->ledger, block->tag, amount_of(block));
	op_table_remove(&kmem->blocks, block);
	return true;
}

static void allocate(struct mem_kmem *kmem, const struct block *block, uint64_t time)
{
	/* Frees in bulk pass no tracepoint, and show only when the address is given out again. */
	kmem->nr_unseen_frees += release(kmem, block->pointer);
	mem_ledger_allocate(kmem->ledger, block->tag, amount_of(block), block->size);

	const bool is_blind = time <= kmem->blind_until;
	const bool can_follow = !is_blind && kmem->blocks.count < MEM_MAX_KERNEL_BLOCKS;
	struct block *kept = can_follow ? op_table_get(&kmem->blocks, &block->pointer) : NULL;

	if (kept) {
		*kept = *block;
		return;
	}
	mem_ledger_forget(kmem->ledger, block->tag, amount_of(block));
	kmem->nr_dropped += is_blind;
	kmem->nr_unfollowed += !is_blind;
}

static const struct source *find_source(const struct mem_kmem *kmem, int number)
{
	for (size_t i = 0; i < kmem->nr_sources; i++)
		if (kmem->sources[i].number == number)
			return &kmem->sources[i];
	return NULL;
}

void mem_kmem_decode(struct mem_kmem *kmem, const struct transient *trans)
{
	const struct source *source = find_source(kmem, trans->source);

	if (!source || !kmem->ledger || !opd_raw_bytes(trans, source->pointer))
		return;

	struct block block = { .pointer = opd_raw_number(trans, source->pointer) };

	mem_ledger_advance(kmem->ledger, trans->time);
	if (block.pointer <= ZERO_SIZE_POINTER) {
		if (!block.pointer && !source->is_free)
			mem_ledger_count_calls(kmem->ledger, kmem->pool, 0, 1);
	} else if (source->is_free) {
		if (!release(kmem, block.pointer))
			mem_ledger_count_calls(kmem->ledger, kmem->pool, 1, 0);
	} else {
		block.tag = find_tag(kmem, opd_raw_number(trans, source->call_site));
		block.size = (uint32_t)opd_raw_number(trans, source->size);
		allocate(kmem, &block, trans->time);
	}
}

/* A lost allocation costs only itself. A lost free could have been of any block. */
void mem_kmem_gap(struct mem_kmem *kmem, int number, uint64_t end)
{
	const struct source *source = find_source(kmem, number);

	if (!kmem->ledger || (source && !source->is_free))
		return;
	op_table_each(struct block, block, &kmem->blocks)
		mem_ledger_forget(kmem->ledger, block->tag, amount_of(block));
	kmem->nr_dropped += kmem->blocks.count;
	kmem->blind_until = OP_MAX(kmem->blind_until, end);
	if (kmem->blocks.count)
		op_table_clear(&kmem->blocks);
}

void mem_kmem_tick(struct mem_kmem *kmem, uint64_t now)
{
	if (kmem->nr_dropped)
		kmem->host->lose(kmem->host, LOST_IN_GAP, kmem->nr_dropped);
	if (kmem->nr_unfollowed)
		kmem->host->lose(kmem->host, LOST_NO_ROOM, kmem->nr_unfollowed);
	kmem->nr_dropped = kmem->nr_unfollowed = 0;
	mem_ledger_tick(kmem->ledger, now);
}

void mem_kmem_print_stats(const struct mem_kmem *kmem, FILE *out)
{
	if (!kmem->ledger)
		return;
	mem_ledger_print_stats(kmem->ledger, "sites", out);
	fprintf(out, "sites: %u blocks followed, %" PRIu64 " found freed without a record\n",
		kmem->blocks.count, kmem->nr_unseen_frees);
}
