/* Which perf events the feature reads, live or in a recording, and how their data is laid out. */
#ifndef EXT_SCHED_SOURCES_H
#define EXT_SCHED_SOURCES_H

#include <opscope/vec.h>

#include "options.h"

/* What a source's samples mean. Any source may carry switch records besides. */
enum sched_role {
	SCHED_RECORDS,
	SCHED_CLOCK,   /* a thread is running here */
	SCHED_LEAVING, /* it is leaving its CPU here */
	SCHED_SWITCH,  /* the same, with its state and the next thread */
	SCHED_WAKING,  /* in the waker's context */
	SCHED_WAKEUP,  /* later, and perhaps on another CPU; stands in for SCHED_WAKING */
	SCHED_FIRST_WAKEUP,
	SCHED_FUTEX,
	SCHED_LOCK,
	SCHED_LOCK_END,
	SCHED_YIELD,
	SCHED_SUSPEND,
	SCHED_RETURN, /* from any of those calls */
	SCHED_NR_ROLES
};

/* Fields that the source lacks are NULL. */
struct sched_source {
	enum sched_role role;
	const struct opd_raw_field *current, *context; /* common_pid and common_flags */
	const struct opd_raw_field *subject;	       /* a thread or an address */
	const struct opd_raw_field *detail;	       /* prev_state, op or flags */
	const struct opd_raw_field *name, *next, *next_name;
};

/* Which bits of prev_state mean what. They have moved between kernels. */
struct sched_state_bits {
	uint64_t asleep, stopped, dead;
};

struct sched_sources {
	OP_VEC(struct sched_source) list; /* by the number in trans->source */
	bool has[SCHED_NR_ROLES];
	bool has_records; /* else switches come from SCHED_SWITCH, if it sees every thread */
	bool has_all_switches;
	bool wants_stacks; /* at each switch, which costs more than all the rest */
	struct sched_state_bits states;
};

/* Asks for the best that is allowed, and says what that is. @clock is NULL for no SCHED_CLOCK. */
int sched_sources_open(struct sched_sources *sources, struct opd_host *host,
		       const struct sched_options *options, const struct opd_ext_request *clock,
		       struct op_error *err);
void sched_sources_clear(struct sched_sources *sources);

bool sched_claims(const struct opd_recorded_event *event);
int sched_sources_adopt(struct sched_sources *sources, struct opd_host *host,
			const struct opd_recorded_event *event, struct op_error *err);

static inline bool sched_sees_switches(const struct sched_sources *sources)
{
	return sources->has_records || sources->has_all_switches;
}

const char *sched_level_name(const struct sched_sources *sources);
struct sched_state_bits sched_parse_states(const char *print_format);

#endif
