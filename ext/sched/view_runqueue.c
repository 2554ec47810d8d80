/*
 * runqueue: how long runnable threads waited for a CPU. A percentile is the mean of the bucket that
 * holds it, so it is within an eighth of the truth, and exact for a delay that is alone there.
 */
#include "view.h"
#include "view_roster.h"

#define EVERYONE "[all]"

static const unsigned int permilles[] = { 500, 900, 990, 999 };

static const struct opd_field columns[] = {
	{ "pid", OPD_UINT, NULL },    { "tid", OPD_UINT, NULL },      { "name", OPD_TEXT, NULL },
	{ "delays", OPD_UINT, NULL }, { "total_ns", OPD_UINT, "ns" }, { "mean_ns", OPD_UINT, "ns" },
	{ "max_ns", OPD_UINT, "ns" }, { "p50_ns", OPD_UINT, "ns" },   { "p90_ns", OPD_UINT, "ns" },
	{ "p99_ns", OPD_UINT, "ns" }, { "p999_ns", OPD_UINT, "ns" },
};

#define FIRST_PERCENTILE (OP_COUNT_OF(columns) - OP_COUNT_OF(permilles))

struct owner {
	uint64_t pid, tid;
	const struct sched_member *thread; /* NULL for everyone */

	uint64_t delays, total, worst;
	const struct bucket *buckets; /* its own, in rising order */
};

struct bucket {
	uint64_t owner, least;

	uint64_t delays, total;
};

struct runqueue {
	struct sched_roster roster;
	struct op_table owners, buckets;
};

static void free_runqueue(struct runqueue *runqueue)
{
	sched_roster_free(&runqueue->roster);
	op_table_free(&runqueue->owners);
	op_table_free(&runqueue->buckets);
}

static bool book(struct runqueue *runqueue, const struct owner *key, const union opd_value *values)
{
	const uint64_t delays = values[SCHED_DELAY_DELAYS].u, total = values[SCHED_DELAY_TOTAL].u;
	struct owner *owner = op_table_get(&runqueue->owners, key);

	if (!owner)
		return false;

	const struct bucket place = { op_table_id(&runqueue->owners, owner),
				      .least = values[SCHED_DELAY_BUCKET].u };
	struct bucket *bucket = op_table_get(&runqueue->buckets, &place);

	if (!bucket)
		return false;
	sched_add(&bucket->delays, delays);
	sched_add(&bucket->total, total);
	sched_add(&owner->delays, delays);
	sched_add(&owner->total, total);
	owner->worst = OP_MAX(owner->worst, total / delays);
	return true;
}

static int take_delays(void *arg, const union opd_value *values)
{
	static const struct owner everyone;
	struct runqueue *runqueue = arg;
	struct owner key = { .pid = values[SCHED_DELAY_PID].u, .tid = values[SCHED_DELAY_TID].u };

	if (!values[SCHED_DELAY_DELAYS].u)
		return 0;
	key.thread = sched_roster_find(&runqueue->roster, key.pid, key.tid,
				       values[SCHED_NR_DELAY_FIELDS].u);
	return !book(runqueue, &everyone, values) || !book(runqueue, &key, values);
}

static int by_owner(const void *left, const void *right)
{
	const struct bucket *a = left, *b = right;

	return OP_COMPARE(a->owner, b->owner) ?: OP_COMPARE(a->least, b->least);
}

static int worst_first(const void *left, const void *right)
{
	const struct owner *a = left, *b = right;
	const int sum_first = OP_COMPARE(!b->thread, !a->thread);

	return sum_first ?: OP_COMPARE(b->worst, a->worst) ?: OP_COMPARE(a->buckets, b->buckets);
}

static void put_in_order(struct runqueue *runqueue)
{
	struct op_table *buckets = &runqueue->buckets, *owners = &runqueue->owners;

	qsort(buckets->entries, buckets->count, buckets->entry_size, by_owner);
	op_table_each(struct bucket, bucket, buckets) {
		struct owner *owner = op_table_at(owners, (uint32_t)bucket->owner);

		owner->buckets = owner->buckets ?: bucket;
	}
	qsort(owners->entries, owners->count, owners->entry_size, worst_first);
}

/* By nearest rank: the least delay that so many do not exceed. */
static uint64_t percentile(const struct owner *owner, unsigned int permille)
{
	const uint64_t rank =
		owner->delays / 1000 * permille + (owner->delays % 1000 * permille + 999) / 1000;
	const struct bucket *bucket = owner->buckets;

	for (uint64_t seen = bucket->delays; seen < rank; seen += bucket->delays)
		bucket++;
	return bucket->total / bucket->delays;
}

static int add_row(struct opd_report *report, const struct owner *owner, struct op_error *err)
{
	const char *name = owner->thread ? owner->thread->name : EVERYONE;
	union opd_value row[OP_COUNT_OF(columns)] = {
		sched_cell_if(owner->thread, owner->pid),
		sched_cell_if(owner->thread, owner->tid),
		{ .text = owner->thread && !owner->tid ? SCHED_OVERFLOW : name },
		{ .u = owner->delays },
		{ .u = owner->total },
		sched_mean(owner->total, owner->delays),
		{ .u = owner->worst },
	};

	for (size_t i = 0; i < OP_COUNT_OF(permilles); i++)
		row[FIRST_PERCENTILE + i].u = percentile(owner, permilles[i]);
	return report->add_row(report, row, err);
}

static int run(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(free_runqueue)
	struct runqueue runqueue = {
		.owners = OP_MAP(struct owner, delays),
		.buckets = OP_MAP(struct bucket, delays),
	};
	struct sched_detail detail;

	if (sched_view_begin(report, &detail, err) < 0 ||
	    sched_roster_read(&runqueue.roster, report, SCHED_SELECTED, err) < 0 ||
	    report->set_columns(report, columns, OP_COUNT_OF(columns), err) < 0)
		return op_failure(err->code);

	const int rc = sched_each_gauge(report, &sched_tables[SCHED_DELAYS], SCHED_SELECTED,
					SCHED_NR_DELAY_FIELDS, take_delays, &runqueue, err);

	if (rc)
		return rc < 0 ? rc : op_nomem(err);
	if (detail.only_switches)
		report->note(report, "Without wake-ups, only delays after preemption are known.");
	if (runqueue.owners.count)
		put_in_order(&runqueue);
	else
		sched_view_note_none(report, "waits for a CPU");
	op_table_each(struct owner, owner, &runqueue.owners)
		if (add_row(report, owner, err) < 0)
			return op_failure(err->code);
	return 0;
}

const struct opd_ext_view sched_runqueue_view = {
	.size = sizeof(sched_runqueue_view),
	.name = "runqueue",
	.description = "How long runnable threads waited for a CPU, the worst first",
	.run = run,
};
