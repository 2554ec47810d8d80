/* The receiver of the heap's agents: it pairs each process's frees with its allocations. */
#include "heap.h"

#include <inttypes.h>
#include <math.h>

#include <opscope/pool.h>

#include "heap_blocks.h"
#include "heap_ranges.h"
#include "tables.h"

#define MAX_SLOTS ((size_t)1 << 25) /* for the blocks of all processes: 512 MiB */
#define MAX_MOVERS 1024
#define MAX_NOTICES 64
#define NR_RECENT 256
#define LOST_BLOCKS "heap blocks of unknown fate"

_Static_assert(MEM_MAX_STACKS <= 1 << HEAP_ACCOUNT_BITS, "a block can name any account");

struct mem_heap {
	struct heap_accounts accounts;
	uint64_t interval; /* 0 if exact */
	bool keeps_ended;  /* what a process held at its end stays in the profile of live bytes */
	bool has_met_agent;
	size_t nr_slots;
	uint64_t nr_records, nr_processes;
	uint64_t dither;
	struct op_pool noticed; /* the programs that have a malloc of their own */
};

struct process {
	struct mem_heap *heap;
	struct opd_agent *agent;
	struct heap_blocks blocks;
	struct heap_ranges ranges;
	OP_VEC(uint32_t) movers; /* threads that are in the middle of moving a known mapping */
	struct recent {
		uint64_t stack;
		uint32_t tid, account;
	} recent[NR_RECENT]; /* a cache of the accounts of malloc's callers */
};

/* ---- Accounts ---- */

static uint32_t site_of(const struct process *process, uint64_t stack, uint32_t tid)
{
	struct opd_host *host = process->heap->accounts.host;

	return host->agent_site(host, process->agent, stack, tid);
}

static uint32_t open_account(struct process *process, const struct heap_tag *tag)
{
	const uint32_t pid = process->agent->pid, site = site_of(process, tag->stack, tag->tid);

	return heap_accounts_open(&process->heap->accounts, tag->pool, site_of(process, 0, pid),
				  tag->function ? site_of(process, tag->function, pid) : site,
				  site);
}

/* If the record of its tag was lost, a stack is its own tag. */
static uint32_t account_of(struct process *process, enum heap_pool pool,
			   const struct heap_allocation *record)
{
	return open_account(process, &(struct heap_tag){ record->stack, 0, record->tid, pool });
}

static uint32_t recent_account_of(struct process *process, const struct heap_allocation *record)
{
	struct recent *recent = &process->recent[(record->stack + record->tid) % NR_RECENT];

	if (recent->stack != record->stack || recent->tid != record->tid || !recent->account)
		*recent = (struct recent){ record->stack, record->tid,
					   account_of(process, HEAP_POOL_MALLOC, record) };
	return recent->account;
}

static void count_calls(struct process *process, enum heap_pool pool, uint64_t frees,
			uint64_t failures)
{
	struct heap_accounts *accounts = &process->heap->accounts;
	const uint32_t program = site_of(process, 0, process->agent->pid);

	mem_ledger_count_calls(accounts->ledger, heap_accounts_pool(accounts, pool, program), frees,
			       failures);
}

/* ---- Samples ---- */

/* A sample stands for the inverse of its chance. */
static double blocks_for(const struct mem_heap *heap, uint64_t size)
{
	return -1 / expm1(-((double)size + 1) / (double)heap->interval);
}

/* Whether to round that up. To the nearest would turn every 1.4 into 1. */
static bool rounds_up(struct mem_heap *heap, uint64_t size)
{
	const double blocks = blocks_for(heap, size);

	heap->dither = (heap->dither + 1) * UINT64_C(6364136223846793005);
	return (double)(heap->dither >> 32) / 0x1p32 < blocks - floor(blocks);
}

static inline struct mem_amount amount_of(const struct mem_heap *heap, struct heap_block block)
{
	const uint64_t size = block.size;

	if (!heap->interval)
		return (struct mem_amount){ size, 1 };

	const double blocks = blocks_for(heap, size);

	return (struct mem_amount){ (uint64_t)llround(blocks * (double)size),
				    (uint64_t)blocks + block.rounds_up };
}

/* ---- Giving blocks up ---- */

enum fate {
	UNKNOWN,
	OUTLIVED_PROCESS,
	OUTLIVED_ATTACHMENT,
};

static void give_up(struct mem_heap *heap, uint32_t id, struct mem_amount amount, enum fate fate)
{
	struct heap_accounts *accounts = &heap->accounts;
	struct heap_account *account = heap_account(accounts, id);

	if (fate == UNKNOWN)
		mem_ledger_forget(accounts->ledger, account->row, amount);
	else
		mem_ledger_leave(accounts->ledger, account->row, amount);
	if (fate == UNKNOWN || !heap->keeps_ended)
		account->live -= amount.bytes;
}

static void lose(const struct mem_heap *heap, uint64_t blocks)
{
	if (blocks)
		heap->accounts.host->lose(heap->accounts.host, LOST_BLOCKS, blocks);
}

static void give_up_blocks(struct process *process, enum fate fate)
{
	struct mem_heap *heap = process->heap;

	for (size_t i = 0; i < process->blocks.room && fate != OUTLIVED_ATTACHMENT; i++) {
		const struct heap_block block = process->blocks.slots[i];

		if (block.address)
			give_up(heap, block.account, amount_of(heap, block), fate);
	}
	lose(heap, fate == UNKNOWN ? process->blocks.count : 0);
	heap->nr_slots -= process->blocks.room;
	heap_blocks_free(&process->blocks);
}

static void give_up_ranges(struct process *process, enum fate fate)
{
	op_vec_each(range, &process->ranges.all) {
		const struct mem_amount amount = { range->end - range->start, range->is_counted };

		if (fate != OUTLIVED_ATTACHMENT)
			give_up(process->heap, range->account, amount, fate);
		lose(process->heap, fate == UNKNOWN && range->is_counted);
	}
	op_vec_free(&process->ranges.all);
	op_vec_free(&process->movers);
}

/* ---- Records ---- */

static bool grow(struct process *process)
{
	const size_t before = process->blocks.room;

	if (process->heap->nr_slots + before > MAX_SLOTS || !heap_blocks_grow(&process->blocks))
		return false;
	process->heap->nr_slots += process->blocks.room - before;
	return true;
}

static int on_allocate(struct process *process, const struct heap_allocation *record)
{
	struct mem_heap *heap = process->heap;

	if (!record->address || record->size >> HEAP_SIZE_BITS)
		return OPD_DROP;

	const struct heap_block block = {
		.address = record->address,
		.size = record->size & (((uint64_t)1 << HEAP_SIZE_BITS) - 1),
		.account = recent_account_of(process, record) & ((1 << HEAP_ACCOUNT_BITS) - 1),
		.rounds_up = heap->interval && rounds_up(heap, record->size),
	};
	const struct mem_amount amount = amount_of(heap, block);
	struct heap_block *slot = heap_blocks_are_full(&process->blocks) && !grow(process)
					  ? NULL
					  : heap_blocks_slot(&process->blocks, block.address);

	/* Its free was lost, or went by a way that has no hook. */
	if (slot && slot->address) {
		give_up(heap, slot->account, amount_of(heap, *slot), UNKNOWN);
		lose(heap, 1);
		process->blocks.count--;
	}
	heap_book_allocation(&heap->accounts, block.account, amount, record->size);
	if (slot) {
		*slot = block;
		process->blocks.count++;
	} else {
		give_up(heap, block.account, amount, UNKNOWN);
		lose(heap, 1);
	}
	return OPD_KEEP;
}

/* A block from before the attachment, or from before a fork, is on nobody's account. */
static int on_free(struct process *process, uint64_t address)
{
	struct mem_heap *heap = process->heap;
	struct heap_block *block =
		process->blocks.room ? heap_blocks_slot(&process->blocks, address) : NULL;

	if (block && block->address) {
		heap_book_release(&heap->accounts, block->account, amount_of(heap, *block));
		heap_blocks_remove(&process->blocks, block);
	} else if (address && !heap->interval) {
		count_calls(process, HEAP_POOL_MALLOC, 1, 0);
	}
	return OPD_KEEP;
}

static bool has_room_for_range(struct process *process)
{
	if (heap_ranges_reserve(&process->ranges))
		return true;
	give_up_ranges(process, UNKNOWN);
	return heap_ranges_reserve(&process->ranges);
}

static bool take_mover(struct process *process, uint32_t tid)
{
	op_vec_each(mover, &process->movers) {
		if (*mover == tid) {
			op_vec_remove(&process->movers, mover);
			return true;
		}
	}
	return false;
}

static int on_map(struct process *process, const struct heap_allocation *record, bool is_moved)
{
	struct heap_accounts *accounts = &process->heap->accounts;
	const uint64_t end = record->address + record->size;

	if (end <= record->address || !has_room_for_range(process))
		return OPD_DROP;
	if (is_moved && !take_mover(process, record->tid))
		heap_ranges_cut(&process->ranges, accounts, record->address, end);
	else
		heap_ranges_add(&process->ranges, accounts, record->address, end,
				account_of(process, HEAP_POOL_MMAP, record));
	return OPD_KEEP;
}

static int on_unmap(struct process *process, const struct heap_unmapping *record)
{
	if (!record->address)
		return OPD_KEEP;
	if (!has_room_for_range(process))
		return OPD_DROP;
	if (record->mover && heap_ranges_have(&process->ranges, record->address) &&
	    (process->movers.count >= MAX_MOVERS ||
	     op_vec_push(&process->movers, record->mover) < 0))
		return OPD_DROP;
	heap_ranges_cut(&process->ranges, &process->heap->accounts, record->address,
			record->address + record->size);
	return OPD_KEEP;
}

static int on_failure(struct process *process, uint64_t pool)
{
	if (pool >= HEAP_NR_POOLS)
		return OPD_DROP;
	count_calls(process, (enum heap_pool)pool, 0, 1);
	return OPD_KEEP;
}

static int on_tag(struct process *process, const struct heap_tag *tag)
{
	if (tag->pool >= HEAP_NR_POOLS)
		return OPD_DROP;
	open_account(process, tag);
	return OPD_KEEP;
}

static int on_own_malloc(struct process *process)
{
	struct mem_heap *heap = process->heap;
	const char *app = process->agent->app;

	if (op_pool_find(&heap->noticed, app) >= 0)
		return OPD_KEEP;

	const int number = op_pool_add(&heap->noticed, app);

	if (number >= MAX_NOTICES)
		op_pool_free(&heap->noticed);
	heap->accounts.host->log(
		heap->accounts.host,
		"%s has a malloc of its own, whose blocks cannot be seen; link its "
		"allocator as a shared library",
		app);
	return OPD_KEEP;
}

static int on_record(void *state, struct opd_agent *agent, unsigned int type, const void *body,
		     size_t size, struct op_error *err)
{
	static const uint8_t sizes[] = {
		[HEAP_ALLOCATE] = sizeof(struct heap_allocation),
		[HEAP_FREE] = sizeof(uint64_t),
		[HEAP_MAP] = sizeof(struct heap_allocation),
		[HEAP_UNMAP] = sizeof(struct heap_unmapping),
		[HEAP_REMAP] = sizeof(struct heap_allocation),
		[HEAP_FAILURE] = sizeof(uint64_t),
		[HEAP_TAG] = sizeof(struct heap_tag),
		[HEAP_OWN_MALLOC] = 0,
	};
	struct process *process = agent->ext;
	struct mem_heap *heap = process->heap;

	(void)state, (void)err;
	if (type >= OP_COUNT_OF(sizes) || size < sizes[type])
		return OPD_DROP;
	heap->nr_records++;
	mem_ledger_advance(heap->accounts.ledger, agent->time);
	if (type == HEAP_ALLOCATE)
		return on_allocate(process, body);
	if (type == HEAP_FREE)
		return on_free(process, *(const uint64_t *)body);
	switch (type) {
	case HEAP_MAP:
	case HEAP_REMAP:
		return on_map(process, body, type == HEAP_REMAP);
	case HEAP_UNMAP:
		return on_unmap(process, body);
	case HEAP_FAILURE:
		return on_failure(process, *(const uint64_t *)body);
	case HEAP_TAG:
		return on_tag(process, body);
	default:
		return on_own_malloc(process);
	}
}

/* ---- Processes ---- */

static int on_start(void *state, struct opd_agent *agent, struct op_error *err)
{
	const struct mem *mem = state;
	struct process *process = mem->heap && mem_options_take(&mem->options, agent->pid)
					  ? calloc(1, sizeof(*process))
					  : NULL;

	(void)err;
	if (!process)
		return OPD_DROP;
	process->heap = mem->heap;
	process->agent = agent;
	agent->ext = process;
	agent->settings[HEAP_SETTING_INTERVAL] = mem->heap->interval;
	agent->is_lossless = !mem->heap->interval;
	mem->heap->has_met_agent = true;
	mem->heap->nr_processes++;
	return OPD_KEEP;
}

/* Any of its blocks may have been freed meanwhile. */
static void on_gap(void *state, struct opd_agent *agent)
{
	(void)state;
	give_up_blocks(agent->ext, UNKNOWN);
	give_up_ranges(agent->ext, UNKNOWN);
}

static void on_stop(void *state, struct opd_agent *agent, bool has_ended)
{
	OP_AUTO_FREE struct process *process = agent->ext;

	(void)state;
	mem_ledger_advance(process->heap->accounts.ledger, op_now());
	give_up_blocks(process, has_ended ? OUTLIVED_PROCESS : OUTLIVED_ATTACHMENT);
	give_up_ranges(process, has_ended ? OUTLIVED_PROCESS : OUTLIVED_ATTACHMENT);
}

const struct opd_ext_agent_handlers mem_heap_agent_handlers = {
	.size = sizeof(mem_heap_agent_handlers),
	.environment = mem_heap_environment,
	.start = on_start,
	.record = on_record,
	.gap = on_gap,
	.stop = on_stop,
};

/* ---- The feature's part ---- */

#define EVENT(title, bits, text)                                                        \
	{                                                                               \
		.size = sizeof(struct opd_ext_event), .name = (title), .unit = "bytes", \
		.description = (text), .flags = OPD_EVENT_NO_KERNEL | (bits),           \
	}

static const struct opd_ext_event events[HEAP_NR_POOLS * HEAP_COUNTERS_A_POOL] = {
	EVENT("heap-allocated", 0, "Bytes asked of malloc and new"),
	EVENT("heap-live", OPD_EVENT_NET, "Bytes from malloc and new that were not freed"),
	EVENT("mmap-allocated", OPD_EVENT_DETAIL, "Bytes of anonymous mappings made"),
	EVENT("mmap-live", OPD_EVENT_DETAIL | OPD_EVENT_NET,
	      "Bytes of anonymous mappings that were not unmapped"),
};

const struct opd_ext_event *mem_heap_event(void *state, unsigned int counter)
{
	(void)state;
	return counter < OP_COUNT_OF(events) ? &events[counter] : NULL;
}

int mem_heap_init(struct mem *mem, struct op_error *err)
{
	struct opd_host *host = mem->host;
	struct mem_heap *heap = mem->heap = calloc(1, sizeof(*heap));

	if (!heap)
		return op_nomem(err);
	if (!mem->options.is_exact)
		heap->interval = mem->options.interval ?: HEAP_DEFAULT_INTERVAL;
	heap->accounts.host = host;
	heap->accounts.bases[HEAP_POOL_MALLOC] = heap->interval ? MEM_SAMPLED : MEM_EXACT;
	heap->accounts.bases[HEAP_POOL_MMAP] = MEM_EXACT;
	heap->keeps_ended = !host->fact(host, "daemon");

	/* What an earlier daemon, or other arguments, left as live can no longer be taken back. */
	const uint64_t run = heap->keeps_ended ? 0 : op_clock(CLOCK_REALTIME);

	for (unsigned int counter = 0; counter < OP_COUNT_OF(events); counter++)
		if (host->declare_event(host, counter,
					events[counter].flags & OPD_EVENT_NET ? run : 0, err) < 0)
			return op_failure(err->code);
	return 0;
}

void mem_heap_free(struct mem_heap *heap)
{
	if (!heap)
		return;
	heap_accounts_free(&heap->accounts);
	op_pool_free(&heap->noticed);
	free(heap);
}

int mem_heap_attach(struct mem *mem)
{
	mem->heap->has_met_agent = false;
	return heap_accounts_begin(&mem->heap->accounts, mem->heap_ledger);
}

void mem_heap_tick(struct mem_heap *heap)
{
	heap_accounts_count(&heap->accounts);
}

void mem_heap_detach(struct mem_heap *heap)
{
	struct opd_host *host = heap->accounts.host;

	heap_accounts_count(&heap->accounts);
	if (!heap->has_met_agent && host->is_live(host))
		host->log(host,
			  "no program had the heap's agent; run a dynamically linked one under "
			  "operf, or with the variables of 'opcontrol --print-env=mem'");
}

void mem_heap_print_stats(const struct mem_heap *heap, FILE *out)
{
	fprintf(out, "heap: %" PRIu64 " records from %" PRIu64 " processes%s\n", heap->nr_records,
		heap->nr_processes, heap->has_met_agent ? "" : "; no agent has come yet");
}
