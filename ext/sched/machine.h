/*
 * The state of each thread, worked out from what it is seen to do. This does no I/O, and sites are
 * plain numbers to it.
 *
 *	          born
 *	           v        switch in
 *	   +--> RUNNABLE ---------------> RUNNING ---> ENDED
 *	   |       ^  preempted, yielded   |  |   exit
 *	woken      +-----------------------+  |
 *	   |                                  |
 *	   +---- BLOCKED <--------------------+ blocked, suspended
 *
 * Lost records lead from any state to UNKNOWN, and the thread's next switch leads out. Switches are
 * paired by thread, never by CPU. Every nanosecond from a thread's first record on is booked once,
 * to one state, even if records come a little late.
 */
#ifndef EXT_SCHED_MACHINE_H
#define EXT_SCHED_MACHINE_H

#include <opscope/table.h>

#include "tables.h"

#define SCHED_NAME_SIZE 16
#define SCHED_MAX_THREADS (1U << 17)
#define SCHED_ANY_CPU UINT32_MAX

enum sched_state {
	SCHED_IS_RUNNING,
	SCHED_IS_RUNNABLE,
	SCHED_IS_BLOCKED,
	SCHED_IS_UNKNOWN,
	SCHED_HAS_ENDED,
};

struct sched_queue {
	uint64_t address;
	uint32_t kind; /* enum sched_queue_kind */
	uint32_t site;
};

struct sched_waker {
	char name[SCHED_NAME_SIZE]; /* padded with NULs */
	uint32_t tid;
};

/* Where a thread left its CPU. A stack may be unwound much later; until then it has a ticket. */
struct sched_place {
	uint64_t ticket;
	uint32_t site;
	uint32_t function; /* the site of the kernel function that waits */
};

/* A thread's time off the CPU. It is handed over in parts if it spans a sync. */
struct sched_wait {
	struct sched_queue queue;
	struct sched_place place;
	struct sched_waker waker;
	uint64_t slept, delay; /* the whole of each, once it is over */

	/* These are about the part. */
	uint64_t blocked, runnable;
	bool is_new;	 /* the thread blocked in it */
	bool is_open;	 /* the thread is still blocked at its end */
	bool was_open;	 /* and at its start */
	bool ends_sleep; /* the waker woke it */
	bool ends_delay; /* it got a CPU */
};

/* What a thread has said of its next switch, by entering a call or contending for a lock. */
struct sched_intent {
	uint64_t futex, lock; /* addresses */
	bool yields, suspends;
};

struct sched_counts {
	uint64_t times[SCHED_HAS_ENDED]; /* by state */
	uint64_t swaps[SCHED_NR_REASONS];
	uint64_t wakeups, migrations;
};

struct sched_thread {
	uint32_t tid;

	uint32_t pid; /* 0 until a record gives it */
	uint32_t cpu; /* that it last ran on, or SCHED_ANY_CPU */
	enum sched_state state;
	bool is_assumed; /* no record has confirmed the state, or when it began */
	bool is_silent;	 /* it has had no record since the last sync */
	bool is_listed;	 /* by the census under way */
	bool is_absent;	 /* it is no longer listed, so nothing is booked until a record comes */
	char name[SCHED_NAME_SIZE];
	uint64_t born, ended;
	uint64_t began, booked; /* when its state began, and up to when that is booked */
	uint64_t unplaced;	/* running time that no sample has yet stood for */
	uint64_t woken_early;	/* when it was last woken while still on its CPU, by early_waker */
	struct sched_waker early_waker;
	struct sched_intent intent;
	struct sched_place leaving; /* for the switch that is under way */
	struct sched_wait wait;	    /* the current one, or the last */
	struct sched_counts counts; /* since the last sync */
};

struct sched_swap {
	uint64_t start, end, slept, delay;
	uint32_t pid, tid, cpu;
	enum sched_reason reason;
	struct sched_queue queue;
	struct sched_place place;
	struct sched_waker waker;
};

struct sched_output {
	void (*swap)(struct sched_output *output, const struct sched_swap *swap);
	void (*wait)(struct sched_output *output, const struct sched_thread *thread,
		     const struct sched_wait *part);
	/* Its counts are then zeroed. So is its unplaced time, which is to be counted now. */
	void (*thread)(struct sched_output *output, const struct sched_thread *thread,
		       uint64_t now);
	/* The site of the thread's program, and that of the variable at an address. */
	uint32_t (*program)(struct sched_output *output, const struct sched_thread *thread);
	uint32_t (*variable)(struct sched_output *output, uint32_t pid, uint64_t address);
};

/* What was lost. */
enum {
	SCHED_LOST_SWITCHES = 1,
	SCHED_LOST_WAKEUPS = 2,
	SCHED_LOST_INTENTS = 4,
};

struct sched_machine {
	struct sched_output *output;
	struct op_table threads;
	struct op_table seats; /* who last came onto each CPU */
	bool knows_cpus;
	uint32_t max_threads;
	uint64_t switches_lost_until, wakeups_lost_until, intents_lost_until;

	/* Since the last sync. */
	uint64_t dropped;
	struct sched_counts overflow; /* the swaps of threads that there was no room for */
};

struct sched_switch {
	uint64_t time;
	uint32_t pid, tid, cpu;
};

void sched_machine_init(struct sched_machine *machine, struct sched_output *output);
void sched_machine_free(struct sched_machine *machine);

/* A pointer to a thread lasts until the next is added. NULL if it is unknown or has ended. */
struct sched_thread *sched_find(struct sched_machine *machine, uint32_t tid);
/* Adds it if it is new. NULL if it has ended, or there is no room. @pid may be 0. */
struct sched_thread *sched_meet(struct sched_machine *machine, uint32_t pid, uint32_t tid,
				uint64_t time);

void sched_born(struct sched_machine *machine, uint32_t pid, uint32_t tid, uint64_t time);
void sched_exec(struct sched_machine *machine, const struct sched_switch *at);
void sched_switch_in(struct sched_machine *machine, const struct sched_switch *at);
/* The thread's intent turns SCHED_PREEMPTED and SCHED_BLOCKED into the finer reasons. */
void sched_switch_out(struct sched_machine *machine, const struct sched_switch *at,
		      enum sched_reason reason);
void sched_wake(struct sched_machine *machine, struct sched_thread *thread, uint64_t time,
		const struct sched_waker *waker);

/* Gives the running time that a sample of the thread stands for, which is at most @most. */
uint64_t sched_sampled(struct sched_machine *machine, const struct sched_switch *at, uint64_t most);
/* Redeems a ticket, if its thread still has it. */
void sched_place(struct sched_machine *machine, uint32_t tid, const struct sched_place *place);

/* A state learnt from elsewhere than records. The caller may then describe the thread's wait. */
void sched_assume(struct sched_thread *thread, enum sched_state state, uint64_t time);
/* The thread has gone unseen, or is no longer being profiled. */
void sched_abandon(struct sched_machine *machine, struct sched_thread *thread);
/* Records of the kinds in @lost are missing for @cpu between @start and @end. */
void sched_lose(struct sched_machine *machine, unsigned int lost, uint32_t cpu, uint64_t start,
		uint64_t end);

/* Books every thread up to @now and hands it over, and forgets those that ended a while ago. */
void sched_sync(struct sched_machine *machine, uint64_t now);

#endif
