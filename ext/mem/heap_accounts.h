/* What each call stack has taken from each pool, in the ledger and as counts for stack profiles. */
#ifndef EXT_MEM_HEAP_ACCOUNTS_H
#define EXT_MEM_HEAP_ACCOUNTS_H

#include <opscope/table.h>

#include "heap_wire.h"
#include "ledger.h"

/* Each pool has these counters. */
enum {
	HEAP_ALLOCATED,
	HEAP_LIVE,
	HEAP_COUNTERS_A_POOL
};

struct heap_account {
	uint32_t site, pool; /* held; enum heap_pool */

	uint32_t row;		   /* in the ledger */
	uint64_t live, counted;	   /* bytes: now, and as the counts have it */
	uint64_t calls, allocated; /* yet to be counted */
};

struct heap_accounts {
	struct opd_host *host;
	struct mem_ledger *ledger;
	const char *bases[HEAP_NR_POOLS];
	struct op_table all;
};

/* Takes back the live bytes of an earlier attachment, whose frees can no longer be known. */
int heap_accounts_begin(struct heap_accounts *accounts, struct mem_ledger *ledger);
void heap_accounts_free(struct heap_accounts *accounts);

/* @program is the site of the process alone. This gives the ledger's row. */
uint32_t heap_accounts_pool(struct heap_accounts *accounts, enum heap_pool pool, uint32_t program);

/* Finds or opens an account. Past the ceiling it gives the pool's overflow account. */
uint32_t heap_accounts_open(struct heap_accounts *accounts, enum heap_pool pool, uint32_t program,
			    uint32_t tag_site, uint32_t site);

/* Hands the host the changes since the last call. */
void heap_accounts_count(struct heap_accounts *accounts);

static inline struct heap_account *heap_account(const struct heap_accounts *accounts, uint32_t id)
{
	return (struct heap_account *)(void *)accounts->all.entries + id;
}

static inline void heap_book_allocation(struct heap_accounts *accounts, uint32_t id,
					struct mem_amount amount, uint64_t size)
{
	struct heap_account *account = heap_account(accounts, id);

	account->calls++;
	account->allocated += amount.bytes;
	account->live += amount.bytes;
	mem_ledger_allocate(accounts->ledger, account->row, amount, size);
}

static inline void heap_book_release(struct heap_accounts *accounts, uint32_t id,
				     struct mem_amount amount)
{
	struct heap_account *account = heap_account(accounts, id);

	account->live -= amount.bytes;
	mem_ledger_release(accounts->ledger, account->row, amount);
}

#endif
