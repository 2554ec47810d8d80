#include "ledger.h"

struct wait_key {
	struct sched_queue queue;
	uint32_t pid, tid, site;
	struct sched_waker waker; /* zeroed in the table of waits */
};

struct wait_row {
	struct wait_key key;

	uint64_t count, blocked, open;
};

struct delay_row {
	uint32_t pid, tid;
	uint64_t bucket;

	uint64_t count, total;
};

struct parked {
	uint64_t ticket;

	uint32_t pid, tid;
	uint32_t program; /* the site to use if the stack never comes */
	bool has_swap, has_wait;
	struct sched_swap swap;
	struct sched_wait wait;
};

_Static_assert(sizeof(struct wait_key) == 48, "a key has no padding");

static struct sched_ledger *ledger_of(struct sched_output *output)
{
	return op_container_of(output, struct sched_ledger, output);
}

uint32_t sched_ledger_keep(struct sched_ledger *ledger, uint32_t site)
{
	while (ledger->sites.count <= site)
		if (op_vec_push(&ledger->sites, (struct sched_site){ 0 }) < 0) {
			ledger->host->release_site(ledger->host, site);
			return 0;
		}
	if (ledger->sites.at[site].is_held)
		ledger->host->release_site(ledger->host, site);
	ledger->sites.at[site].is_held = site != 0;
	return site;
}

/* A thread that a recording shows only as the target of others is taken to be a process. */
static uint32_t pid_of(const struct sched_thread *thread)
{
	return thread->pid ?: thread->tid;
}

static uint32_t hold_program(struct sched_ledger *ledger, uint32_t pid, uint32_t tid, uint32_t cpu)
{
	const struct opd_stack stack = {
		.size = sizeof(stack), .pid = pid, .tid = tid, .cpu = cpu == SCHED_ANY_CPU ? 0 : cpu
	};

	return sched_ledger_keep(ledger, ledger->host->hold_stack(ledger->host, &stack));
}

static uint32_t find_program(struct sched_output *output, const struct sched_thread *thread)
{
	return hold_program(ledger_of(output), pid_of(thread), thread->tid, thread->cpu);
}

static uint32_t find_variable(struct sched_output *output, uint32_t pid, uint64_t address)
{
	struct sched_ledger *ledger = ledger_of(output);

	return sched_ledger_keep(ledger, ledger->host->hold_data_site(ledger->host, pid, address));
}

/* Where no object is known, the function that waits stands for the queue. */
static struct sched_queue queue_at(struct sched_queue queue, const struct sched_place *place)
{
	if (queue.kind != SCHED_QUEUE_UNKNOWN || !place->function)
		return queue;
	return (struct sched_queue){ .kind = SCHED_QUEUE_KERNEL, .site = place->function };
}

static void store_swap(struct sched_ledger *ledger, const struct sched_swap *swap)
{
	const struct sched_queue queue =
		swap->reason == SCHED_BLOCKED ? queue_at(swap->queue, &swap->place) : swap->queue;
	const struct opd_span span = {
		sizeof(span), swap->start, swap->end, swap->pid, swap->tid, 0
	};
	const union opd_value fields[SCHED_NR_SWAP_FIELDS] = {
		[SCHED_SWAP_CPU].u = swap->cpu == SCHED_ANY_CPU ? OPD_NO_VALUE.u : swap->cpu,
		[SCHED_SWAP_REASON].text = sched_reason_names[swap->reason],
		[SCHED_SWAP_KIND].text = sched_queue_names[queue.kind],
		[SCHED_SWAP_ADDRESS].u = queue.address,
		[SCHED_SWAP_QUEUE].u = queue.site,
		[SCHED_SWAP_SLEPT].u = swap->slept,
		[SCHED_SWAP_DELAY].u = swap->delay,
		[SCHED_SWAP_WAKER].text = swap->waker.name,
		[SCHED_SWAP_WAKER_TID].u = swap->waker.tid,
	};

	ledger->host->emit_span(ledger->host, ledger->tables[SCHED_SWAPS], &span, fields);
}

/* The row for @key, or past the ceiling for @overflow. NULL for want of memory. */
static void *row_for(struct sched_ledger *ledger, struct op_table *table, const void *key,
		     const void *overflow)
{
	void *row = table->count < ledger->max_rows ? op_table_get(table, key)
						    : op_table_find(table, key);

	if (!row && !(row = op_table_get(table, overflow)))
		ledger->host->lose(ledger->host, "no memory for scheduling data", 1);
	return row;
}

static void add_to(struct sched_ledger *ledger, struct op_table *table, const struct wait_key *key,
		   uint64_t count, uint64_t blocked, bool is_open)
{
	static const struct wait_key overflow = { .queue.kind = SCHED_QUEUE_OVERFLOW };
	struct wait_row *row = row_for(ledger, table, key, &overflow);

	if (!row)
		return;
	row->count += count;
	row->blocked += blocked;
	row->open += is_open;
}

static void add_delay(struct sched_ledger *ledger, uint32_t pid, uint32_t tid, uint64_t delay)
{
	const struct delay_row key = { .pid = pid, .tid = tid, .bucket = sched_bucket(delay) };
	const struct delay_row overflow = { .bucket = key.bucket };
	struct delay_row *row = row_for(ledger, &ledger->delays, &key, &overflow);

	if (!row)
		return;
	row->count++;
	row->total += delay;
}

static void add_wait(struct sched_ledger *ledger, uint32_t pid, uint32_t tid,
		     const struct sched_wait *wait)
{
	struct wait_key key = { .queue = queue_at(wait->queue, &wait->place),
				.pid = pid,
				.tid = tid,
				.site = wait->place.site };

	if (key.site < ledger->sites.count) {
		struct sched_site *site = &ledger->sites.at[key.site];

		site->waits += wait->is_new;
		site->blocked += wait->blocked;
		site->delays += wait->ends_delay;
		site->runnable += wait->runnable;
	}
	if (wait->is_new || wait->blocked || wait->was_open)
		add_to(ledger, &ledger->waits, &key, wait->is_new, wait->blocked, wait->is_open);
	key.waker = wait->waker;
	if (wait->ends_sleep)
		add_to(ledger, &ledger->wakers, &key, 1, wait->slept, false);
	if (wait->ends_delay)
		add_delay(ledger, pid, tid, wait->delay);
}

static struct parked *park(struct sched_ledger *ledger, uint64_t ticket, uint32_t pid, uint32_t tid)
{
	struct parked *parked = ledger->parked.count < ledger->max_rows
					? op_table_get(&ledger->parked, &ticket)
					: op_table_find(&ledger->parked, &ticket);

	if (parked) {
		parked->pid = pid;
		parked->tid = tid;
	}
	return parked;
}

static void on_swap(struct sched_output *output, const struct sched_swap *swap)
{
	struct sched_ledger *ledger = ledger_of(output);
	struct parked *parked = NULL;

	ledger->nr_swaps++;
	if (!ledger->keeps_swaps)
		return;
	if (swap->place.ticket && swap->reason == SCHED_BLOCKED && !swap->queue.kind)
		parked = park(ledger, swap->place.ticket, swap->pid, swap->tid);
	if (parked) {
		parked->swap = *swap;
		parked->has_swap = true;
	} else {
		store_swap(ledger, swap);
	}
}

static void on_wait(struct sched_output *output, const struct sched_thread *thread,
		    const struct sched_wait *part)
{
	struct sched_ledger *ledger = ledger_of(output);
	struct parked *parked =
		part->place.ticket ? park(ledger, part->place.ticket, pid_of(thread), thread->tid)
				   : NULL;

	if (!parked) {
		add_wait(ledger, pid_of(thread), thread->tid, part);
		return;
	}

	const struct sched_wait before = parked->wait;

	parked->wait = *part;
	parked->wait.blocked += before.blocked;
	parked->wait.runnable += before.runnable;
	parked->wait.is_new |= before.is_new;
	parked->wait.ends_sleep |= before.ends_sleep;
	parked->wait.ends_delay |= before.ends_delay;
	parked->has_wait = true;
	parked->program = parked->program ?: find_program(output, thread);
}

static void unpark(struct sched_ledger *ledger, struct parked *parked,
		   const struct sched_place *place)
{
	parked->swap.place = parked->wait.place = *place;
	parked->wait.place.site = place->site ?: parked->program;
	parked->wait.is_open = false; /* if it is, the next sync will say so */
	if (parked->has_swap)
		store_swap(ledger, &parked->swap);
	if (parked->has_wait)
		add_wait(ledger, parked->pid, parked->tid, &parked->wait);
	op_table_remove(&ledger->parked, parked);
}

void sched_ledger_place(struct sched_ledger *ledger, const struct sched_place *place)
{
	struct parked *parked =
		ledger->parked.count ? op_table_find(&ledger->parked, &place->ticket) : NULL;

	if (parked)
		unpark(ledger, parked, place);
}

static void store_counts(struct sched_ledger *ledger, union opd_value *fields,
			 const struct sched_counts *counts, uint64_t now)
{
	for (size_t state = 0; state < OP_COUNT_OF(counts->times); state++)
		fields[SCHED_THREAD_RUNNING + state].u = counts->times[state];
	for (size_t reason = 0; reason < SCHED_NR_REASONS; reason++)
		fields[SCHED_THREAD_SWAPS + reason].u = counts->swaps[reason];
	fields[SCHED_THREAD_WAKEUPS].u = counts->wakeups;
	fields[SCHED_THREAD_MIGRATIONS].u = counts->migrations;
	ledger->host->emit_gauge(ledger->host, ledger->tables[SCHED_THREADS], now, fields);
}

static void on_thread(struct sched_output *output, const struct sched_thread *thread, uint64_t now)
{
	struct sched_ledger *ledger = ledger_of(output);
	struct opd_host *host = ledger->host;
	const uint32_t pid = pid_of(thread);
	char name[SCHED_NAME_SIZE];

	snprintf(name, sizeof(name), "%s",
		 *thread->name ? thread->name : host->thread_name(host, 0, thread->tid));
	if (thread->unplaced)
		host->count_site(host, find_program(output, thread), SCHED_WALL_TIME, 1,
				 thread->unplaced);

	union opd_value fields[SCHED_NR_THREAD_FIELDS] = {
		[SCHED_THREAD_PID].u = pid,
		[SCHED_THREAD_TID].u = thread->tid,
		[SCHED_THREAD_BORN].u = thread->born,
		[SCHED_THREAD_NAME].text = name,
		[SCHED_THREAD_PROCESS].text =
			pid == thread->tid ? name : host->thread_name(host, pid, pid),
		[SCHED_THREAD_ENDED].u = thread->ended,
	};

	store_counts(ledger, fields, &thread->counts, now);
}

static void store_overflow(struct sched_ledger *ledger, struct sched_counts *counts, uint64_t now)
{
	static const struct sched_counts nothing;
	union opd_value fields[SCHED_NR_THREAD_FIELDS] = {
		[SCHED_THREAD_NAME].text = SCHED_OVERFLOW,
		[SCHED_THREAD_PROCESS].text = SCHED_OVERFLOW,
	};

	if (memcmp(counts, &nothing, sizeof(nothing)) != 0)
		store_counts(ledger, fields, counts, now);
	*counts = nothing;
}

static void store_waits(struct sched_ledger *ledger, enum sched_table which, uint64_t now)
{
	struct op_table *table = which == SCHED_WAITS ? &ledger->waits : &ledger->wakers;

	op_table_each(struct wait_row, row, table) {
		const struct wait_key *key = &row->key;
		union opd_value fields[SCHED_NR_WAKER_FIELDS] = {
			[SCHED_WAIT_PID].u = key->pid,
			[SCHED_WAIT_TID].u = key->tid,
			[SCHED_WAIT_KIND].text = sched_queue_names[key->queue.kind],
			[SCHED_WAIT_ADDRESS].u = key->queue.address,
			[SCHED_WAIT_QUEUE].u = key->queue.site,
			[SCHED_WAIT_SITE].u = key->site,
		};

		if (which == SCHED_WAITS) {
			fields[SCHED_WAIT_WAITS].u = row->count;
			fields[SCHED_WAIT_BLOCKED].u = row->blocked;
			fields[SCHED_WAIT_OPEN].u = row->open;
		} else {
			fields[SCHED_WAKER_NAME].text = key->waker.name;
			fields[SCHED_WAKER_TID].u = key->waker.tid;
			fields[SCHED_WAKER_WAKEUPS].u = row->count;
			fields[SCHED_WAKER_BLOCKED].u = row->blocked;
		}
		ledger->host->emit_gauge(ledger->host, ledger->tables[which], now, fields);
	}
	op_table_clear(table);
}

static void store_delays(struct sched_ledger *ledger, uint64_t now)
{
	op_table_each(struct delay_row, row, &ledger->delays) {
		const union opd_value fields[SCHED_NR_DELAY_FIELDS] = {
			[SCHED_DELAY_PID].u = row->pid,	      [SCHED_DELAY_TID].u = row->tid,
			[SCHED_DELAY_BUCKET].u = row->bucket, [SCHED_DELAY_DELAYS].u = row->count,
			[SCHED_DELAY_TOTAL].u = row->total,
		};

		ledger->host->emit_gauge(ledger->host, ledger->tables[SCHED_DELAYS], now, fields);
	}
	op_table_clear(&ledger->delays);
}

static void want(struct sched_ledger *ledger, uint32_t site)
{
	if (site < ledger->sites.count)
		ledger->sites.at[site].is_wanted = true;
}

static void want_place(struct sched_ledger *ledger, const struct sched_place *place)
{
	want(ledger, place->site);
	want(ledger, place->function);
}

static void store_sites(struct sched_ledger *ledger, const struct sched_machine *machine)
{
	struct opd_host *host = ledger->host;

	op_table_each(struct sched_thread, thread, &machine->threads) {
		want(ledger, thread->wait.queue.site);
		want_place(ledger, &thread->wait.place);
		want_place(ledger, &thread->leaving);
	}
	op_table_each(struct parked, parked, &ledger->parked) {
		want(ledger, parked->wait.queue.site);
		want(ledger, parked->program);
	}
	for (uint32_t number = 0; number < ledger->sites.count; number++) {
		struct sched_site *site = &ledger->sites.at[number];

		if (site->waits || site->blocked)
			host->count_site(host, number, SCHED_BLOCKED_TIME, site->waits,
					 site->blocked);
		if (site->delays || site->runnable)
			host->count_site(host, number, SCHED_RUNNABLE_TIME, site->delays,
					 site->runnable);
		if (site->blocked || site->runnable)
			host->count_site(host, number, SCHED_WALL_TIME,
					 OP_MAX(site->waits, site->delays),
					 site->blocked + site->runnable);
		if (site->is_held && !site->is_wanted)
			host->release_site(host, number);
		*site = (struct sched_site){ .is_held = site->is_held && site->is_wanted };
	}
}

static void give_up_tickets(struct sched_ledger *ledger, struct sched_machine *machine,
			    uint64_t overdue)
{
	static const struct sched_place nowhere;

	for (uint32_t id = ledger->parked.count; id-- > 0;) {
		struct parked *parked = op_table_at(&ledger->parked, id);

		if (parked->ticket < overdue)
			unpark(ledger, parked, &nowhere);
	}
	op_table_each(struct sched_thread, thread, &machine->threads)
		if (thread->wait.place.ticket < overdue)
			thread->wait.place.ticket = 0;
}

void sched_ledger_sync(struct sched_ledger *ledger, struct sched_machine *machine, uint64_t now,
		       uint64_t overdue, const char *level)
{
	const union opd_value status[SCHED_NR_STATUS_FIELDS] = {
		[SCHED_STATUS_LEVEL].text = level,
		[SCHED_STATUS_DROPPED].u = machine->dropped,
	};

	ledger->host->emit_gauge(ledger->host, ledger->tables[SCHED_STATUS], now, status);
	ledger->nr_dropped += machine->dropped;
	machine->dropped = 0;

	give_up_tickets(ledger, machine, overdue);
	sched_sync(machine, now);
	store_overflow(ledger, &machine->overflow, now);
	store_waits(ledger, SCHED_WAITS, now);
	store_waits(ledger, SCHED_WAKERS, now);
	store_delays(ledger, now);
	store_sites(ledger, machine);
}

void sched_ledger_init(struct sched_ledger *ledger, struct opd_host *host, bool keeps_swaps)
{
	*ledger = (struct sched_ledger){
		.output = { on_swap, on_wait, on_thread, find_program, find_variable },
		.host = host,
		.keeps_swaps = keeps_swaps,
		.max_rows = SCHED_MAX_ROWS,
		.waits = OP_MAP(struct wait_row, count),
		.wakers = OP_MAP(struct wait_row, count),
		.delays = OP_MAP(struct delay_row, count),
		.parked = OP_MAP(struct parked, pid),
	};
}

int sched_ledger_declare(struct sched_ledger *ledger, struct op_error *err)
{
	if (op_vec_push(&ledger->sites, (struct sched_site){ 0 }) < 0)
		return op_nomem(err);
	for (size_t i = 0; i < SCHED_NR_TABLES; i++) {
		ledger->tables[i] =
			ledger->host->declare_table(ledger->host, &sched_tables[i], err);
		if (ledger->tables[i] < 0)
			return ledger->tables[i];
	}
	return 0;
}

void sched_ledger_free(struct sched_ledger *ledger)
{
	op_vec_free(&ledger->sites);
	op_table_free(&ledger->waits);
	op_table_free(&ledger->wakers);
	op_table_free(&ledger->delays);
	op_table_free(&ledger->parked);
}
