/*
 * The kernel walks its lists to write these files, which on a large machine takes longer than the
 * sample buffers last. So a thread reads them, and the collector waits for it only so long.
 */
#include "poller.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>

#include "proc.h"
#include "tables.h"

/* Past this, the newest reading gives way to the next. */
#define MAX_WAITING 64
/* The thread rests this many times as long as it worked. */
#define REST_FACTOR 20
/* How long the collector waits for a fresh reading: at a tick, and for the first and the last. */
#define TICK_PATIENCE (10 * OP_MSEC)
#define EDGE_PATIENCE (250 * OP_MSEC)

struct readings {
	struct mem_reading at[MAX_WAITING];
	size_t count;
};

/* What the two threads share. The last to leave frees it, so that neither waits for the other. */
struct desk {
	uint64_t every;
	pthread_mutex_t lock;
	pthread_cond_t news;
	struct readings waiting;
	uint64_t wanted, newest; /* times: of a request for a reading, and of the last reading */
	uint64_t cost;		 /* its CPU time */
	bool is_busy, is_closed;
};

struct mem_poller {
	struct opd_host *host;
	struct mem_ledger *ledger;
	struct desk *desk;
	pthread_t thread;
	int errors[MEM_NR_PROC_POOLS]; /* as last told */
	bool has_told_of_lines;
	uint64_t cost, longest_hold;
};

/* ---- The desk ---- */

static struct desk *create_desk(uint64_t every)
{
	struct desk *desk = calloc(1, sizeof(*desk));

	if (desk) {
		desk->every = every;
		pthread_mutex_init(&desk->lock, NULL);
		pthread_cond_init(&desk->news, NULL);
	}
	return desk;
}

static void free_desk(struct desk *desk)
{
	for (size_t i = 0; i < desk->waiting.count; i++)
		mem_reading_free(&desk->waiting.at[i]);
	pthread_cond_destroy(&desk->news);
	pthread_mutex_destroy(&desk->lock);
	free(desk);
}

/* False once @deadline has passed. */
static bool await_news(struct desk *desk, uint64_t deadline)
{
	const struct timespec until = { (time_t)(deadline / OP_SEC), (long)(deadline % OP_SEC) };

	return pthread_cond_clockwait(&desk->news, &desk->lock, CLOCK_MONOTONIC, &until) == 0;
}

/* With the lock held, which it lets go meanwhile. */
static void read_once(struct desk *desk)
{
	const uint64_t spent = op_clock(CLOCK_THREAD_CPUTIME_ID);
	struct mem_reading reading;

	desk->is_busy = true;
	pthread_mutex_unlock(&desk->lock);
	mem_reading_take(&reading);
	pthread_mutex_lock(&desk->lock);
	desk->is_busy = false;
	if (desk->waiting.count == MAX_WAITING)
		mem_reading_free(&desk->waiting.at[--desk->waiting.count]);
	desk->waiting.at[desk->waiting.count++] = reading;
	desk->newest = reading.time;
	desk->cost = op_clock(CLOCK_THREAD_CPUTIME_ID) - spent;
	pthread_cond_broadcast(&desk->news);
}

static void *keep_reading(void *arg)
{
	struct desk *desk = arg;
	const uint64_t start = op_now();
	bool is_abandoned = false;

	pthread_mutex_lock(&desk->lock);
	while (!desk->is_closed) {
		read_once(desk);
		is_abandoned = desk->is_closed;

		const uint64_t gap = mem_snapshot_gap(desk->newest - start, desk->every);
		const uint64_t due = desk->newest + OP_MAX(gap, desk->cost * REST_FACTOR);

		while (!desk->is_closed && desk->wanted <= desk->newest && await_news(desk, due))
			;
	}
	pthread_mutex_unlock(&desk->lock);
	if (is_abandoned)
		free_desk(desk);
	return NULL;
}

/* ---- The collector's side ---- */

static const char *explain(int code)
{
	if (code == EACCES)
		return "it needs root";
	return code == ENODATA ? "no line of it gives figures" : strerror(code);
}

static void tell_of_trouble(struct mem_poller *poller, enum mem_proc_pool which,
			    const struct mem_pool_reading *pool)
{
	struct opd_host *host = poller->host;
	const char *path = mem_proc_names[which].path;
	const bool is_optional = which == MEM_ALLOCINFO;

	if (pool->nr_bad_lines && !poller->has_told_of_lines) {
		host->log(host, "%" PRIu64 " lines of %s are not understood, and are left out",
			  pool->nr_bad_lines, path);
		poller->has_told_of_lines = true;
	}
	if (pool->error && pool->error != poller->errors[which] &&
	    !(is_optional && (pool->error == ENOENT || pool->error == ENODATA)))
		host->log(host, "cannot read %s (%s)%s", path, explain(pool->error),
			  is_optional ? "" : ", so only the totals of /proc/meminfo are recorded");
	poller->errors[which] = pool->error;
}

static void book_pool(struct mem_ledger *ledger, const char *name,
		      const struct mem_pool_reading *read)
{
	const uint32_t pool = mem_ledger_pool(ledger, name, 0, MEM_POLLED);

	for (uint32_t i = 0; i < read->holdings.count; i++) {
		const uint32_t tag =
			mem_ledger_tag(ledger, pool, 0, op_pool_text(&read->tags, i + 1));

		mem_ledger_add_polled(ledger, tag, read->holdings.at[i].amount,
				      read->holdings.at[i].largest);
	}
	mem_ledger_end_poll(ledger, pool);
	mem_ledger_size_pool(ledger, pool, read->size, read->unused);
}

static void book(struct mem_poller *poller, const struct mem_reading *reading)
{
	for (enum mem_proc_pool which = 0; which < MEM_NR_PROC_POOLS; which++) {
		const struct mem_pool_reading *pool = &reading->pools[which];

		tell_of_trouble(poller, which, pool);
		if (pool->holdings.count)
			book_pool(poller->ledger, mem_proc_names[which].pool, pool);
	}
	mem_ledger_snapshot(poller->ledger, reading->time);
}

/* Books what has been read, with a reading of this moment if one can be had within @patience. */
static void collect(struct mem_poller *poller, uint64_t now, uint64_t patience)
{
	struct desk *desk = poller->desk;
	struct readings readings;

	pthread_mutex_lock(&desk->lock);
	if (desk->cost < patience) {
		desk->wanted = now;
		pthread_cond_broadcast(&desk->news);
		while (desk->newest < now && await_news(desk, now + patience))
			;
	}
	readings = desk->waiting;
	desk->waiting.count = 0;
	poller->cost = desk->cost;
	pthread_mutex_unlock(&desk->lock);

	for (size_t i = 0; i < readings.count; i++) {
		book(poller, &readings.at[i]);
		mem_reading_free(&readings.at[i]);
	}
	poller->longest_hold = OP_MAX(poller->longest_hold, op_now() - now);
}

static int start_thread(struct mem_poller *poller, uint64_t every, struct op_error *err)
{
	struct desk *desk = create_desk(every);
	sigset_t all, old;

	if (!desk)
		return op_nomem(err);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);

	const int code = pthread_create(&poller->thread, NULL, keep_reading, desk);

	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (code) {
		free_desk(desk);
		return op_fail(err, code, "cannot start a thread to read /proc: %s",
			       strerror(code));
	}
	poller->desk = desk;
	return 0;
}

int mem_poller_start(struct mem_poller **made, struct opd_host *host,
		     const struct mem_tables *tables, uint64_t every, struct op_error *err)
{
	struct mem_poller *poller = *made = calloc(1, sizeof(*poller));
	const uint64_t now = op_now();

	if (!poller)
		return op_nomem(err);
	poller->host = host;
	poller->ledger = mem_ledger_create(host, tables, every);
	if (!poller->ledger)
		return op_nomem(err);
	if (start_thread(poller, every, err) < 0)
		return op_failure(err->code);
	collect(poller, now, EDGE_PATIENCE);
	return 0;
}

void mem_poller_tick(struct mem_poller *poller)
{
	collect(poller, op_now(), TICK_PATIENCE);
}

void mem_poller_finish(struct mem_poller *poller)
{
	collect(poller, op_now(), EDGE_PATIENCE);
}

static void stop_thread(struct mem_poller *poller)
{
	struct desk *desk = poller->desk;

	pthread_mutex_lock(&desk->lock);

	const bool is_busy = desk->is_busy;

	desk->is_closed = true;
	pthread_cond_broadcast(&desk->news);
	pthread_mutex_unlock(&desk->lock);
	if (is_busy) {
		pthread_detach(poller->thread);
		return;
	}
	pthread_join(poller->thread, NULL);
	free_desk(desk);
}

void mem_poller_free(struct mem_poller *poller)
{
	if (!poller)
		return;
	if (poller->desk)
		stop_thread(poller);
	mem_ledger_free(poller->ledger);
	free(poller);
}

void mem_poller_print_stats(const struct mem_poller *poller, FILE *out)
{
	mem_ledger_print_stats(poller->ledger, "kernel", out);
	fprintf(out,
		"kernel: a reading takes %.1f ms of CPU; the collector paused %.1f ms at most\n",
		(double)poller->cost / OP_MSEC, (double)poller->longest_hold / OP_MSEC);
}
