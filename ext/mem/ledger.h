/*
 * The books of one source of memory figures, from attach to detach, and their snapshots.
 *
 * The source knows blocks: it keeps the map from a pointer to its size and account. The ledger
 * knows sums. What is booked on a stack is booked at once on its tag and its pool too, so each has
 * the peak of its own sum. For that to be a function's peak, all of the function's calls must name
 * one tag: give the site of its first instruction. Where a report has to add up several tags, it
 * marks the peak as a bound.
 *
 * Nothing here fails. Past a ceiling, or out of memory, an overflow row is given.
 */
#ifndef EXT_MEM_LEDGER_H
#define EXT_MEM_LEDGER_H

#include <opscope/ext.h>

#define MEM_MAX_POOLS 4096
#define MEM_MAX_TAGS 65536
#define MEM_MAX_STACKS 262144

/* As declare_table gave them. */
struct mem_tables {
	int pools, tags, stacks;
};

struct mem_amount {
	uint64_t bytes, count;
};

struct mem_ledger;

/* @every is the longest time between snapshots. NULL when out of memory. */
struct mem_ledger *mem_ledger_create(struct opd_host *host, const struct mem_tables *tables,
				     uint64_t every);
void mem_ledger_free(struct mem_ledger *ledger);

/*
 * Each of these finds or adds a row, and gives its number, which lasts as long as the ledger and is
 * never 0. The ledger takes its own hold on a site. @basis is MEM_EXACT or the like. A tag has a
 * site, a @text, or both. Tags and stacks are the accounts.
 */
uint32_t mem_ledger_pool(struct mem_ledger *ledger, const char *name, uint32_t program_site,
			 const char *basis);
uint32_t mem_ledger_tag(struct mem_ledger *ledger, uint32_t pool, uint32_t site, const char *text);
uint32_t mem_ledger_stack(struct mem_ledger *ledger, uint32_t tag, uint32_t site);

/* @amount is what a block of @size bytes stands for: { @size, 1 } unless it was sampled. */
void mem_ledger_allocate(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount,
			 uint64_t size);
void mem_ledger_release(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount);
/* Blocks that a process still held when it ended. On a detach, book nothing. */
void mem_ledger_leave(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount);
/* Blocks whose fate is unknown after lost records. The caller reports them with lose(). */
void mem_ledger_forget(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount);

/* Calls that are booked on no account: failures, and frees of blocks that were never seen. */
void mem_ledger_count_calls(struct mem_ledger *ledger, uint32_t pool, uint64_t frees,
			    uint64_t failures);
/* Both are OPD_NO_VALUE until they are set. */
void mem_ledger_size_pool(struct mem_ledger *ledger, uint32_t pool, uint64_t size, uint64_t unused);

/*
 * For a polled pool: add what each tag holds, and end. A tag that was not named holds nothing.
 * The count and @largest may be 0 for unknown.
 */
void mem_ledger_add_polled(struct mem_ledger *ledger, uint32_t tag, struct mem_amount amount,
			   uint64_t largest);
void mem_ledger_end_poll(struct mem_ledger *ledger, uint32_t pool);

/* Writes the rows that have changed. */
void mem_ledger_snapshot(struct mem_ledger *ledger, uint64_t now);
/* Takes a snapshot if one is due. Call it before booking, at least once for each burst of calls. */
void mem_ledger_advance(struct mem_ledger *ledger, uint64_t now);
/* Before a sync: any snapshot that is overdue, and one of this moment. */
void mem_ledger_tick(struct mem_ledger *ledger, uint64_t now);
/* How long after one snapshot the next is due: briefly at first, so that a short run has some. */
uint64_t mem_snapshot_gap(uint64_t age, uint64_t every);

void mem_ledger_print_stats(const struct mem_ledger *ledger, const char *source, FILE *out);

#endif
