/*
 * Thread events, as rows of the sched tables.
 *
 * A swap names only the thread that leaves. Its run began at the swap before on that CPU, and there
 * ended the wait that its own last swap began. Where the two contradict each other, the producer
 * has dropped records: the time is unknown, and is counted as dropped.
 */
#include "import.h"

#define MAX_MOMENTS (1U << 25)
#define MAX_NAME_BYTES ((size_t)64 << 20)
#define MAX_ROWS (1U << 18) /* of each gauge */
#define IDLE_TID 0

_Static_assert(SP_LAST_REASON - SP_FIRST_REASON == SCHED_EXITED, "reasons are in the same order");

struct sp_moment {
	uint64_t ticks;
	uint64_t detail; /* a swap's queue, or the id of a name */
	uint32_t pid, tid, arrival;
	uint16_t cpu;
	uint8_t type;
};

struct thread {
	uint32_t pid, tid;
	uint64_t born, ended;
	const char *name, *process;
	uint64_t running, runnable, blocked, unknown, swaps[SCHED_NR_REASONS], migrations;

	uint64_t since; /* its time is booked up to here */
	uint64_t queue;
	enum sched_reason reason;
	uint32_t cpu;
	bool has_run, has_state; /* the second: reason says what it has been doing since */
};

/* An entry of any of the tables below. */
struct entry {
	uint64_t owner, detail;

	uint64_t count, total, open;
};

#define OVERFLOW_OWNER UINT64_MAX

struct replay {
	struct opd_host *host;
	const int *tables;
	const struct op_pool *names;
	uint64_t start, now, dropped;
	OP_VEC(struct thread) threads; /* the first stands for those that there is no room for */

	struct op_table living;	   /* by id; count is the index in threads */
	struct op_table processes; /* by pid; count is the name */
	struct op_table cpus;	   /* total is the time of the last swap */
	struct op_table waits;	   /* by id and queue */
	struct op_table delays;	   /* by id and bucket */
};

static void drop_replay(struct replay *replay)
{
	op_vec_free(&replay->threads);
	op_table_free(&replay->living);
	op_table_free(&replay->processes);
	op_table_free(&replay->cpus);
	op_table_free(&replay->waits);
	op_table_free(&replay->delays);
}

int sp_timeline_add(struct sp_timeline *timeline, const struct sp_event *event)
{
	if (timeline->moments.count == MAX_MOMENTS ||
	    (event->name && timeline->names.bytes > MAX_NAME_BYTES)) {
		timeline->nr_refused++;
		return 0;
	}

	const int name = event->name ? op_pool_add(&timeline->names, event->name) : 0;
	const struct sp_moment moment = {
		.ticks = event->ticks,
		.detail = event->name ? (uint64_t)name : event->queue,
		.pid = event->pid,
		.tid = event->tid,
		.arrival = (uint32_t)timeline->moments.count,
		.cpu = (uint16_t)event->cpu,
		.type = event->type,
	};

	return name < 0 ? name : op_vec_push(&timeline->moments, moment);
}

void sp_timeline_free(struct sp_timeline *timeline)
{
	op_vec_free(&timeline->moments);
	op_pool_free(&timeline->names);
}

/* At one tick, a process comes before its thread, and that before its swap. */
static int by_time(const void *first, const void *second)
{
	const struct sp_moment *a = first, *b = second;

	if (a->ticks != b->ticks)
		return OP_COMPARE(a->ticks, b->ticks);
	if (a->type != b->type && OP_MAX(a->type, b->type) > SP_LAST_REASON)
		return OP_COMPARE(b->type, a->type);
	return OP_COMPARE(a->cpu, b->cpu) ?: OP_COMPARE(a->arrival, b->arrival);
}

static uint64_t id_of(uint32_t pid, uint32_t tid)
{
	return (uint64_t)pid << 32 | tid;
}

/* Past the ceiling, what would be new is added up in one entry for each @overflow_detail. */
static struct entry *get_row(struct op_table *table, const struct thread *thread, uint64_t detail,
			     uint64_t overflow_detail)
{
	const struct entry key = { .owner = id_of(thread->pid, thread->tid), .detail = detail };
	const struct entry overflow = { .owner = OVERFLOW_OWNER, .detail = overflow_detail };

	return op_table_find(table, &key)
		       ?: op_table_get(table, table->count < MAX_ROWS ? &key : &overflow);
}

static const char *process_name(const struct replay *replay, uint32_t pid)
{
	const struct entry *process =
		op_table_find(&replay->processes, &(struct entry){ .owner = pid });

	return op_pool_text(replay->names, process ? (uint32_t)process->count : 0);
}

static bool is_waiting(const struct thread *thread)
{
	return thread->reason == SCHED_BLOCKED || thread->reason == SCHED_SUSPENDED;
}

/* Books the time for which @thread has been off the CPUs. */
static int book_absence(struct replay *replay, struct thread *thread, uint64_t until, bool is_open)
{
	const uint64_t time = until - thread->since;
	struct entry *row;

	thread->since = until;
	if (!thread->has_state) {
		thread->unknown += time;
		return 0;
	}
	if (is_waiting(thread)) {
		thread->blocked += time;
		row = get_row(&replay->waits, thread, thread->queue, 0);
	} else {
		thread->runnable += time;
		if (is_open)
			return 0;
		row = get_row(&replay->delays, thread, sched_bucket(time), sched_bucket(time));
	}
	if (!row)
		return -ENOMEM;
	row->count++;
	row->total += time;
	row->open += is_open;
	return 0;
}

/* @born is 0 for a thread that is met without a birth. NULL for want of memory. */
static struct thread *get_thread(struct replay *replay, const struct sp_moment *moment,
				 uint64_t born)
{
	const struct entry key = { .owner = id_of(moment->pid, moment->tid) };
	struct entry *living = op_table_find(&replay->living, &key);
	struct thread *old = living ? &replay->threads.at[living->count] : NULL;

	if (old && !old->ended && (!born || born == old->born))
		return old;
	if (replay->threads.count > MAX_ROWS)
		return replay->threads.at;
	/* Its number is in use again, so its exit was lost. */
	if (old && !old->ended) {
		old->unknown += born - old->since;
		old->ended = born;
		replay->dropped++;
	}

	const struct thread thread = {
		.pid = moment->pid,
		.tid = moment->tid,
		.born = born
				?: old ? old->ended
				       : 0,
		.name = "",
		.process = process_name(replay, moment->pid),
		.since = born
				 ?: old ? old->ended
					: replay->start,
		.has_state = born,
	};

	if (!(living = op_table_get(&replay->living, &key)) ||
	    op_vec_push(&replay->threads, thread) < 0)
		return NULL;
	living->count = replay->threads.count - 1;
	return &replay->threads.at[living->count];
}

static int take_name(struct replay *replay, const struct sp_moment *moment)
{
	if (moment->type == SP_NEW_PROCESS) {
		struct entry *process =
			op_table_get(&replay->processes, &(struct entry){ .owner = moment->pid });

		if (process)
			process->count = moment->detail;
		return process ? 0 : -ENOMEM;
	}
	if (moment->tid == IDLE_TID)
		return 0;

	struct thread *thread = get_thread(replay, moment, replay->now);

	if (thread && thread != replay->threads.at)
		thread->name = op_pool_text(replay->names, (uint32_t)moment->detail);
	return thread ? 0 : -ENOMEM;
}

/* Fills in the kind, the address and the site, which follow one another. Release the site. */
static uint32_t name_queue(struct replay *replay, uint64_t address, union opd_value *fields)
{
	const uint32_t site =
		address ? replay->host->hold_data_site(replay->host, OPD_PLACED_FILES, address) : 0;

	fields[0].text = sched_queue_names[address ? SCHED_QUEUE_OBJECT : SCHED_QUEUE_UNKNOWN];
	fields[1].u = address;
	fields[2].u = site;
	return site;
}

/* Books all up to now. The run's start is *start, if @is_known, and that may turn out wrong. */
static int book_run(struct replay *replay, struct thread *thread, bool is_known, uint64_t *start,
		    union opd_value *row)
{
	if (!is_known || *start < thread->since) {
		replay->dropped += thread->has_run;
		thread->unknown += replay->now - thread->since;
		*start = replay->now;
		return 0;
	}
	if (thread->has_state)
		row[is_waiting(thread) ? SCHED_SWAP_SLEPT : SCHED_SWAP_DELAY].u =
			*start - thread->since;
	thread->running += replay->now - *start;
	return book_absence(replay, thread, *start, false);
}

static int take_run(struct replay *replay, const struct sp_moment *moment, bool is_known,
		    uint64_t start)
{
	const enum sched_reason reason = (enum sched_reason)(moment->type - SP_FIRST_REASON);
	const uint64_t queue = reason == SCHED_BLOCKED ? moment->detail : 0;
	struct thread *thread = get_thread(replay, moment, 0);
	struct opd_span span = { sizeof(span), is_known ? start : replay->now,
				 replay->now,  moment->pid,
				 moment->tid,  0 };
	union opd_value row[SCHED_NR_SWAP_FIELDS] = {
		[SCHED_SWAP_CPU].u = moment->cpu,
		[SCHED_SWAP_REASON].text = sched_reason_names[reason],
		[SCHED_SWAP_WAKER].text = "",
	};

	if (!thread)
		return -ENOMEM;
	thread->swaps[reason]++;
	if (thread == replay->threads.at) {
		thread->running += span.end - span.start;
	} else {
		if (book_run(replay, thread, is_known, &span.start, row) < 0)
			return -ENOMEM;
		thread->migrations += thread->has_run && thread->cpu != moment->cpu;
		thread->since = replay->now;
		thread->ended = reason == SCHED_EXITED ? replay->now ?: 1 : 0;
		thread->queue = queue;
		thread->reason = reason;
		thread->cpu = moment->cpu;
		thread->has_run = thread->has_state = true;
	}

	const uint32_t site = name_queue(replay, queue, &row[SCHED_SWAP_KIND]);

	replay->host->emit_span(replay->host, replay->tables[SCHED_SWAPS], &span, row);
	replay->host->release_site(replay->host, site);
	return 0;
}

static int take_swap(struct replay *replay, const struct sp_moment *moment)
{
	struct entry *cpu = op_table_get(&replay->cpus, &(struct entry){ .owner = moment->cpu });

	if (!cpu ||
	    (moment->tid != IDLE_TID && take_run(replay, moment, cpu->count, cpu->total) < 0))
		return -ENOMEM;
	cpu->count++;
	cpu->total = replay->now;
	return 0;
}

static void emit(struct replay *replay, enum sched_table table, const union opd_value *row)
{
	replay->host->emit_gauge(replay->host, replay->tables[table], replay->now, row);
}

static void emit_thread(struct replay *replay, const struct thread *thread)
{
	union opd_value row[SCHED_NR_THREAD_FIELDS] = {
		[SCHED_THREAD_PID].u = thread->pid,
		[SCHED_THREAD_TID].u = thread->tid,
		[SCHED_THREAD_BORN].u = thread->born,
		[SCHED_THREAD_NAME].text = thread->name,
		[SCHED_THREAD_PROCESS].text =
			*thread->process ? thread->process : process_name(replay, thread->pid),
		[SCHED_THREAD_ENDED].u = thread->ended,
		[SCHED_THREAD_RUNNING].u = thread->running,
		[SCHED_THREAD_RUNNABLE].u = thread->runnable,
		[SCHED_THREAD_BLOCKED].u = thread->blocked,
		[SCHED_THREAD_UNKNOWN].u = thread->unknown,
		[SCHED_THREAD_MIGRATIONS].u = thread->migrations,
	};

	for (size_t i = 0; i < SCHED_NR_REASONS; i++)
		row[SCHED_THREAD_SWAPS + i].u = thread->swaps[i];
	emit(replay, SCHED_THREADS, row);
}

static uint64_t owner_of(const struct entry *entry)
{
	return entry->owner == OVERFLOW_OWNER ? 0 : entry->owner;
}

static void emit_wait(struct replay *replay, const struct entry *wait)
{
	union opd_value row[SCHED_NR_WAIT_FIELDS] = {
		[SCHED_WAIT_PID].u = owner_of(wait) >> 32,
		[SCHED_WAIT_TID].u = (uint32_t)owner_of(wait),
		[SCHED_WAIT_WAITS].u = wait->count,
		[SCHED_WAIT_BLOCKED].u = wait->total,
		[SCHED_WAIT_OPEN].u = wait->open,
	};
	const uint32_t site = name_queue(replay, wait->detail, &row[SCHED_WAIT_KIND]);

	if (wait->owner == OVERFLOW_OWNER)
		row[SCHED_WAIT_KIND].text = SCHED_OVERFLOW;
	emit(replay, SCHED_WAITS, row);
	replay->host->release_site(replay->host, site);
}

static void emit_delay(struct replay *replay, const struct entry *delay)
{
	const union opd_value row[SCHED_NR_DELAY_FIELDS] = {
		[SCHED_DELAY_PID].u = owner_of(delay) >> 32,
		[SCHED_DELAY_TID].u = (uint32_t)owner_of(delay),
		[SCHED_DELAY_BUCKET].u = delay->detail,
		[SCHED_DELAY_DELAYS].u = delay->count,
		[SCHED_DELAY_TOTAL].u = delay->total,
	};

	emit(replay, SCHED_DELAYS, row);
}

static int finish(struct replay *replay)
{
	const union opd_value status[SCHED_NR_STATUS_FIELDS] = {
		[SCHED_STATUS_LEVEL].text = "spproto",
		[SCHED_STATUS_DROPPED].u = replay->dropped,
	};

	for (size_t i = 1; i < replay->threads.count; i++) {
		struct thread *thread = &replay->threads.at[i];

		if (!thread->ended && book_absence(replay, thread, replay->now, true) < 0)
			return -ENOMEM;
		emit_thread(replay, thread);
	}
	if (replay->threads.count > MAX_ROWS)
		emit_thread(replay, replay->threads.at);
	op_table_each(struct entry, wait, &replay->waits)
		emit_wait(replay, wait);
	op_table_each(struct entry, delay, &replay->delays)
		emit_delay(replay, delay);
	emit(replay, SCHED_STATUS, status);
	return 0;
}

static int declare_tables(struct sp_import *import, struct op_error *err)
{
	for (size_t i = 0; !import->has_sched_tables && i < SCHED_NR_TABLES; i++) {
		import->sched_tables[i] =
			import->host->declare_table(import->host, &sched_tables[i], err);
		if (import->sched_tables[i] < 0)
			return import->sched_tables[i];
	}
	import->has_sched_tables = true;
	return 0;
}

int sp_timeline_store(struct sp_timeline *timeline, struct sp_import *import, uint64_t frequency,
		      uint64_t start, struct op_error *err)
{
	const struct op_table empty = OP_MAP(struct entry, count);
	const struct thread overflow = { .name = SCHED_OVERFLOW, .process = SCHED_OVERFLOW };
	OP_AUTO(drop_replay)
	struct replay replay = {
		.host = import->host,
		.tables = import->sched_tables,
		.names = &timeline->names,
		.start = start,
		.living = empty,
		.processes = empty,
		.cpus = empty,
		.waits = empty,
		.delays = empty,
	};

	if (!timeline->moments.count)
		return 0;
	if (declare_tables(import, err) < 0)
		return op_failure(err->code);
	if (timeline->nr_refused)
		import->host->lose(import->host, SP_PAST_LIMIT, timeline->nr_refused);
	op_vec_sort(&timeline->moments, by_time);

	int rc = op_vec_push(&replay.threads, overflow);

	for (size_t i = 0; rc == 0 && i < timeline->moments.count; i++) {
		const struct sp_moment *moment = &timeline->moments.at[i];

		replay.now = sp_time(moment->ticks, frequency);
		if (moment->type > SP_LAST_REASON) {
			rc = take_name(&replay, moment);
		} else {
			replay.now = OP_MAX(replay.now, start);
			rc = take_swap(&replay, moment);
		}
	}
	replay.now = OP_MAX(replay.now, start);
	return rc < 0 || finish(&replay) < 0 ? op_nomem(err) : 0;
}
