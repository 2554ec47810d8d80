/*
 * The mem tables, as snapshots: one for each second in which something changed. A stream has two
 * pools, so the kernel's are added up as the non-paged one, and programs' as the paged one.
 */
#include <inttypes.h>

#include <opscope/pool.h>
#include <opscope/text.h>

#include "export.h"
#include "ext/mem/tables.h"

#define MAX_RENAMES_TOLD 20
#define TAG_LENGTH 4

/* A row of either table. The latest with each key is also kept in a table. */
struct row {
	uint64_t run, id, site;
	const char *pool, *tag; /* the tag is NULL in a pool's row */

	uint64_t time, arrival;
	struct sp_pool pool_figures;
	struct sp_tag figures;
	uint64_t left_bytes, left_count; /* at exits. A stream has none, so these stay active */
	uint32_t target;		 /* index + 1 among the targets, once it is known */
};

/* What a stream calls a tag. */
struct target {
	uint32_t kind, label;

	uint32_t name;
	struct sp_tag figures;
};

struct named_pool {
	const char *name;

	uint64_t run;
	uint32_t kind;
};

struct memory {
	struct sp_writer *writer;
	OP_VEC(struct row) rows;
	struct op_table latest, named_pools, targets, taken_names;
	struct op_pool labels;
	struct sp_pool pools[SP_NR_POOLS];
	uint32_t serial, nr_renamed;
	bool has_merged, has_clamped;
};

static void drop_memory(struct memory *memory)
{
	op_vec_free(&memory->rows);
	op_table_free(&memory->latest);
	op_table_free(&memory->named_pools);
	op_table_free(&memory->targets);
	op_table_free(&memory->taken_names);
	op_pool_free(&memory->labels);
}

static uint64_t known(union opd_value value)
{
	return value.u == OPD_NO_VALUE.u ? 0 : value.u;
}

static int add_row(struct memory *memory, const union opd_value *values, struct row row)
{
	row.time = values[0].u;
	row.run = values[1].u;
	row.id = values[2].u;
	row.site = values[3].u;
	row.pool = values[4].text;
	row.arrival = memory->rows.count;
	return op_vec_push(&memory->rows, row) < 0 ? op_nomem(memory->writer->err) : 0;
}

#define KEY_FIELDS "time", "run", "id", "site", "pool"
#define NR_KEY_FIELDS 5

static const char *const pool_fields[] = { KEY_FIELDS,	  "size",     "free",  "active_bytes",
					   "allocations", "failures", "frees", NULL };

static int take_pool(void *arg, const union opd_value *values)
{
	const union opd_value *more = values + NR_KEY_FIELDS;
	const struct sp_pool pool = {
		.size = known(more[0]) ?: known(more[2]),
		.free = known(more[1]),
		.allocations = known(more[3]),
		.failures = known(more[4]),
		.frees = known(more[5]),
	};

	return add_row(arg, values, (struct row){ .pool_figures = pool });
}

static const char *const tag_fields[] = { KEY_FIELDS,	  "tag",	"largest",
					  "active_bytes", "peak_bytes", "lifetime_bytes",
					  "active_count", "peak_count", "left_bytes",
					  "left_count",	  NULL };

static int take_tag(void *arg, const union opd_value *values)
{
	const union opd_value *more = values + NR_KEY_FIELDS;
	const struct sp_tag tag = { known(more[1]), known(more[2]), known(more[3]),
				    known(more[4]), known(more[5]), known(more[6]) };

	return add_row(arg, values,
		       (struct row){ .tag = more[0].text,
				     .figures = tag,
				     .left_bytes = more[7].u,
				     .left_count = more[8].u });
}

static int by_time(const void *first, const void *second)
{
	const struct row *a = first, *b = second;

	return OP_COMPARE(a->time, b->time) ?: OP_COMPARE(a->arrival, b->arrival);
}

/* Four characters of @label, or the number that the importer spelt. True if that is all of it. */
static bool pack_name(const char *label, uint32_t *name)
{
	const size_t length = strlen(label);
	uint64_t number;

	if (length == strlen("0x12345678") && op_starts_with(label, "0x") &&
	    op_parse_uint(label, &number)) {
		*name = (uint32_t)number;
		return true;
	}
	*name = (uint32_t)sp_load((const uint8_t *)label, OP_MIN(length, (size_t)TAG_LENGTH));
	return length <= TAG_LENGTH;
}

/* A name that is taken gives up its last characters, as many as need be, for a serial number. */
static int choose_name(struct memory *memory, struct target *target, const char *label)
{
	static const char digits[] =
		"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
	const uint32_t base = sizeof(digits) - 1;
	struct opd_report *report = memory->writer->report;
	uint32_t key[2] = { target->kind };
	bool is_whole = pack_name(label, &key[1]);
	char text[TAG_LENGTH + 1] = "____";

	memcpy(text, label, strnlen(label, TAG_LENGTH));
	for (; op_table_find(&memory->taken_names, key); is_whole = false) {
		uint32_t rest = ++memory->serial;

		for (size_t i = TAG_LENGTH; rest && i-- > 0; rest /= base)
			text[i] = digits[rest % base];
		if (rest)
			return op_fail(memory->writer->err, E2BIG,
				       "there are more tags than four characters can name");
		pack_name(text, &key[1]);
	}
	target->name = key[1];
	if (!is_whole && memory->nr_renamed++ < MAX_RENAMES_TOLD)
		report->note(report, "tag '%s' stands for %s", text, label);
	return op_table_get(&memory->taken_names, key) ? 0 : op_nomem(memory->writer->err);
}

static int find_target(struct memory *memory, struct row *row, uint32_t kind)
{
	struct opd_report *report = memory->writer->report;
	struct opd_frame frame = { .size = sizeof(frame), .label = row->tag };
	struct op_error *err = memory->writer->err;

	if (!*row->tag && report->describe(report, row->site, &frame, err) < 0)
		return op_failure(err->code);

	const uint32_t before = memory->targets.count;
	const int label = op_pool_add(&memory->labels, frame.label);
	const struct target key = { .kind = kind, .label = (uint32_t)label };
	struct target *target = label < 0 ? NULL : op_table_get(&memory->targets, &key);

	if (!target)
		return op_nomem(err);
	row->target = op_table_id(&memory->targets, target) + 1;
	return memory->targets.count > before ? choose_name(memory, target, frame.label) : 0;
}

/* The levels of @row take the place of those of @last in their sums. */
static void apply(struct memory *memory, struct row *last, const struct row *row, uint32_t kind)
{
	if (last->tag) {
		struct target *target = op_table_at(&memory->targets, last->target - 1);
		struct sp_tag *sum = &target->figures;

		sum->bytes += row->figures.bytes - last->figures.bytes + row->left_bytes;
		sum->count += row->figures.count - last->figures.count + row->left_count;
		sum->lifetime_bytes += row->figures.lifetime_bytes;
		sum->largest = OP_MAX(sum->largest, row->figures.largest);
		sum->peak_bytes = OP_MAX(sum->peak_bytes, row->figures.peak_bytes);
		sum->peak_count = OP_MAX(sum->peak_count, row->figures.peak_count);
	} else {
		struct sp_pool *sum = &memory->pools[kind];

		sum->size += row->pool_figures.size - last->pool_figures.size;
		sum->free += row->pool_figures.free - last->pool_figures.free;
		sum->allocations += row->pool_figures.allocations;
		sum->failures += row->pool_figures.failures;
		sum->frees += row->pool_figures.frees;
	}
	last->figures = row->figures;
	last->pool_figures = row->pool_figures;
}

/* A pool's first row, which comes before those of its tags, settles its kind. */
static struct named_pool *meet_pool(struct memory *memory, const struct row *row)
{
	struct named_pool *pool = op_table_find(&memory->named_pools, &row->pool);
	const bool is_paged = strcmp(row->pool, sp_pool_names[SP_PAGED]) == 0;

	if (!pool && (pool = op_table_get(&memory->named_pools, &row->pool))) {
		pool->kind = is_paged || (!row->tag && row->site) ? SP_PAGED : SP_NON_PAGED;
		pool->run = row->run;
		memory->has_merged |= strcmp(row->pool, sp_pool_names[pool->kind]) != 0;
	}
	if (!pool || pool->run == row->run)
		return pool;
	op_table_each(struct row, last, &memory->latest)
		if (last->pool == row->pool && last->run == pool->run)
			apply(memory, last, &(struct row){ 0 }, pool->kind);
	pool->run = row->run;
	return pool;
}

static int replay(struct memory *memory, const struct row *row)
{
	const struct named_pool *pool = meet_pool(memory, row);
	struct row *last = pool ? op_table_get(&memory->latest, row) : NULL;

	if (!last)
		return op_nomem(memory->writer->err);
	if (last->tag && !last->target && find_target(memory, last, pool->kind) < 0)
		return op_failure(memory->writer->err->code);
	apply(memory, last, row, pool->kind);
	return 0;
}

static void put_narrow(struct memory *memory, uint64_t value)
{
	memory->has_clamped |= value > UINT32_MAX;
	sp_put(&memory->writer->record, OP_MIN(value, UINT32_MAX), 4);
}

static void put_tag(struct memory *memory, struct target *target)
{
	struct op_buf *out = &memory->writer->record;
	struct sp_tag *tag = &target->figures;

	tag->peak_bytes = OP_MAX(tag->peak_bytes, tag->bytes);
	tag->peak_count = OP_MAX(tag->peak_count, tag->count);
	sp_put(out, target->name, 4);
	put_narrow(memory, tag->largest);
	sp_put(out, tag->bytes, 8);
	sp_put(out, tag->peak_bytes, 8);
	sp_put(out, tag->lifetime_bytes, 8);
	put_narrow(memory, tag->count);
	put_narrow(memory, tag->peak_count);
}

static int by_name(const void *a, const void *b)
{
	return OP_COMPARE((*(struct target *const *)a)->name, (*(struct target *const *)b)->name);
}

static int put_pool(struct memory *memory, uint32_t kind)
{
	const struct sp_pool *pool = &memory->pools[kind];
	struct op_buf *out = &memory->writer->record;
	OP_AUTO_FREE OP_VEC(struct target *) tags = { 0 };

	op_table_each(struct target, target, &memory->targets)
		if (target->kind == kind && op_vec_push(&tags, target) < 0)
			return op_nomem(memory->writer->err);
	op_vec_sort(&tags, by_name);
	sp_put(out, SP_POOL_MAGIC, 4);
	sp_put(out, tags.count, 4);
	sp_put(out, kind, 4);
	sp_put(out, pool->size, 8);
	sp_put(out, pool->free, 8);
	sp_put(out, pool->allocations, 8);
	sp_put(out, pool->failures, 8);
	sp_put(out, pool->frees, 8);
	op_vec_each(target, &tags)
		put_tag(memory, *target);
	return 0;
}

static int send_snapshot(struct memory *memory)
{
	if (put_pool(memory, SP_NON_PAGED) < 0 || put_pool(memory, SP_PAGED) < 0)
		return op_failure(memory->writer->err->code);
	sp_send(memory->writer, SP_MEMORY, 0, 1);
	sp_end_round(memory->writer);
	return 0;
}

static uint64_t second_of(const struct memory *memory, const struct row *row)
{
	return (row->time - memory->rows.at->time + OP_SEC / 2) / OP_SEC;
}

static void tell(const struct memory *memory)
{
	struct opd_report *report = memory->writer->report;

	if (memory->has_merged)
		report->note(report,
			     "the kernel's pools are added up as non-paged, and programs' as "
			     "paged; memory loses its stacks and times, and unknown figures "
			     "are 0");
	if (memory->nr_renamed > MAX_RENAMES_TOLD)
		report->note(report, "%" PRIu32 " more tags are cut to four characters",
			     memory->nr_renamed - MAX_RENAMES_TOLD);
	if (memory->has_clamped)
		report->note(report, "counts and largest allocations stop at %" PRIu32, UINT32_MAX);
}

int sp_export_memory(struct sp_writer *writer)
{
	struct opd_report *report = writer->report;
	struct op_error *err = writer->err;
	OP_AUTO(drop_memory)
	struct memory memory = {
		.writer = writer,
		.latest = OP_MAP(struct row, time),
		.named_pools = OP_MAP(struct named_pool, run),
		.targets = OP_MAP(struct target, name),
		.taken_names = OP_SET(uint64_t),
	};

	if (report->expect(report, &mem_pools_table, err) < 0 ||
	    report->expect(report, &mem_tags_table, err) < 0 ||
	    (report->has(report, mem_pools_table.name) &&
	     report->each_level(report, mem_pools_table.name, pool_fields, take_pool, &memory,
				err) < 0) ||
	    (report->has(report, mem_tags_table.name) &&
	     report->each_level(report, mem_tags_table.name, tag_fields, take_tag, &memory, err) <
		     0))
		return op_failure(err->code);
	op_vec_sort(&memory.rows, by_time);
	op_vec_each(row, &memory.rows) {
		const bool ends_second = row + 1 == memory.rows.at + memory.rows.count ||
					 second_of(&memory, row + 1) != second_of(&memory, row);

		if (replay(&memory, row) < 0 || (ends_second && send_snapshot(&memory) < 0))
			return op_failure(err->code);
	}
	tell(&memory);
	return 0;
}
