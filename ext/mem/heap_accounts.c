#include "heap_accounts.h"

#include "tables.h"

static const char *const pool_names[HEAP_NR_POOLS] = { "heap", "mmap" };

/* The first accounts are the pools' overflow accounts, which have no site. */
int heap_accounts_begin(struct heap_accounts *accounts, struct mem_ledger *ledger)
{
	op_table_each(struct heap_account, account, &accounts->all)
		account->live = 0;
	heap_accounts_count(accounts);
	heap_accounts_free(accounts);
	accounts->all = OP_MAP(struct heap_account, row);
	accounts->ledger = ledger;
	for (uint32_t pool = 0; pool < HEAP_NR_POOLS; pool++)
		if (!op_table_get(&accounts->all, &(struct heap_account){ .pool = pool }))
			return -ENOMEM;
	return 0;
}

void heap_accounts_free(struct heap_accounts *accounts)
{
	op_table_each(struct heap_account, account, &accounts->all)
		if (account->site)
			accounts->host->release_site(accounts->host, account->site);
	op_table_free(&accounts->all);
}

uint32_t heap_accounts_pool(struct heap_accounts *accounts, enum heap_pool pool, uint32_t program)
{
	return mem_ledger_pool(accounts->ledger, pool_names[pool], program, accounts->bases[pool]);
}

static uint32_t overflow_account(struct heap_accounts *accounts, enum heap_pool pool)
{
	struct heap_account *account = heap_account(accounts, pool);

	if (!account->row)
		account->row = mem_ledger_tag(
			accounts->ledger, heap_accounts_pool(accounts, pool, 0), 0, MEM_OVERFLOW);
	return pool;
}

uint32_t heap_accounts_open(struct heap_accounts *accounts, enum heap_pool pool, uint32_t program,
			    uint32_t tag_site, uint32_t site)
{
	const struct heap_account key = { .site = site, .pool = pool };
	struct heap_account *account = op_table_find(&accounts->all, &key);

	if (!account && accounts->all.count < MEM_MAX_STACKS)
		account = op_table_get(&accounts->all, &key);
	if (!account || !site)
		return overflow_account(accounts, pool);
	if (!account->row) {
		const uint32_t tag =
			mem_ledger_tag(accounts->ledger,
				       heap_accounts_pool(accounts, pool, program), tag_site, NULL);

		account->row = mem_ledger_stack(accounts->ledger, tag, site);
		accounts->host->keep_site(accounts->host, site);
	}
	return op_table_id(&accounts->all, account);
}

void heap_accounts_count(struct heap_accounts *accounts)
{
	struct opd_host *host = accounts->host;

	op_table_each(struct heap_account, account, &accounts->all) {
		const unsigned int first = account->pool * HEAP_COUNTERS_A_POOL;

		if (account->calls)
			host->count_site(host, account->site, first + HEAP_ALLOCATED,
					 account->calls, account->allocated);
		if (account->live != account->counted)
			host->count_site(host, account->site, first + HEAP_LIVE, 0,
					 account->live - account->counted);
		account->counted = account->live;
		account->calls = account->allocated = 0;
	}
}
