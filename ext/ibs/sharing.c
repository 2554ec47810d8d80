#include "sharing.h"

#define IDLE_THREAD (UINT32_C(1) << 31)
#define LINE_OF(address) ((address) & ~(uint64_t)(IBS_LINE_SIZE - 1))

struct touch {
	uint64_t line;	/* physical if that is known */
	uint32_t space; /* whose address that is: a process, or 0 for everybody's */
	uint32_t pid;
	uint64_t address;
	uint32_t thread, code;
	uint16_t width, reads, writes, tells_hitm;

	struct ibs_period period;
	uint32_t cpu, data;
	uint64_t samples, misses, cycles, hitm;
};

struct episode {
	const struct touch *start, *end;
	uint64_t samples;
};

const struct opd_field ibs_touch_fields[] = {
	[IBS_TOUCH_LINE_PID] = { "line_pid", OPD_UINT, NULL },
	[IBS_TOUCH_LINE] = { "line", OPD_UINT, "address" },
	[IBS_TOUCH_PID] = { "pid", OPD_UINT, NULL },
	[IBS_TOUCH_TID] = { "tid", OPD_UINT, NULL },
	[IBS_TOUCH_CODE] = { "code", OPD_SITE, NULL },
	[IBS_TOUCH_DATA] = { "data", OPD_SITE, NULL },
	[IBS_TOUCH_OFFSET] = { "offset", OPD_UINT, "bytes" },
	[IBS_TOUCH_WIDTH] = { "width", OPD_UINT, "bytes" },
	[IBS_TOUCH_READS] = { "reads", OPD_UINT, NULL },
	[IBS_TOUCH_WRITES] = { "writes", OPD_UINT, NULL },
	[IBS_TOUCH_TELLS_HITM] = { "tells_hitm", OPD_UINT, NULL },
	[IBS_TOUCH_SAMPLES] = { "samples", OPD_UINT, NULL },
	[IBS_TOUCH_MISSES] = { "misses", OPD_UINT, NULL },
	[IBS_TOUCH_CYCLES] = { "latency", OPD_UINT, "cycles" },
	[IBS_TOUCH_HITM] = { "hitm", OPD_UINT, NULL },
	[IBS_TOUCH_DURATION] = { "duration", OPD_UINT, "ns" },
};

const struct opd_field ibs_sieve_fields[] = {
	[IBS_SIEVE_ACCESSES] = { "accesses", OPD_UINT, NULL },
	[IBS_SIEVE_PHYSICAL] = { "physical", OPD_UINT, NULL },
	[IBS_SIEVE_STORED] = { "stored", OPD_UINT, NULL },
	[IBS_SIEVE_EVICTED_LINES] = { "evicted_lines", OPD_UINT, NULL },
	[IBS_SIEVE_EVICTED_SAMPLES] = { "evicted_samples", OPD_UINT, NULL },
};

static const struct opd_table touch_table = {
	.size = sizeof(touch_table),
	.kind = OPD_GAUGES,
	.name = IBS_TOUCH_TABLE,
	.description = "Accesses to contended cache lines, by thread, code and offset",
	.fields = ibs_touch_fields,
	.nr_fields = IBS_TOUCH_FIELDS,
	.keys = IBS_BIT(IBS_TOUCH_SAMPLES) - 1,
	.deltas = IBS_BIT(IBS_TOUCH_FIELDS) - IBS_BIT(IBS_TOUCH_SAMPLES),
};

static const struct opd_table sieve_table = {
	.size = sizeof(sieve_table),
	.kind = OPD_GAUGES,
	.name = IBS_SIEVE_TABLE,
	.description = "Data addresses searched for contention, and what became of them",
	.fields = ibs_sieve_fields,
	.nr_fields = IBS_SIEVE_FIELDS,
	.deltas = IBS_BIT(IBS_SIEVE_FIELDS) - 1,
};

int ibs_sharing_init(struct ibs_sharing *sharing, struct opd_host *host, struct op_error *err)
{
	*sharing = (struct ibs_sharing){
		.host = host,
		.watch = calloc(1, sizeof(*sharing->watch)),
		.touches = OP_MAP(struct touch, period),
	};
	if (!sharing->watch)
		return op_nomem(err);
	sharing->touch_table = host->declare_table(host, &touch_table, err);
	if (sharing->touch_table < 0)
		return sharing->touch_table;
	sharing->sieve_table = host->declare_table(host, &sieve_table, err);
	return OP_MIN(sharing->sieve_table, 0);
}

void ibs_sharing_free(struct ibs_sharing *sharing)
{
	free(sharing->watch);
	op_table_free(&sharing->touches);
	ibs_judge_free(&sharing->judge);
}

static uint32_t space_of(uint32_t pid, uint64_t address)
{
	return address >> 63 ? 0 : pid;
}

static int by_line_and_time(const void *left, const void *right)
{
	const struct touch *a = left, *b = right;

	return OP_COMPARE(a->line, b->line) ?: OP_COMPARE(a->space, b->space) ?:
	       OP_COMPARE(a->period.first, b->period.first);
}

static struct episode episode_at(const struct touch *start, const struct touch *limit)
{
	struct episode episode = { .start = start, .end = start };
	struct ibs_period period = start->period;

	for (; episode.end < limit && episode.end->line == start->line &&
	       episode.end->space == start->space && episode.end->period.first <= period.last;
	     episode.end++) {
		ibs_period_widen(&period, episode.end->period);
		episode.samples += episode.end->samples;
	}
	return episode;
}

static int has_rivals(struct ibs_judge *judge, const struct episode *episode)
{
	judge->uses.count = 0;
	for (const struct touch *touch = episode->start; touch < episode->end; touch++) {
		const struct ibs_use use = {
			.thread = touch->thread,
			.cpu = touch->cpu,
			.bytes = ibs_line_bytes(touch->address, touch->width),
			.samples = touch->samples,
			.period = touch->period,
			.writes = touch->writes,
		};

		if (op_vec_push(&judge->uses, use) < 0)
			return -ENOMEM;
	}
	return ibs_judge_has_rivals(judge);
}

static const struct touch *lowest_touch(const struct episode *episode)
{
	const struct touch *lowest = episode->start;

	for (const struct touch *touch = lowest; touch < episode->end; touch++)
		if ((OP_COMPARE(space_of(touch->pid, touch->address),
				space_of(lowest->pid, lowest->address))
			     ?: OP_COMPARE(touch->address, lowest->address)) < 0)
			lowest = touch;
	return lowest;
}

static void store_episode(struct ibs_sharing *sharing, const struct episode *episode)
{
	const struct touch *home = lowest_touch(episode);

	for (const struct touch *touch = episode->start; touch < episode->end; touch++) {
		const union opd_value row[IBS_TOUCH_FIELDS] = {
			[IBS_TOUCH_LINE_PID].u = space_of(home->pid, home->address),
			[IBS_TOUCH_LINE].u = LINE_OF(home->address),
			[IBS_TOUCH_PID].u = touch->pid,
			[IBS_TOUCH_TID].u = touch->thread,
			[IBS_TOUCH_CODE].u = touch->code,
			[IBS_TOUCH_DATA].u = touch->data,
			[IBS_TOUCH_OFFSET].u = touch->address % IBS_LINE_SIZE,
			[IBS_TOUCH_WIDTH].u = touch->width,
			[IBS_TOUCH_READS].u = touch->reads,
			[IBS_TOUCH_WRITES].u = touch->writes,
			[IBS_TOUCH_TELLS_HITM].u = touch->tells_hitm,
			[IBS_TOUCH_SAMPLES].u = touch->samples,
			[IBS_TOUCH_MISSES].u = touch->misses,
			[IBS_TOUCH_CYCLES].u = touch->cycles,
			[IBS_TOUCH_HITM].u = touch->hitm,
			[IBS_TOUCH_DURATION].u = touch->period.last - touch->period.first,
		};

		sharing->host->emit_gauge(sharing->host, sharing->touch_table, touch->period.last,
					  row);
	}
	sharing->totals[IBS_SIEVE_STORED].u += episode->samples;
}

static int empty_touches(struct ibs_sharing *sharing)
{
	struct opd_host *host = sharing->host;
	const uint32_t count = sharing->touches.count;
	int rc = 0;

	if (!count)
		return 0;

	/* Sorting spoils the table's index, which is about to be cleared. */
	struct touch *touches = op_table_at(&sharing->touches, 0);

	qsort(touches, count, sizeof(*touches), by_line_and_time);
	for (const struct touch *next = touches; rc >= 0 && next < touches + count;) {
		const struct episode episode = episode_at(next, touches + count);

		if (episode.samples < IBS_MIN_EPISODE) {
			sharing->totals[IBS_SIEVE_EVICTED_SAMPLES].u += episode.samples;
		} else {
			rc = has_rivals(&sharing->judge, &episode);
			if (rc > 0)
				store_episode(sharing, &episode);
		}
		next = episode.end;
	}
	op_table_each(struct touch, touch, &sharing->touches) {
		host->release_site(host, touch->code);
		host->release_site(host, touch->data);
	}
	op_table_clear(&sharing->touches);
	return OP_MIN(rc, 0);
}

/* Takes over the hold on @key->code. */
static int add_touch(struct ibs_sharing *sharing, const struct touch *key,
		     const struct transient *trans, const struct ibs_op *op)
{
	struct opd_host *host = sharing->host;
	struct touch *touch = op_table_get(&sharing->touches, key);

	if (!touch)
		return -ENOMEM;
	if (touch->samples++) {
		host->release_site(host, key->code);
	} else {
		touch->data = host->hold_data_site(host, trans->pid, op->address);
		touch->period = IBS_NEVER;
		touch->cpu = trans->cpu;
	}
	if (touch->cpu != trans->cpu)
		touch->cpu = IBS_ANY_CPU;
	ibs_period_widen(&touch->period, (struct ibs_period){ trans->time, trans->time });
	touch->misses += (op->flags & IBS_L1_MISS) != 0;
	touch->cycles += op->miss_latency;
	touch->hitm += (op->flags & IBS_HITM) != 0;
	return sharing->touches.count == IBS_MAX_TOUCHES ? empty_touches(sharing) : 0;
}

int ibs_sharing_add(struct ibs_sharing *sharing, const struct ibs_cpu *cpu,
		    const struct transient *trans, const struct ibs_op *op)
{
	const uint64_t line = LINE_OF(op->phys_address ?: op->address);
	const uint32_t space = op->phys_address ? 0 : space_of(trans->pid, op->address);
	const uint32_t thread = trans->tid ?: IDLE_THREAD | trans->cpu;
	const bool writes = op->flags & IBS_STORE;

	sharing->totals[IBS_SIEVE_ACCESSES].u++;
	sharing->totals[IBS_SIEVE_PHYSICAL].u += op->phys_address != 0;
	if (!ibs_watch_access(sharing->watch, (line / IBS_LINE_SIZE) ^ (uint64_t)space << 42,
			      thread, trans->cpu, writes))
		return 0;

	const struct touch key = {
		.line = line,
		.space = space,
		.pid = trans->pid,
		.address = op->address,
		.thread = thread,
		.code = sharing->host->hold_site(sharing->host, trans, OPD_SITE_NO_CALLERS),
		.width = op->width,
		.reads = (op->flags & IBS_LOAD) != 0,
		.writes = writes,
		.tells_hitm = ibs_cpu_has(cpu, IBS_HAS_HITM),
	};

	return add_touch(sharing, &key, trans, op);
}

int ibs_sharing_store(struct ibs_sharing *sharing, uint64_t now)
{
	const int rc = empty_touches(sharing);

	sharing->totals[IBS_SIEVE_EVICTED_LINES].u = sharing->watch->evicted;
	if (sharing->totals[IBS_SIEVE_ACCESSES].u)
		sharing->host->emit_gauge(sharing->host, sharing->sieve_table, now,
					  sharing->totals);
	memset(sharing->totals, 0, sizeof(sharing->totals));
	sharing->watch->evicted = 0;
	return rc;
}
