#include "ledger.h"

#include <inttypes.h>

#include <opscope/pool.h>

#include "tables.h"

#define SHORTEST_GAP (50 * OP_MSEC)
/* Rows that hold memory are repeated this often, for a report that sees only later syncs. */
#define REPEAT_GAP (60 * OP_SEC)

enum kind {
	POOL,
	TAG,
	STACK,
	NR_KINDS
};

/* A pool, a tag or a stack. Its number is its index; row 0 stands for none. */
struct row {
	uint32_t parent, site, text;

	uint8_t kind;
	bool has_changed;
	uint32_t next_changed;
	const char *basis;
	struct mem_amount active, peak;
	struct mem_amount lifetime, left; /* since the last snapshot */
	union {
		struct {
			uint64_t largest;
			struct mem_amount polled;
		};
		struct {
			uint64_t size, unused;
			uint64_t frees, failures; /* since the last snapshot */
		} pool;
	};
};

struct mem_ledger {
	struct opd_host *host;
	struct mem_tables tables;
	struct op_table rows;
	struct op_pool texts;
	uint32_t counts[NR_KINDS];
	uint32_t first_changed;
	uint32_t witness; /* a pool in every snapshot, to show for how long nothing changed */
	uint32_t spare_pool, spare_tag; /* for when not even an overflow row can be added */
	uint64_t run, every;
	uint64_t first_time, last_time, due, repeat_due;
	uint64_t nr_snapshots, nr_overflows;
};

static const uint32_t ceilings[NR_KINDS] = { MEM_MAX_POOLS, MEM_MAX_TAGS, MEM_MAX_STACKS };

static struct row *row_at(const struct mem_ledger *ledger, uint32_t id)
{
	return op_table_at(&ledger->rows, id);
}

static struct row *change(struct mem_ledger *ledger, uint32_t id)
{
	struct row *row = row_at(ledger, id);

	if (!row->has_changed) {
		row->has_changed = true;
		row->next_changed = ledger->first_changed;
		ledger->first_changed = id;
	}
	return row;
}

/* The row that @row is part of, and that changes with it, or NULL. */
static struct row *change_parent(struct mem_ledger *ledger, const struct row *row)
{
	return row->parent ? change(ledger, row->parent) : NULL;
}

/* ---- Finding rows ---- */

/* Gives 0 if there is no room. An overflow row may pass the ceiling, as each parent has but one. */
static uint32_t find_row(struct mem_ledger *ledger, enum kind kind, uint32_t parent, uint32_t site,
			 const char *text)
{
	const bool is_full =
		ledger->counts[kind] >= ceilings[kind] && (site || strcmp(text, MEM_OVERFLOW) != 0);
	const int text_id =
		is_full ? op_pool_find(&ledger->texts, text) : op_pool_add(&ledger->texts, text);
	const struct row key = { .parent = parent, .site = site, .text = (uint32_t)text_id };

	if (text_id < 0)
		return 0;

	struct row *row = op_table_find(&ledger->rows, &key);

	if (row)
		return op_table_id(&ledger->rows, row);
	row = is_full ? NULL : op_table_get(&ledger->rows, &key);
	if (!row)
		return 0;
	row->kind = (uint8_t)kind;
	row->basis = row_at(ledger, parent)->basis;
	if (kind == POOL)
		row->pool.size = row->pool.unused = OPD_NO_VALUE.u;
	if (site)
		ledger->host->keep_site(ledger->host, site);
	ledger->counts[kind]++;
	return op_table_id(&ledger->rows, row);
}

uint32_t mem_ledger_pool(struct mem_ledger *ledger, const char *name, uint32_t program_site,
			 const char *basis)
{
	uint32_t id = find_row(ledger, POOL, 0, program_site, name);

	if (!id) {
		ledger->nr_overflows++;
		id = ledger->spare_pool;
		row_at(ledger, ledger->spare_tag)->basis = basis;
	}
	/* Even an empty pool is written, since its new run ends the last. */
	if (!row_at(ledger, id)->basis)
		change(ledger, id)->basis = basis;
	if (!ledger->witness)
		ledger->witness = id;
	return id;
}

static uint32_t find_account(struct mem_ledger *ledger, enum kind kind, uint32_t parent,
			     uint32_t site, const char *text)
{
	uint32_t id = find_row(ledger, kind, parent, site, text);

	if (id)
		return id;
	ledger->nr_overflows++;
	return find_row(ledger, kind, parent, 0, MEM_OVERFLOW);
}

uint32_t mem_ledger_tag(struct mem_ledger *ledger, uint32_t pool, uint32_t site, const char *text)
{
	const uint32_t id = find_account(ledger, TAG, pool, site, text ? text : "");

	if (id)
		return id;
	row_at(ledger, ledger->spare_pool)->basis = row_at(ledger, pool)->basis;
	row_at(ledger, ledger->spare_tag)->basis = row_at(ledger, pool)->basis;
	return ledger->spare_tag;
}

uint32_t mem_ledger_stack(struct mem_ledger *ledger, uint32_t tag, uint32_t site)
{
	const uint32_t id = find_account(ledger, STACK, tag, site, "");

	return id ? id : tag;
}

struct mem_ledger *mem_ledger_create(struct opd_host *host, const struct mem_tables *tables,
				     uint64_t every)
{
	struct mem_ledger *ledger = malloc(sizeof(*ledger));

	if (!ledger)
		return NULL;
	*ledger = (struct mem_ledger){
		.host = host,
		.tables = *tables,
		.rows = OP_MAP(struct row, kind),
		.run = op_now(),
		.every = every,
	};
	if (op_table_append(&ledger->rows, &(struct row){ 0 }))
		ledger->spare_pool = find_row(ledger, POOL, 0, 0, MEM_OVERFLOW);
	if (ledger->spare_pool)
		ledger->spare_tag = find_row(ledger, TAG, ledger->spare_pool, 0, MEM_OVERFLOW);
	if (!ledger->spare_tag) {
		mem_ledger_free(ledger);
		return NULL;
	}
	memset(ledger->counts, 0, sizeof(ledger->counts));
	return ledger;
}

void mem_ledger_free(struct mem_ledger *ledger)
{
	if (!ledger)
		return;
	op_table_each(struct row, row, &ledger->rows)
		if (row->site)
			ledger->host->release_site(ledger->host, row->site);
	op_table_free(&ledger->rows);
	op_pool_free(&ledger->texts);
	free(ledger);
}

/* ---- Booking ---- */

static void add(struct mem_amount *to, struct mem_amount amount)
{
	to->bytes += amount.bytes;
	to->count += amount.count;
}

/* A program can claim to free what it never had. */
static void subtract(struct mem_amount *from, struct mem_amount amount)
{
	from->bytes -= OP_MIN(from->bytes, amount.bytes);
	from->count -= OP_MIN(from->count, amount.count);
}

static void raise_peak(struct row *row, struct mem_amount rise)
{
	row->peak.bytes = OP_MAX(row->peak.bytes, row->active.bytes + rise.bytes);
	row->peak.count = OP_MAX(row->peak.count, row->active.count + rise.count);
}

void mem_ledger_allocate(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount,
			 uint64_t size)
{
	for (struct row *row = change(ledger, account); row; row = change_parent(ledger, row)) {
		raise_peak(row, amount);
		add(&row->lifetime, amount);
		add(&row->active, amount);
		if (row->kind != POOL)
			row->largest = OP_MAX(row->largest, size);
	}
}

void mem_ledger_release(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount)
{
	for (struct row *row = change(ledger, account); row; row = change_parent(ledger, row)) {
		subtract(&row->active, amount);
		if (row->kind == POOL)
			row->pool.frees += amount.count;
	}
}

void mem_ledger_leave(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount)
{
	for (struct row *row = change(ledger, account); row; row = change_parent(ledger, row)) {
		subtract(&row->active, amount);
		add(&row->left, amount);
	}
}

void mem_ledger_forget(struct mem_ledger *ledger, uint32_t account, struct mem_amount amount)
{
	for (struct row *row = change(ledger, account); row; row = change_parent(ledger, row))
		subtract(&row->active, amount);
}

void mem_ledger_count_calls(struct mem_ledger *ledger, uint32_t pool, uint64_t frees,
			    uint64_t failures)
{
	struct row *row = change(ledger, pool);

	row->pool.frees += frees;
	row->pool.failures += failures;
}

void mem_ledger_size_pool(struct mem_ledger *ledger, uint32_t pool, uint64_t size, uint64_t unused)
{
	struct row *row = row_at(ledger, pool);

	if (row->pool.size == size && row->pool.unused == unused)
		return;
	change(ledger, pool);
	row->pool.size = size;
	row->pool.unused = unused;
}

/* ---- Polling ---- */

void mem_ledger_add_polled(struct mem_ledger *ledger, uint32_t tag, struct mem_amount amount,
			   uint64_t largest)
{
	struct row *row = row_at(ledger, tag);

	add(&row->polled, amount);
	if (amount.count && largest > row->largest)
		change(ledger, tag)->largest = largest;
}

static void set_level(struct mem_ledger *ledger, struct row *row, struct mem_amount level)
{
	if (row->active.bytes == level.bytes && row->active.count == level.count)
		return;
	change(ledger, op_table_id(&ledger->rows, row));
	row->active = level;
	raise_peak(row, (struct mem_amount){ 0 });
}

void mem_ledger_end_poll(struct mem_ledger *ledger, uint32_t pool)
{
	struct mem_amount total = { 0 };

	op_table_each(struct row, row, &ledger->rows) {
		if (row->parent != pool)
			continue;
		set_level(ledger, row, row->polled);
		add(&total, row->polled);
		row->polled = (struct mem_amount){ 0 };
	}
	set_level(ledger, row_at(ledger, pool), total);
}

/* ---- Snapshots ---- */

static void write_pool(struct mem_ledger *ledger, struct row *row, uint64_t time)
{
	const union opd_value values[MEM_NR_POOL_FIELDS] = {
		[MEM_POOL_RUN].u = ledger->run,
		[MEM_POOL_ID].u = op_table_id(&ledger->rows, row),
		[MEM_POOL_NAME].text = op_pool_text(&ledger->texts, row->text),
		[MEM_POOL_SITE].u = row->site,
		[MEM_POOL_BASIS].text = row->basis,
		[MEM_POOL_SIZE].u = row->pool.size,
		[MEM_POOL_FREE].u = row->pool.unused,
		[MEM_POOL_ACTIVE_BYTES].u = row->active.bytes,
		[MEM_POOL_PEAK_BYTES].u = row->peak.bytes,
		[MEM_POOL_ALLOCATIONS].u = row->lifetime.count,
		[MEM_POOL_FREES].u = row->pool.frees,
		[MEM_POOL_FAILURES].u = row->pool.failures,
	};

	ledger->host->emit_gauge(ledger->host, ledger->tables.pools, time, values);
	row->pool.frees = row->pool.failures = 0;
}

static void write_account(struct mem_ledger *ledger, const struct row *row, uint64_t time)
{
	const struct row *pool = row;

	while (pool->parent)
		pool = row_at(ledger, pool->parent);

	const bool is_polled = strcmp(row->basis, MEM_POLLED) == 0;
	const bool knows_largest = row->largest || !is_polled;
	const bool knows_count = row->peak.count || !is_polled;
	const union opd_value values[MEM_NR_TAG_FIELDS] = {
		[MEM_TAG_RUN].u = ledger->run,
		[MEM_TAG_ID].u = op_table_id(&ledger->rows, row),
		[MEM_TAG_POOL].text = op_pool_text(&ledger->texts, pool->text),
		[MEM_TAG_TEXT].text = op_pool_text(&ledger->texts, row->text),
		[MEM_TAG_SITE].u = row->site ? row->site : pool->site,
		[MEM_TAG_BASIS].text = row->basis,
		[MEM_TAG_LARGEST].u = knows_largest ? row->largest : OPD_NO_VALUE.u,
		[MEM_TAG_ACTIVE_BYTES].u = row->active.bytes,
		[MEM_TAG_PEAK_BYTES].u = row->peak.bytes,
		[MEM_TAG_ACTIVE_COUNT].u = knows_count ? row->active.count : OPD_NO_VALUE.u,
		[MEM_TAG_PEAK_COUNT].u = knows_count ? row->peak.count : OPD_NO_VALUE.u,
		[MEM_TAG_LIFETIME_BYTES].u = row->lifetime.bytes,
		[MEM_TAG_LIFETIME_COUNT].u = row->lifetime.count,
		[MEM_TAG_LEFT_BYTES].u = row->left.bytes,
		[MEM_TAG_LEFT_COUNT].u = row->left.count,
	};
	const int table = row->kind == TAG ? ledger->tables.tags : ledger->tables.stacks;

	ledger->host->emit_gauge(ledger->host, table, time, values);
}

static void repeat_holders(struct mem_ledger *ledger)
{
	op_table_each(struct row, row, &ledger->rows)
		if (row->active.count || row->active.bytes || (row->kind == POOL && row->basis))
			change(ledger, op_table_id(&ledger->rows, row));
}

uint64_t mem_snapshot_gap(uint64_t age, uint64_t every)
{
	return OP_MIN(OP_MAX(age / 8, SHORTEST_GAP), every);
}

static void plan_snapshot(struct mem_ledger *ledger, uint64_t now)
{
	ledger->due = now + mem_snapshot_gap(now - ledger->first_time, ledger->every);
}

void mem_ledger_snapshot(struct mem_ledger *ledger, uint64_t now)
{
	/* Records from different rings can be a little out of order. */
	now = ledger->last_time = OP_MAX(now, ledger->last_time + 1);
	if (!ledger->nr_snapshots++)
		ledger->first_time = now;
	plan_snapshot(ledger, now);
	if (ledger->witness)
		change(ledger, ledger->witness);
	if (now >= ledger->repeat_due) {
		repeat_holders(ledger);
		ledger->repeat_due = now + OP_MAX(REPEAT_GAP, ledger->every);
	}
	while (ledger->first_changed) {
		struct row *row = row_at(ledger, ledger->first_changed);

		if (row->kind == POOL)
			write_pool(ledger, row, now);
		else
			write_account(ledger, row, now);
		row->lifetime = row->left = (struct mem_amount){ 0 };
		row->has_changed = false;
		ledger->first_changed = row->next_changed;
	}
}

void mem_ledger_advance(struct mem_ledger *ledger, uint64_t now)
{
	if (now < ledger->due)
		return;
	/* Nothing has been booked since it fell due, so that is how things stood then. */
	mem_ledger_snapshot(ledger, ledger->due ? ledger->due : now);
	if (ledger->due <= now)
		plan_snapshot(ledger, now);
}

void mem_ledger_tick(struct mem_ledger *ledger, uint64_t now)
{
	if (ledger->first_changed && ledger->due && ledger->due < now)
		mem_ledger_advance(ledger, now);
	mem_ledger_snapshot(ledger, now);
}

void mem_ledger_print_stats(const struct mem_ledger *ledger, const char *source, FILE *out)
{
	fprintf(out,
		"%s: %u pools, %u tags, %u stacks, %" PRIu64 " snapshots, %" PRIu64
		" times past a ceiling\n",
		source, ledger->counts[POOL], ledger->counts[TAG], ledger->counts[STACK],
		ledger->nr_snapshots, ledger->nr_overflows);
}
