#include "records.h"

#include <linux/perf_event.h>

/* Of common_flags: a hard or soft interrupt, or an NMI. */
#define IN_INTERRUPT 0x58
/* Of contention_begin's flags. */
#define LOCK_SPINS 1

struct local_id {
	uint32_t global;

	uint32_t local;
};

/* How PERF_RECORD_FORK and PERF_RECORD_EXIT begin. */
struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid;
};

void sched_reader_reset(struct sched_reader *reader)
{
	op_table_free(&reader->local_ids);
	reader->local_ids = OP_MAP(struct local_id, local);
	reader->is_in_namespace = false;
	sched_reader_tidy(reader);
}

void sched_reader_tidy(struct sched_reader *reader)
{
	memset(reader->outsiders, 0, sizeof(reader->outsiders));
	for (uint32_t i = reader->local_ids.count; i-- > 0;) {
		struct local_id *id = op_table_at(&reader->local_ids, i);

		if (!sched_find(reader->machine, id->local))
			op_table_remove(&reader->local_ids, id);
	}
}

bool sched_is_futex_wait(uint64_t op)
{
	enum {
		WAIT = 0,
		LOCK_PI = 6,
		WAIT_BITSET = 9,
		WAIT_REQUEUE_PI = 11,
		LOCK_PI2 = 13
	};
	const uint64_t command = op & 0x7f;

	return command == WAIT || command == LOCK_PI || command == WAIT_BITSET ||
	       command == WAIT_REQUEUE_PI || command == LOCK_PI2;
}

/* Idle threads and those of other namespaces have 0, and one that has been reaped has -1. */
static uint32_t valid_id(uint32_t id)
{
	return id == UINT32_MAX ? 0 : id;
}

static struct sched_switch switch_of(const struct transient *trans)
{
	return (struct sched_switch){ trans->time, valid_id(trans->pid), valid_id(trans->tid),
				      trans->cpu };
}

/* A tracepoint's sample names the current thread both ways. */
static void learn_ids(struct sched_reader *reader, const struct sched_source *source,
		      const struct transient *trans)
{
	const uint32_t global = (uint32_t)opd_raw_number(trans, source->current);

	if (!global || global == trans->tid || trans->tid == UINT32_MAX)
		return;
	reader->is_in_namespace = true;
	if (source->role != SCHED_SWITCH || !trans->tid ||
	    reader->local_ids.count >= 2 * reader->machine->max_threads)
		return;

	struct local_id *id = op_table_get(&reader->local_ids, &global);

	if (id)
		id->local = trans->tid;
}

/* The thread in a tracepoint's field, or 0. */
static uint32_t local_id(const struct sched_reader *reader, const struct transient *trans,
			 const struct opd_raw_field *field)
{
	const uint32_t global = (uint32_t)opd_raw_number(trans, field);

	if (!reader->is_in_namespace)
		return valid_id(global);

	const struct local_id *id = op_table_find(&reader->local_ids, &global);

	return id ? id->local : 0;
}

static void copy_name(char *name, const char *text, size_t size)
{
	size = strnlen(text, OP_MIN(size, SCHED_NAME_SIZE - 1));
	memset(name, 0, SCHED_NAME_SIZE);
	memcpy(name, text, size);
}

/* A recording may have no other word of a thread's name. */
static struct sched_thread *meet_named(struct sched_reader *reader, const struct sched_switch *at,
				       const struct transient *trans,
				       const struct opd_raw_field *field)
{
	struct sched_thread *thread =
		at->tid ? sched_meet(reader->machine, at->pid, at->tid, at->time) : NULL;
	const char *name = opd_raw_bytes(trans, field);

	if (thread && name && field->size == SCHED_NAME_SIZE)
		copy_name(thread->name, name, field->size);
	return thread;
}

static int issue_ticket(struct sched_reader *reader, struct sched_thread *thread,
			const struct transient *trans)
{
	struct sched_sample *sample = trans->ext;

	if (!thread || !(trans->attr->sample_type & PERF_SAMPLE_CALLCHAIN))
		return OPD_DROP;
	sample->ticket = ++reader->last_ticket;
	thread->leaving = (struct sched_place){ .ticket = sample->ticket };
	return OPD_KEEP;
}

/* The switch record follows, and makes the switch. */
static int read_leaving(struct sched_reader *reader, const struct sched_source *source,
			const struct transient *trans)
{
	struct sched_thread *thread = sched_find(reader->machine, trans->tid);

	if (thread && opd_raw_number(trans, source->detail) & reader->sources->states.stopped)
		thread->intent.suspends = true;
	return issue_ticket(reader, thread, trans);
}

static int read_switch(struct sched_reader *reader, const struct sched_source *source,
		       const struct transient *trans)
{
	const struct sched_state_bits *bits = &reader->sources->states;
	const uint64_t state = opd_raw_number(trans, source->detail);
	const enum sched_reason reason = state & bits->dead	 ? SCHED_EXITED
					 : state & bits->stopped ? SCHED_SUSPENDED
					 : state & bits->asleep	 ? SCHED_BLOCKED
								 : SCHED_PREEMPTED;
	const struct sched_switch out = { trans->time, valid_id(trans->pid),
					  local_id(reader, trans, source->subject), trans->cpu };
	const struct sched_switch in = { trans->time, 0, local_id(reader, trans, source->next),
					 trans->cpu };
	struct sched_thread *thread = meet_named(reader, &out, trans, source->name);
	const int verdict = issue_ticket(reader, reason == SCHED_EXITED ? NULL : thread, trans);

	if (out.tid)
		sched_switch_out(reader->machine, &out, reason);
	if (meet_named(reader, &in, trans, source->next_name))
		sched_switch_in(reader->machine, &in);
	return verdict;
}

static struct sched_waker find_waker(struct sched_reader *reader, const struct sched_source *source,
				     const struct transient *trans)
{
	const uint32_t current = (uint32_t)opd_raw_number(trans, source->current);
	const uint32_t tid = reader->is_in_namespace ? valid_id(trans->tid) : current;
	struct opd_host *host = reader->host;
	struct sched_waker waker = { 0 };

	if (!current || opd_raw_number(trans, source->context) & IN_INTERRUPT)
		return (struct sched_waker){ .name = SCHED_INTERRUPT };

	const struct sched_thread *thread = op_table_find(&reader->machine->threads, &tid);

	if (thread) {
		copy_name(waker.name,
			  *thread->name ? thread->name : host->thread_name(host, 0, tid),
			  SCHED_NAME_SIZE);
		waker.tid = tid;
		return waker;
	}

	struct sched_waker *known = &reader->outsiders[tid % OP_COUNT_OF(reader->outsiders)];

	if (known->tid != tid)
		copy_name(known->name, tid ? host->thread_name(host, 0, tid) : "", SCHED_NAME_SIZE);
	known->tid = tid;
	memcpy(waker.name, known->name, sizeof(waker.name));
	return waker;
}

static void read_wakeup(struct sched_reader *reader, const struct sched_source *source,
			const struct transient *trans)
{
	const struct sched_switch at = { .time = trans->time,
					 .tid = local_id(reader, trans, source->subject) };
	/* Beside switch records, wake-ups may be of threads that are not being profiled. */
	struct sched_thread *thread = reader->sources->has_records
					      ? sched_find(reader->machine, at.tid)
					      : meet_named(reader, &at, trans, source->name);

	if (!thread)
		return;

	const struct sched_waker waker = find_waker(reader, source, trans);

	sched_wake(reader->machine, thread, trans->time, &waker);
}

static void read_intent(struct sched_reader *reader, const struct sched_source *source,
			const struct transient *trans)
{
	struct sched_thread *thread = sched_find(reader->machine, trans->tid);
	const uint64_t address = opd_raw_number(trans, source->subject);
	const uint64_t detail = opd_raw_number(trans, source->detail);
	const bool *has = reader->sources->has;

	if (!thread)
		return;
	if (source->role == SCHED_FUTEX && has[SCHED_RETURN])
		thread->intent =
			(struct sched_intent){ .futex = sched_is_futex_wait(detail) ? address : 0 };
	else if (source->role == SCHED_LOCK && has[SCHED_LOCK_END] && !(detail & LOCK_SPINS))
		thread->intent.lock = address;
	else if (source->role == SCHED_LOCK_END && thread->intent.lock == address)
		thread->intent.lock = 0;
	else if (source->role == SCHED_YIELD && has[SCHED_RETURN])
		thread->intent = (struct sched_intent){ .yields = true };
	else if (source->role == SCHED_SUSPEND)
		thread->intent = (struct sched_intent){ .suspends = true };
	else if (source->role == SCHED_RETURN)
		thread->intent = (struct sched_intent){ 0 };
}

/* A sample stands for all the running since the last, unless some of that cannot be sampled. */
static int read_clock(struct sched_reader *reader, const struct transient *trans)
{
	const struct perf_event_attr *attr = trans->attr;
	const bool is_partial =
		attr->type == PERF_TYPE_SOFTWARE && (attr->exclude_kernel || attr->exclude_user);
	const struct sched_switch at = switch_of(trans);
	struct sched_sample *sample = trans->ext;

	sample->running =
		sched_sampled(reader->machine, &at, is_partial ? trans->period : UINT64_MAX);
	return sample->running ? OPD_KEEP : OPD_DROP;
}

static int read_sample(struct sched_reader *reader, const struct transient *trans)
{
	const struct sched_sources *sources = reader->sources;
	const struct sched_source *source = &sources->list.at[trans->source];

	if (source->current)
		learn_ids(reader, source, trans);
	switch (source->role) {
	case SCHED_CLOCK:
		return read_clock(reader, trans);
	case SCHED_SWITCH:
	case SCHED_LEAVING:
		if (sources->has_records)
			return read_leaving(reader, source, trans);
		return source->role == SCHED_SWITCH ? read_switch(reader, source, trans) : OPD_DROP;
	case SCHED_WAKING:
	case SCHED_WAKEUP:
	case SCHED_FIRST_WAKEUP:
		if (source->role != SCHED_WAKEUP || !sources->has[SCHED_WAKING])
			read_wakeup(reader, source, trans);
		return OPD_DROP;
	default:
		read_intent(reader, source, trans);
		return OPD_DROP;
	}
}

static void read_task(struct sched_reader *reader, struct sched_switch at,
		      const struct perf_event_header *header)
{
	struct task_record record;

	if (header->size < sizeof(record))
		return;
	memcpy(&record, header, sizeof(record));
	at.pid = valid_id(record.pid);
	at.tid = valid_id(record.tid);
	if (at.tid && header->type == PERF_RECORD_FORK)
		sched_born(reader->machine, at.pid, at.tid, at.time);
	else if (at.tid)
		sched_switch_out(reader->machine, &at, SCHED_EXITED);
}

int sched_read_record(struct sched_reader *reader, const struct transient *trans,
		      const struct perf_event_header *record)
{
	if (record->type == PERF_RECORD_SAMPLE)
		return read_sample(reader, trans);

	const struct sched_switch at = switch_of(trans);
	const bool is_switch =
		record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
	const bool is_task = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT;

	if (is_task && reader->host->is_live(reader->host))
		read_task(reader, at, record);
	else if (!at.tid || !at.time || !reader->sources->has_records)
		return OPD_DROP;
	else if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
		sched_exec(reader->machine, &at);
	else if (is_switch && !(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
		sched_switch_in(reader->machine, &at);
	else if (is_switch)
		sched_switch_out(reader->machine, &at,
				 record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
					 ? SCHED_PREEMPTED
					 : SCHED_BLOCKED);
	return OPD_DROP;
}

static uint32_t hold(struct sched_reader *reader, const struct transient *trans, unsigned int flags)
{
	return sched_ledger_keep(reader->ledger,
				 reader->host->hold_site(reader->host, trans, flags));
}

void sched_read_stack(struct sched_reader *reader, const struct transient *trans)
{
	const struct sched_sample *sample = trans->ext;

	if (!sample->ticket) {
		reader->host->count(reader->host, trans, SCHED_WALL_TIME, sample->running);
		return;
	}

	struct sched_place place = {
		.ticket = sample->ticket,
		.function = hold(reader, trans, OPD_SITE_PAST_SCHEDULER | OPD_SITE_NO_CALLERS),
	};

	/* Without --callgraph we have a few of the kernel's frames, only to find that function. */
	place.site = trans->attr->exclude_callchain_user
			     ? place.function
			     : hold(reader, trans, OPD_SITE_PAST_SCHEDULER);
	sched_ledger_place(reader->ledger, &place);
	sched_place(reader->machine, trans->tid, &place);
}

static unsigned int what_is_lost(enum sched_role role)
{
	switch (role) {
	case SCHED_RECORDS:
		return SCHED_LOST_SWITCHES;
	case SCHED_WAKING:
		return SCHED_LOST_WAKEUPS;
	case SCHED_CLOCK:
	case SCHED_LEAVING:
	case SCHED_SWITCH:
		return 0; /* the time is still known, and goes to the program */
	default:
		return SCHED_LOST_INTENTS;
	}
}

void sched_read_gap(struct sched_reader *reader, int source, uint32_t cpu, uint64_t start,
		    uint64_t end)
{
	const unsigned int lost = source < 0 ? SCHED_LOST_SWITCHES | SCHED_LOST_WAKEUPS
					     : what_is_lost(reader->sources->list.at[source].role);

	if (lost)
		sched_lose(reader->machine, lost, cpu, start, end);
}
