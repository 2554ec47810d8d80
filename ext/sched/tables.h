/*
 * What the feature stores. Other producers of scheduling data fill the same tables.
 *
 * A thread is always running, runnable or blocked. Where wake-ups are not seen, a wait lasts until
 * the thread runs again, and only preempted threads are runnable. Time that lost records leave in
 * doubt is unknown. The four add up to the part of the thread's life that was watched.
 *
 * Summaries come from the gauges. A row is written in each sync in which it changed, and holds what
 * happened in that sync: a state that still lasts is booked up to the row's time.
 *
 *	sched-threads  a thread's times, and its swaps by reason
 *	sched-waits    blocked time by thread, queue and stack
 *	sched-wakers   the same waits, once they are over, by who ended them
 *	sched-delays   a histogram of the times from becoming runnable to running
 *	sched-status   where the data came from, and what was dropped
 *
 * Each gauge has a ceiling. What is past it goes to a row whose pid and tid are 0, and whose name,
 * or kind of queue, is SCHED_OVERFLOW. The idle threads are in no table.
 *
 * The span sched-swaps has a row for each time that a thread left a CPU. Rows are in no order.
 *
 *	         slept           delay
 *	... |-- blocked --|-- runnable --|-- running --| reason, queue
 *	                waker          start          end
 *
 * Texts are "" and sites are 0 where unknown.
 */
#ifndef EXT_SCHED_TABLES_H
#define EXT_SCHED_TABLES_H

#include <opscope/ext.h>

#define SCHED_THREAD_TABLE "sched-threads"
#define SCHED_WAIT_TABLE "sched-waits"
#define SCHED_WAKER_TABLE "sched-wakers"
#define SCHED_DELAY_TABLE "sched-delays"
#define SCHED_STATUS_TABLE "sched-status"
#define SCHED_SWAP_TABLE "sched-swaps"

#define SCHED_OVERFLOW "[overflow]"

#define SCHED_BIT(field) (UINT64_C(1) << (field))
#define SCHED_BITS(first, last) (SCHED_BIT((last) + 1) - SCHED_BIT(first))

/* ---- Words that the tables use ---- */

enum sched_reason {
	SCHED_PREEMPTED,
	SCHED_BLOCKED,
	SCHED_YIELDED,
	SCHED_SUSPENDED, /* stopped, or waiting for a signal; its time counts as blocked */
	SCHED_EXITED,
	SCHED_NR_REASONS
};

static const char *const sched_reason_names[SCHED_NR_REASONS] = {
	"preempted", "blocked", "yielded", "suspended", "exited",
};

/* A queue is told by its kind, address and site together, and a futex also by its pid. */
enum sched_queue_kind {
	SCHED_QUEUE_UNKNOWN,
	SCHED_QUEUE_FUTEX,  /* an address in the process; the site is its variable, if any */
	SCHED_QUEUE_LOCK,   /* an address in the kernel; likewise */
	SCHED_QUEUE_KERNEL, /* no address; the site is the kernel function that waits */
	SCHED_QUEUE_OBJECT, /* an address, of which no more is known */
	SCHED_QUEUE_OVERFLOW,
	SCHED_NR_QUEUE_KINDS
};

static const char *const sched_queue_names[SCHED_NR_QUEUE_KINDS] = {
	"", "futex", "lock", "kernel", "object", SCHED_OVERFLOW,
};

/* The waker of a thread that an interrupt woke, as a timer or a device does. */
#define SCHED_INTERRUPT "[interrupt]"

/* Values of sched-status's level. Other producers give their own name. */
#define SCHED_LEVEL_SWITCHES "switches" /* no wake-ups, queues, yields or suspensions */
#define SCHED_LEVEL_TRACEPOINTS "tracepoints"

/* ---- The histogram: eight buckets for each power of two ---- */

static inline uint64_t sched_bucket_width(uint64_t ns)
{
	return ns < 16 ? 1 : UINT64_C(1) << (60 - __builtin_clzll(ns));
}

/* The least delay that shares a bucket with @ns. */
static inline uint64_t sched_bucket(uint64_t ns)
{
	return ns & ~(sched_bucket_width(ns) - 1);
}

/* ---- Fields ---- */

enum {
	SCHED_THREAD_PID,
	SCHED_THREAD_TID,
	SCHED_THREAD_BORN, /* 0 if it is older than the recording */
	SCHED_THREAD_NAME,
	SCHED_THREAD_PROCESS, /* the name of its process */
	SCHED_THREAD_ENDED,   /* 0 while it lives */
	SCHED_THREAD_RUNNING,
	SCHED_THREAD_RUNNABLE,
	SCHED_THREAD_BLOCKED,
	SCHED_THREAD_UNKNOWN,
	SCHED_THREAD_SWAPS, /* one for each enum sched_reason */
	SCHED_THREAD_WAKEUPS = SCHED_THREAD_SWAPS + SCHED_NR_REASONS,
	SCHED_THREAD_MIGRATIONS,
	SCHED_NR_THREAD_FIELDS
};

static const struct opd_field sched_thread_fields[SCHED_NR_THREAD_FIELDS] = {
	{ "pid", OPD_UINT, NULL },	   { "tid", OPD_UINT, NULL },
	{ "born", OPD_UINT, "timestamp" }, { "name", OPD_TEXT, NULL },
	{ "process", OPD_TEXT, NULL },	   { "ended", OPD_UINT, "timestamp" },
	{ "running", OPD_UINT, "ns" },	   { "runnable", OPD_UINT, "ns" },
	{ "blocked", OPD_UINT, "ns" },	   { "unknown", OPD_UINT, "ns" },
	{ "preemptions", OPD_UINT, NULL }, { "blocks", OPD_UINT, NULL },
	{ "yields", OPD_UINT, NULL },	   { "suspensions", OPD_UINT, NULL },
	{ "exits", OPD_UINT, NULL },	   { "wakeups", OPD_UINT, NULL },
	{ "migrations", OPD_UINT, NULL },
};

/* sched-waits and sched-wakers begin alike. */
enum {
	SCHED_WAIT_PID,
	SCHED_WAIT_TID,
	SCHED_WAIT_KIND, /* one of sched_queue_names */
	SCHED_WAIT_ADDRESS,
	SCHED_WAIT_QUEUE,
	SCHED_WAIT_SITE,  /* the waiting stack, or the program alone */
	SCHED_WAIT_WAITS, /* each counts once, in the first sync that has any of its time */
	SCHED_WAIT_BLOCKED,
	SCHED_WAIT_OPEN, /* a level: how many still last at the row's time */
	SCHED_NR_WAIT_FIELDS
};

static const struct opd_field sched_wait_fields[SCHED_NR_WAIT_FIELDS] = {
	{ "pid", OPD_UINT, NULL },   { "tid", OPD_UINT, NULL },
	{ "kind", OPD_TEXT, NULL },  { "address", OPD_UINT, "address" },
	{ "queue", OPD_SITE, NULL }, { "site", OPD_SITE, NULL },
	{ "waits", OPD_UINT, NULL }, { "blocked", OPD_UINT, "ns" },
	{ "open", OPD_UINT, NULL },
};

enum {
	SCHED_WAKER_NAME = SCHED_WAIT_SITE + 1,
	SCHED_WAKER_TID, /* 0 for an interrupt, or a thread that is not being profiled */
	SCHED_WAKER_WAKEUPS,
	SCHED_WAKER_BLOCKED, /* the whole length of those waits */
	SCHED_NR_WAKER_FIELDS
};

static const struct opd_field sched_waker_fields[SCHED_NR_WAKER_FIELDS] = {
	{ "pid", OPD_UINT, NULL },     { "tid", OPD_UINT, NULL },
	{ "kind", OPD_TEXT, NULL },    { "address", OPD_UINT, "address" },
	{ "queue", OPD_SITE, NULL },   { "site", OPD_SITE, NULL },
	{ "waker", OPD_TEXT, NULL },   { "waker_tid", OPD_UINT, NULL },
	{ "wakeups", OPD_UINT, NULL }, { "blocked", OPD_UINT, "ns" },
};

enum {
	SCHED_DELAY_PID,
	SCHED_DELAY_TID,
	SCHED_DELAY_BUCKET, /* from sched_bucket() */
	SCHED_DELAY_DELAYS,
	SCHED_DELAY_TOTAL,
	SCHED_NR_DELAY_FIELDS
};

static const struct opd_field sched_delay_fields[SCHED_NR_DELAY_FIELDS] = {
	{ "pid", OPD_UINT, NULL },    { "tid", OPD_UINT, NULL },   { "bucket", OPD_UINT, "ns" },
	{ "delays", OPD_UINT, NULL }, { "total", OPD_UINT, "ns" },
};

enum {
	SCHED_STATUS_LEVEL,
	SCHED_STATUS_DROPPED, /* waits and runs whose end was among lost records */
	SCHED_NR_STATUS_FIELDS
};

static const struct opd_field sched_status_fields[SCHED_NR_STATUS_FIELDS] = {
	{ "level", OPD_TEXT, NULL },
	{ "dropped", OPD_UINT, NULL },
};

/* After start, end, pid, tid and correlation, which is 0. An unknown start equals the end. */
enum {
	SCHED_SWAP_CPU,
	SCHED_SWAP_REASON, /* one of sched_reason_names */
	SCHED_SWAP_KIND,
	SCHED_SWAP_ADDRESS,
	SCHED_SWAP_QUEUE,
	SCHED_SWAP_SLEPT, /* this and the next are 0 if there was none, or it is not known */
	SCHED_SWAP_DELAY,
	SCHED_SWAP_WAKER,
	SCHED_SWAP_WAKER_TID,
	SCHED_NR_SWAP_FIELDS
};

static const struct opd_field sched_swap_fields[SCHED_NR_SWAP_FIELDS] = {
	{ "cpu", OPD_UINT, NULL },	 { "reason", OPD_TEXT, NULL },
	{ "kind", OPD_TEXT, NULL },	 { "address", OPD_UINT, "address" },
	{ "queue", OPD_SITE, NULL },	 { "slept", OPD_UINT, "ns" },
	{ "delay", OPD_UINT, "ns" },	 { "waker", OPD_TEXT, NULL },
	{ "waker_tid", OPD_UINT, NULL },
};

/* ---- Tables ---- */

static const struct opd_role sched_thread_roles[] = {
	{ OPD_ROLE_THREAD_NAME, "{name}" },
	{ OPD_ROLE_PROCESS_NAME, "{process}" },
	{ 0 },
};

static const struct opd_role sched_wait_roles[] = { { OPD_ROLE_IS_WAITING, "open" }, { 0 } };

static const struct opd_role sched_swap_roles[] = {
	{ OPD_ROLE_READY, "delay" },
	{ OPD_ROLE_SLEPT, "slept" },
	{ OPD_ROLE_WAKER, "waker_tid" },
	{ OPD_ROLE_WAITS_FOR, "{queue}|{kind} {address}|{kind}" },
	{ 0 },
};

enum sched_table {
	SCHED_THREADS,
	SCHED_WAITS,
	SCHED_WAKERS,
	SCHED_DELAYS,
	SCHED_STATUS,
	SCHED_SWAPS,
	SCHED_NR_TABLES
};

static const struct opd_table sched_tables[SCHED_NR_TABLES] = {
	[SCHED_THREADS] = {
		.size = sizeof(struct opd_table),
		.kind = OPD_GAUGES,
		.name = SCHED_THREAD_TABLE,
		.description = "Each thread's times and swaps, sync by sync",
		.fields = sched_thread_fields,
		.nr_fields = SCHED_NR_THREAD_FIELDS,
		.keys = SCHED_BITS(SCHED_THREAD_PID, SCHED_THREAD_BORN),
		.deltas = SCHED_BITS(SCHED_THREAD_RUNNING, SCHED_THREAD_MIGRATIONS),
		.roles = sched_thread_roles,
	},
	[SCHED_WAITS] = {
		.size = sizeof(struct opd_table),
		.kind = OPD_GAUGES,
		.name = SCHED_WAIT_TABLE,
		.description = "Blocked time by thread, queue and stack, sync by sync",
		.fields = sched_wait_fields,
		.nr_fields = SCHED_NR_WAIT_FIELDS,
		.keys = SCHED_BITS(SCHED_WAIT_PID, SCHED_WAIT_SITE),
		.deltas = SCHED_BITS(SCHED_WAIT_WAITS, SCHED_WAIT_BLOCKED),
		.roles = sched_wait_roles,
	},
	[SCHED_WAKERS] = {
		.size = sizeof(struct opd_table),
		.kind = OPD_GAUGES,
		.name = SCHED_WAKER_TABLE,
		.description = "Who ended the waits, sync by sync",
		.fields = sched_waker_fields,
		.nr_fields = SCHED_NR_WAKER_FIELDS,
		.keys = SCHED_BITS(SCHED_WAIT_PID, SCHED_WAKER_TID),
		.deltas = SCHED_BITS(SCHED_WAKER_WAKEUPS, SCHED_WAKER_BLOCKED),
	},
	[SCHED_DELAYS] = {
		.size = sizeof(struct opd_table),
		.kind = OPD_GAUGES,
		.name = SCHED_DELAY_TABLE,
		.description = "Each thread's histogram of run-queue delays, sync by sync",
		.fields = sched_delay_fields,
		.nr_fields = SCHED_NR_DELAY_FIELDS,
		.keys = SCHED_BITS(SCHED_DELAY_PID, SCHED_DELAY_BUCKET),
		.deltas = SCHED_BITS(SCHED_DELAY_DELAYS, SCHED_DELAY_TOTAL),
	},
	[SCHED_STATUS] = {
		.size = sizeof(struct opd_table),
		.kind = OPD_GAUGES,
		.name = SCHED_STATUS_TABLE,
		.description = "Where the scheduling data came from, and what was dropped",
		.fields = sched_status_fields,
		.nr_fields = SCHED_NR_STATUS_FIELDS,
		.keys = SCHED_BIT(SCHED_STATUS_LEVEL),
		.deltas = SCHED_BIT(SCHED_STATUS_DROPPED),
	},
	[SCHED_SWAPS] = {
		.size = sizeof(struct opd_table),
		.kind = OPD_SPANS,
		.name = SCHED_SWAP_TABLE,
		.description = "Each run of a thread on a CPU, and why it ended",
		.fields = sched_swap_fields,
		.nr_fields = SCHED_NR_SWAP_FIELDS,
		.roles = sched_swap_roles,
	},
};

/* ---- Events ---- */

#define SCHED_BLOCKED_EVENT "blocked-time"
#define SCHED_RUNNABLE_EVENT "runnable-time"
#define SCHED_WALL_EVENT "wall-time"

enum sched_counter {
	SCHED_BLOCKED_TIME,
	SCHED_RUNNABLE_TIME,
	SCHED_WALL_TIME,
	SCHED_NR_COUNTERS
};

static const struct opd_ext_event sched_events[SCHED_NR_COUNTERS] = {
	[SCHED_BLOCKED_TIME] = {
		.size = sizeof(struct opd_ext_event),
		.name = SCHED_BLOCKED_EVENT,
		.unit = "ns",
		.description = "Time that threads were blocked, where they blocked",
	},
	[SCHED_RUNNABLE_TIME] = {
		.size = sizeof(struct opd_ext_event),
		.name = SCHED_RUNNABLE_EVENT,
		.unit = "ns",
		.description = "Time that threads waited for a CPU, where they left one",
		.flags = OPD_EVENT_DETAIL,
	},
	[SCHED_WALL_TIME] = {
		.size = sizeof(struct opd_ext_event),
		.name = SCHED_WALL_EVENT,
		.unit = "ns",
		.description = "Time on and off the CPU together",
		.flags = OPD_EVENT_DETAIL,
	},
};

#endif
