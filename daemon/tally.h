/* The tally: where samples are added up between syncs, and what cannot be is counted as lost. */
#ifndef DAEMON_TALLY_H
#define DAEMON_TALLY_H

#include "daemon/parcel.h"
#include "daemon/tasks.h"
#include "daemon/totals.h"
#include "libop/facts.h"
#include "libop/settings.h"

struct opd_caller {
	struct opd_place place;
	bool is_guess;
};

/* A sample whose code has been found. */
struct opd_hit {
	struct opd_process *process;
	struct opd_cgroup *cgroup; /* may be NULL */
	const char *thread_name;   /* if threads are separated */
	uint32_t tid, cpu;
	uint64_t time;
	struct opd_place leaf;
	const struct opd_caller *callers; /* innermost first */
	size_t depth;

	bool has_key; /* begin with false; the rest is the tally's */
	struct opdb_count key;
};

/* Who was running, as far as the session tells them apart. It is a key, so it has no padding. */
struct opd_owner {
	struct opd_image *app;
	struct opd_process *process; /* only if it generates code, or its program is not known */
	struct opd_cgroup *cgroup;   /* may be NULL */
	uint32_t tgid, tid, cpu, zero;
	char thread[OPD_THREAD_NAME_SIZE];
};

static inline const struct opd_image *opd_owner_app(const struct opd_owner *owner)
{
	return owner->process ? owner->process->app : owner->app;
}

struct opd_open_context {
	struct opd_process *process; /* held */
	uint32_t context;
};

struct opd_known_frame {
	struct opd_caller caller;
	uint32_t stack;
};

struct opd_known_stack {
	uint64_t digest; /* of its callers */

	uint32_t stack;
};

/* The time within a recording. */
struct opd_recorded_clock {
	uint64_t start, now; /* of the window; 0 while samples are live */
	uint64_t wall_offset;
};

/* A loss for which there was no memory in the batch. */
struct opd_owed_loss {
	uint32_t event;
	struct opd_cause cause;
};

struct opd_tally {
	const struct op_settings *settings;
	struct opd_jits *jits; /* may be NULL */
	struct opd_parcel parcel;
	uint32_t serial; /* of the parcel, so that ids kept elsewhere can be told from stale ones */
	struct opd_totals totals;
	struct opd_recorded_clock clock;
	uint32_t nr_cpus;    /* that are sampled live */
	const char *no_room; /* if set, the cause under which all new data is lost */
	struct opd_owed_loss owed[OPD_MAX_CAUSES];
	size_t nr_owed;

	/* Events, tables and facts. Every batch begins with them, so their ids never change. */
	struct opdb_catalog declared;
	struct opdb_translation imported;

	OP_VEC(struct opd_open_context) open_contexts; /* whose program is not known yet */
	OP_VEC(struct opd_known_frame) last_stack;     /* outermost first */
	struct op_table known_stacks;		       /* of this window */
	struct opd_jit_stand_in last_stand_in;	       /* of the last hit's process and slice */
	struct op_table named;			       /* places that were given by name */
	struct opdb_count queued[OP_TABLE_BATCH];      /* not in the batch yet */
	size_t nr_queued;
	uint32_t row_texts[256]; /* hints: a string's id, by where its text lay */
};

void opd_tally_init(struct opd_tally *tally, const struct op_settings *settings);
void opd_tally_free(struct opd_tally *tally);

/*
 * The size to which limits apply. More CPUs meet more stacks, and if each early sync made us build
 * their tree anew, we would not keep up.
 */
static inline size_t opd_tally_load(const struct opd_tally *tally)
{
	return opd_parcel_bytes(&tally->parcel) / (1 + tally->nr_cpus / 32);
}

struct opd_event_description {
	const char *name, *mask, *unit, *description, *feature;
	uint32_t flags; /* OPDB_EVENT_* */
	uint64_t period;
};

/* These give an id, or -ENOMEM. */
int opd_tally_event(struct opd_tally *tally, const struct opd_event_description *event);
int opd_tally_table(struct opd_tally *tally, const struct opd_table *table, const char *feature,
		    const char *fields);

/* Declares those that are known. 0 or -ENOMEM. */
int opd_tally_facts(struct opd_tally *tally, const struct op_facts *facts);

/* Counts reach the batch in groups, so that their cache misses overlap. This sends the rest. */
void opd_tally_flush(struct opd_tally *tally);

/* Counts one sample. A hit can be counted under any number of events. */
void opd_tally_hit(struct opd_tally *tally, struct opd_hit *hit, uint32_t event, uint64_t weight);
/* Adds weight alone, at a hit that has been counted. */
void opd_tally_share(struct opd_tally *tally, struct opd_hit *hit, struct opd_share share);
void opd_tally_place(struct opd_tally *tally, struct opd_place place, uint32_t event,
		     uint64_t samples, uint64_t weight);
void opd_tally_named(struct opd_tally *tally, const struct opd_named_count *named, uint32_t event);

/* The offset of code that is known by name alone, alike in every run. 0 if it has none. */
uint64_t opd_offset_of_symbol(const char *symbol);
/* The parts of a count's key. These give the id of a context or an image, or -ENOMEM. */
int opd_tally_owner(struct opd_tally *tally, const struct opd_owner *owner);
int opd_tally_code(struct opd_tally *tally, const struct opd_owner *owner, struct opd_image *image,
		   uint64_t time);
int opd_tally_symbol(struct opd_tally *tally, struct opd_image *label, const char *symbol);
/* @count is NULL if there was no room to make its key. */
void opd_tally_count(struct opd_tally *tally, const struct opdb_count *key, uint32_t event,
		     uint64_t samples, uint64_t weight);

/* @values has one for each of @fields. Its sites are cells of this batch already. */
void opd_tally_row(struct opd_tally *tally, uint32_t table, const struct opdb_fields *fields,
		   const union opd_value *values);
void opd_tally_lose(struct opd_tally *tally, uint32_t event, const char *cause, uint64_t count);

/* Closes the files that nothing else needs: deleted ones may be what is filling the disk. */
void opd_tally_close_files(struct opd_tally *tally);

/* Swaps what has gathered with @parcel, which is empty. */
void opd_tally_take(struct opd_tally *tally, struct opd_parcel *parcel);

#endif
