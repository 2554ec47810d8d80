#include "sources.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/stat.h>

#include <opscope/base.h>

#include "tables.h"

/* Off the beat of timers. */
#define CLOCK_PERIOD (OP_SEC / 499)
/* Enough to get out of the scheduler. Unwinding is most of what a switch costs us. */
#define WAIT_SITE_DEPTH 7
#define FIRST_PID_NAMESPACE 0xeffffffcU /* its inode */

struct tracepoint {
	const char *name;
	enum sched_role role;
	unsigned int flags;
	const char *filter;
	const char *subject, *detail;
	const char *end; /* the one without which this would mislead */
};

#define CALL(name) "syscalls:sys_enter_" name
#define RETURN(name) "syscalls:sys_exit_" name

/* The first two make the level. A filter only saves work: recordings have none. */
static const struct tracepoint tracepoints[] = {
	{ "sched:sched_switch", SCHED_SWITCH, OPD_SOURCE_BUSY, "prev_pid != 0", "prev_pid",
	  "prev_state", NULL },
	{ "sched:sched_waking", SCHED_WAKING, OPD_SOURCE_WHOLE_MACHINE | OPD_SOURCE_BUSY, NULL,
	  "pid", NULL, NULL },
	{ RETURN("futex"), SCHED_RETURN, OPD_SOURCE_BUSY, "ret <= 0", NULL, NULL, NULL },
	{ CALL("futex"), SCHED_FUTEX, OPD_SOURCE_BUSY, "op != 1 && op != 129", "uaddr", "op",
	  RETURN("futex") },
	{ "lock:contention_end", SCHED_LOCK_END, 0, NULL, "lock_addr", NULL, NULL },
	{ "lock:contention_begin", SCHED_LOCK, 0, "flags != 1", "lock_addr", "flags",
	  "lock:contention_end" },
	{ RETURN("sched_yield"), SCHED_RETURN, 0, NULL, NULL, NULL, NULL },
	{ CALL("sched_yield"), SCHED_YIELD, 0, NULL, NULL, NULL, RETURN("sched_yield") },
	{ RETURN("rt_sigsuspend"), SCHED_RETURN, 0, NULL, NULL, NULL, NULL },
	{ CALL("rt_sigsuspend"), SCHED_SUSPEND, 0, NULL, NULL, NULL, RETURN("rt_sigsuspend") },
	{ CALL("pause"), SCHED_SUSPEND, 0, NULL, NULL, NULL, NULL },
	{ "sched:sched_wakeup", SCHED_WAKEUP, 0, NULL, "pid", NULL, NULL },
	{ "sched:sched_wakeup_new", SCHED_FIRST_WAKEUP, 0, NULL, "pid", NULL, NULL },
};

#define NR_NEEDED 2

/* The format has a list of pairs such as { 0x04, "T" }. */
struct sched_state_bits sched_parse_states(const char *print_format)
{
	static const struct sched_state_bits usual = { .asleep = 0xff,
						       .stopped = 0xc,
						       .dead = 0x30 };
	struct sched_state_bits bits = { 0 };

	for (const char *at = print_format; at && (at = strchr(at, '{')); at++) {
		char *rest;
		const uint64_t bit = strtoull(at + 1, &rest, 0);

		rest += strspn(rest, " ,");
		if (rest[0] != '"' || !rest[1] || rest[2] != '"')
			continue;
		bits.asleep |= bit;
		bits.stopped |= strchr("Tt", rest[1]) ? bit : 0;
		bits.dead |= strchr("XZx", rest[1]) ? bit : 0;
	}
	return bits.dead ? bits : usual;
}

static int list(struct sched_sources *sources, struct sched_source source, struct op_error *err)
{
	if (op_vec_push(&sources->list, source) < 0)
		return op_nomem(err);
	sources->has[source.role] = true;
	return (int)sources->list.count - 1;
}

/* NULL if the tracepoint is missing, or is not as we know it. */
static const struct opd_tracepoint *describe(struct sched_source *source, struct opd_host *host,
					     const struct tracepoint *wanted, struct op_error *err)
{
	const struct opd_tracepoint *point = host->find_tracepoint(host, wanted->name, err);

	if (!point)
		return NULL;
	*source = (struct sched_source){
		.role = wanted->role,
		.current = opd_find_raw_field(point, "common_pid"),
		.context = opd_find_raw_field(point, "common_flags"),
		.subject = opd_find_raw_field(point, wanted->subject ?: ""),
		.detail = opd_find_raw_field(point, wanted->detail ?: ""),
		.name = opd_find_raw_field(point, "prev_comm") ?: opd_find_raw_field(point, "comm"),
		.next = opd_find_raw_field(point, "next_pid"),
		.next_name = opd_find_raw_field(point, "next_comm"),
	};
	if (source->current && (!wanted->subject || source->subject) &&
	    (!wanted->detail || source->detail) && (wanted->role != SCHED_SWITCH || source->next))
		return point;
	op_set_error(err, ENOTSUP, "%s lacks a field that is needed", wanted->name);
	return NULL;
}

static int ask(struct sched_sources *sources, struct opd_host *host, struct sched_source source,
	       const struct opd_source *request, struct op_error *err)
{
	const int rc = host->add_source(host, request, err);

	return rc < 0 ? rc : list(sources, source, err);
}

/* Elsewhere, it takes a sample of a thread to learn the id that tracepoints know it by. */
static bool is_in_first_namespace(void)
{
	struct stat st;

	return stat("/proc/self/ns/pid", &st) == 0 && st.st_ino == FIRST_PID_NAMESPACE;
}

/* With @is_trial it is opened and closed. Gives 1 if it is there, 0 if not, or fails. */
static int ask_for_tracepoint(struct sched_sources *sources, struct opd_host *host,
			      const struct tracepoint *wanted, bool is_trial, struct op_error *err)
{
	struct sched_source source;
	const struct opd_tracepoint *point = describe(&source, host, wanted, err);

	if (!point || (wanted->end && !host->find_tracepoint(host, wanted->end, err)))
		return 0;

	const bool has_stack = wanted->role == SCHED_SWITCH && sources->wants_stacks;
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
		.config = point->id,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
		.sample_max_stack = has_stack ? WAIT_SITE_DEPTH : 0,
	};
	struct opd_source request = {
		.size = sizeof(request),
		.name = wanted->name,
		.attr = &attr,
		.flags = wanted->flags | OPD_SOURCE_EXACT |
			 (has_stack ? OPD_SOURCE_KERNEL_STACK : OPD_SOURCE_NO_STACKS),
		.filter = wanted->filter,
	};
	char stopped[64];

	if (is_trial)
		return host->try_source(host, &request, err) == 0;
	if (wanted->role == SCHED_SWITCH)
		sources->states = sched_parse_states(point->print_format);
	/* Then all that it adds to the switch record is whether the thread was stopped. */
	if (wanted->role == SCHED_SWITCH && !has_stack && is_in_first_namespace()) {
		snprintf(stopped, sizeof(stopped), "prev_state & %" PRIu64,
			 sources->states.stopped);
		request.filter = stopped;
	}
	return ask(sources, host, source, &request, err) < 0 ? op_failure(err->code) : 1;
}

/* Closing a tracepoint is slow, so we try only the one that needs the most privilege. */
static bool may_use_tracepoints(struct sched_sources *sources, struct opd_host *host,
				struct op_error *err)
{
	struct sched_source unused;

	return describe(&unused, host, &tracepoints[0], err) &&
	       ask_for_tracepoint(sources, host, &tracepoints[NR_NEEDED - 1], true, err);
}

static int ask_for_tracepoints(struct sched_sources *sources, struct opd_host *host,
			       struct op_error *err)
{
	for (size_t i = 0; tracepoints[i].role != SCHED_WAKEUP; i++)
		if (ask_for_tracepoint(sources, host, &tracepoints[i], false, err) < 0)
			return op_failure(err->code);
	host->log(host, "using switch records and tracepoints%s%s",
		  sources->has[SCHED_FUTEX] ? "" : "; this kernel cannot show futexes or yields",
		  sources->has[SCHED_LOCK] ? "" : "; this kernel cannot show its locks");
	return 0;
}

/* A switch happens in the kernel, so only those who may sample that get its stack. */
static int ask_for_stacks(struct sched_sources *sources, struct opd_host *host, const char *why,
			  struct op_error *err)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attr),
					      .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
					      .sample_period = 1,
					      .sample_max_stack = WAIT_SITE_DEPTH };
	const struct opd_source request = {
		.size = sizeof(request),
		.name = "context-switches",
		.attr = &attr,
		.flags = OPD_SOURCE_EXACT | OPD_SOURCE_KERNEL_STACK | OPD_SOURCE_BUSY,
	};
	struct op_error refusal;
	const bool has_stacks =
		sources->wants_stacks && host->try_source(host, &request, &refusal) == 0;

	host->log(host,
		  "using switch records alone: no wakers, and queues for long waits only%s%s%s",
		  sources->wants_stacks && !has_stacks ? "; blocked time has no stacks" : "",
		  *why ? "; " : "", why);
	if (!has_stacks)
		return 0;
	return ask(sources, host, (struct sched_source){ .role = SCHED_LEAVING }, &request, err);
}

/* Births, execs and exits share a buffer with the switches, so that one gap covers all. */
static int ask_for_records(struct sched_sources *sources, struct opd_host *host,
			   struct op_error *err)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attr),
					      .config = PERF_COUNT_SW_DUMMY,
					      .sample_period = 1,
					      .exclude_kernel = 1,
					      .exclude_hv = 1,
					      .task = 1,
					      .comm = 1,
					      .comm_exec = 1,
					      .context_switch = 1 };
	const struct opd_source request = { .size = sizeof(request),
					    .name = "switch records",
					    .attr = &attr,
					    .flags = OPD_SOURCE_NO_STACKS | OPD_SOURCE_BUSY };

	sources->has_records = true;
	return ask(sources, host, (struct sched_source){ .role = SCHED_RECORDS }, &request, err);
}

static int ask_for_clock(struct sched_sources *sources, struct opd_host *host,
			 const struct opd_ext_request *clock, struct op_error *err)
{
	const uint64_t period =
		clock->count && clock->is_rate ? OP_MAX(OP_SEC / clock->count, 1) : clock->count;
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attr),
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = period ?: CLOCK_PERIOD,
					      .exclude_idle = 1 };
	const struct opd_source request = { .size = sizeof(request),
					    .name = SCHED_WALL_EVENT,
					    .attr = &attr };

	return ask(sources, host, (struct sched_source){ .role = SCHED_CLOCK }, &request, err);
}

int sched_sources_open(struct sched_sources *sources, struct opd_host *host,
		       const struct sched_options *options, const struct opd_ext_request *clock,
		       struct op_error *err)
{
	const enum sched_level level = options->level;
	struct op_error why = { 0 };
	const bool has_tracepoints =
		level != SCHED_SWITCHES_ONLY && may_use_tracepoints(sources, host, &why);

	sources->wants_stacks = options->wants_sites || host->takes_stacks(host);
	if (level == SCHED_NEEDS_TRACEPOINTS && !has_tracepoints)
		return op_fail(err, why.code ?: EACCES, "%s", why.text);
	if (ask_for_records(sources, host, err) < 0 ||
	    (has_tracepoints ? ask_for_tracepoints(sources, host, err)
			     : ask_for_stacks(sources, host, why.text, err)) < 0 ||
	    (clock && ask_for_clock(sources, host, clock, err) < 0))
		return op_failure(err->code);
	return 0;
}

void sched_sources_clear(struct sched_sources *sources)
{
	op_vec_free(&sources->list);
	*sources = (struct sched_sources){ 0 };
}

const char *sched_level_name(const struct sched_sources *sources)
{
	return sources->has[SCHED_WAKING] || sources->has[SCHED_WAKEUP] ? SCHED_LEVEL_TRACEPOINTS
									: SCHED_LEVEL_SWITCHES;
}

static const struct tracepoint *recorded_tracepoint(const struct opd_recorded_event *event)
{
	if (event->attr->type != PERF_TYPE_TRACEPOINT ||
	    !(event->attr->sample_type & PERF_SAMPLE_RAW))
		return NULL;
	for (size_t i = 0; i < OP_COUNT_OF(tracepoints); i++) {
		const size_t size = strlen(tracepoints[i].name);

		/* perf keeps modifiers in the name. */
		if (strncmp(event->name, tracepoints[i].name, size) == 0 &&
		    strchr(":/", event->name[size]))
			return &tracepoints[i];
	}
	return NULL;
}

static bool is_software(const struct perf_event_attr *attr, uint64_t config)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == config;
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return is_software(attr, PERF_COUNT_SW_CPU_CLOCK) ||
	       is_software(attr, PERF_COUNT_SW_TASK_CLOCK) ||
	       (attr->type == PERF_TYPE_HARDWARE &&
		(uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES);
}

static bool is_timed(const struct perf_event_attr *attr)
{
	return (attr->sample_type & PERF_SAMPLE_TID) && (attr->sample_type & PERF_SAMPLE_TIME);
}

bool sched_claims(const struct opd_recorded_event *event)
{
	return is_timed(event->attr) && (event->attr->context_switch || recorded_tracepoint(event));
}

int sched_sources_adopt(struct sched_sources *sources, struct opd_host *host,
			const struct opd_recorded_event *event, struct op_error *err)
{
	const struct perf_event_attr *attr = event->attr;
	const struct tracepoint *wanted = recorded_tracepoint(event);
	const bool has_every_hit = !attr->freq && attr->sample_period <= 1;
	struct op_error ignored;
	struct sched_source source;
	const struct opd_tracepoint *point =
		wanted && has_every_hit ? describe(&source, host, wanted, &ignored) : NULL;

	if (!point && !attr->context_switch)
		return OPD_NOT_ADOPTED;
	if (!point && has_every_hit && is_software(attr, PERF_COUNT_SW_CONTEXT_SWITCHES))
		source = (struct sched_source){ .role = SCHED_LEAVING };
	else if (!point)
		source = (struct sched_source){ .role = is_clock(attr) ? SCHED_CLOCK
								       : SCHED_RECORDS };
	if (point && source.role == SCHED_SWITCH) {
		sources->states = sched_parse_states(point->print_format);
		/* One that follows a command sees its threads leave, and never come back. */
		sources->has_all_switches = !attr->enable_on_exec;
	}
	sources->has_records |= attr->context_switch && attr->sample_id_all;

	const int number = list(sources, source, err);

	return number < 0 ? number : number | OPD_ALSO_ORDINARY;
}
