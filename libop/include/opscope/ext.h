/*
 * The extension interface: all that a feature, built in or plugged in, sees of opscope.
 *
 * A plug-in is a shared object NAME.so that defines
 *
 *	const struct opd_ext_options opd_ext_feature = { ... };
 *
 * It need link against nothing. What it wants from opscope it reaches through the opd_host or
 * opd_report that it is handed. The other headers here are containers and helpers from the static
 * libopscope.a, for those who want them.
 *
 * Rules that hold throughout:
 *  - Every struct begins with its size and only grows at its end. Set it to sizeof in those that
 *    you fill in. In those that you are given, test a member that is newer than your oldest
 *    supported release with OPD_HAS().
 *  - Every handler but ext_init may be NULL.
 *  - Handlers run on one thread, the one that drains the kernel's buffers. They must not block.
 *  - Pointers passed to a handler last until it returns, unless a comment says otherwise. Strings
 *    passed to the host are copied.
 *  - A handler fails by returning op_fail(). While collecting, the feature is then detached and
 *    the message logged; everything else goes on.
 *  - Times are nanoseconds of CLOCK_MONOTONIC.
 */
#ifndef OPSCOPE_EXT_H
#define OPSCOPE_EXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <opscope/error.h>
#include <opscope/ring.h>

#ifdef __cplusplus
extern "C" {
#endif

struct perf_event_attr;
struct perf_event_header;

/* Goes up with each release that adds to this file, for source that must build against several. */
#define OPD_EXT_VERSION 1

#define OPD_HAS(object, member) \
	((object)->size >= offsetof(__typeof__(*(object)), member) + sizeof((object)->member))

/* What a handler returns, when it does not fail, about the sample that it was shown. */
enum {
	OPD_KEEP = 0,
	OPD_DROP = 1,
};

/* ---- Counts ---- */

/* An event that a feature derives. Its place in find_counter_event's list is its counter number. */
struct opd_ext_event {
	size_t size;
	const char *name;
	const char *unit; /* of its weight: "events", "ns", "bytes"... */
	const char *description;
	uint32_t number; /* by which other tools know it, or 0 */
	uint32_t flags;	 /* OPD_EVENT_* */
	/* How it was sampled, or NULL. Reports keep counts with different masks apart. */
	const char *mask;
};

enum {
	/* One of many: text reports give it a column only if the user names it. */
	OPD_EVENT_DETAIL = 1,
	/* What matters is its weight for each sample, as with a latency. */
	OPD_EVENT_MEAN = 2,
	/* That code was not sampled. */
	OPD_EVENT_NO_KERNEL = 4,
	OPD_EVENT_NO_USER = 8,
	/* The period that it is declared with is samples a second. */
	OPD_EVENT_RATE = 16,
	/*
	 * Its counts have no samples, and their weights are changes, which may be negative. Reports
	 * add them up for each stack first, and show the stacks whose sum is positive. To begin
	 * again from nothing, declare it with a higher period than before, such as the date.
	 */
	OPD_EVENT_NET = 32,
	/* What count_site adds to it are samples of the profile, not waits or calls. */
	OPD_EVENT_SAMPLED = 64,
};

/* One of the feature's events, as the user named it with --event. */
struct opd_ext_request {
	size_t size;
	unsigned int counter;
	uint64_t count; /* 0 if the user gave none */
	bool is_rate;	/* count is samples a second, not events a sample */
	bool kernel, user;
	const char *mask; /* "" if the user gave none */
};

/* A sample on its way from a kernel buffer to a sample file. Absent fields are 0. */
struct transient {
	size_t size;
	void *ext;  /* the feature's part: ext_size bytes, zeroed before decode */
	int source; /* as add_source returned it; -1 for an ordinary event */
	bool in_kernel;
	uint32_t pid, tid, cpu;
	uint64_t time;
	uint64_t pc;	 /* decode may change pc and in_kernel; the image is found afterwards */
	uint64_t period; /* how many events the sample stands for */
	uint64_t addr, phys_addr, latency, data_src; /* PERF_SAMPLE_ADDR, _PHYS_ADDR, _WEIGHT... */
	const void *raw;			     /* PERF_SAMPLE_RAW; in decode only */
	uint32_t raw_size;
	/* The event as it was really opened, which gives the layout of its records. */
	const struct perf_event_attr *attr;

	/* Known once decode has returned. */
	const char *event; /* the name of an ordinary event, else NULL */
	const char *app, *image;
	uint64_t offset; /* of pc in the image */
};

/* What a feature keeps for one binary. It lasts from create or dup until close. */
struct sfile {
	size_t size;
	const char *image;
	bool is_kernel;
	void *ext_files; /* the feature's own */
};

struct opd_mapping {
	size_t size;
	uint64_t start, end, file_offset;
	const char *name; /* a path, "[heap]", "[stack]" and the like, or "" if anonymous */
	bool executable;
	uint8_t reserved[7];
};

/* A count whose code is known by name alone, such as one read from another tool's file. */
struct opd_named_count {
	size_t size;
	unsigned int counter;
	uint64_t samples, weight;
	const char *app, *image;
	const char *const *symbols; /* the leaf, then its callers */
	size_t depth;
};

/* ---- Sites ---- */

/*
 * A site is a place in a program that a feature can keep: an instruction with its callers and its
 * process, or a variable. It is named by a number, which is the same for the same place for as long
 * as it is held, and is small enough to index an array. 0 is no site.
 */
enum {
	OPD_SITE_NO_CALLERS = 1,
	/*
	 * Begin at the first kernel frame outside the scheduler, which is where a thread waits.
	 * Nothing is left out if the kernel's symbols do not say where the scheduler is.
	 */
	OPD_SITE_PAST_SCHEDULER = 2,
};

enum {
	OPD_STACK_TRUNCATED = 1, /* it has more callers than are given */
	OPD_STACK_FROM_PC =
		2, /* the first address is that of an instruction, not one after a call */
	/* It is one call in the kernel, made for no process in particular. */
	OPD_STACK_KERNEL_CALL = 4,
};

/* As the pid for hold_stack and hold_data_site: the addresses lie in the files of place_file. */
#define OPD_PLACED_FILES UINT32_MAX

/* A call stack that the feature has come by itself, as from an agent in the program. */
struct opd_stack {
	size_t size;
	uint32_t pid, tid;
	uint64_t time;		   /* 0 for that of the record being handled */
	const uint64_t *addresses; /* return addresses, innermost first */
	size_t depth;		   /* with 0, the site is the process alone */
	/*
	 * If set, the program's name. No process is then looked for, and no address is placed
	 * unless the pid is OPD_PLACED_FILES.
	 */
	const char *app;
	uint32_t flags; /* OPD_STACK_* */
	uint32_t cpu;
};

/* ---- Spans and gauges ---- */

enum opd_table_kind {
	/* Rows begin with the fields start, end, pid, tid and correlation. */
	OPD_SPANS = 1,
	/* Rows begin with the field time. */
	OPD_GAUGES = 2,
};

enum opd_type {
	OPD_UINT = 1,
	OPD_INT = 2,
	OPD_TEXT = 3,
	OPD_REAL = 4,
	/* A held site, or 0. A view gets a number for describe(), and may put one in a column. */
	OPD_SITE = 5,
};

union opd_value {
	uint64_t u;
	int64_t i;
	const char *text;
	double real;
};

/* Used in arrays, so it cannot grow and has no size. */
struct opd_field {
	const char *name; /* differs from the table's others; those that begin with '@' are ours */
	enum opd_type type;
	const char *unit; /* may be NULL */
};

#define OPD_MAX_FIELDS 64

/*
 * What a table means on a timeline. Without roles, spans get a lane for each thread, and gauges
 * none. A role's text is a field's name, or a pattern such as "disk {disk}|some disk": the first
 * choice is used whose fields all have a value. The numbers are stored in sessions.
 */
enum opd_role_kind {
	/* Spans */
	OPD_ROLE_HIDDEN = 1, /* no text: they are not drawn */
	OPD_ROLE_NAME = 2,   /* pattern: what a span is called */
	OPD_ROLE_LANE = 3,   /* pattern: which of its thread's lanes it is on */
	OPD_ROLE_QUEUE =
		4, /* pattern: it is on this lane of its process instead, and never nests */
	/* No text. A cause is linked to later effects that have its pid and its correlation. */
	OPD_ROLE_CAUSE = 5,
	OPD_ROLE_EFFECT = 6,

	/* Spans in which a thread ran. Its lane then shows its states. */
	OPD_ROLE_READY = 7,	 /* field: for how long it was runnable before the start */
	OPD_ROLE_SLEPT = 8,	 /* field: for how long it was blocked before that */
	OPD_ROLE_WAKER = 9,	 /* field: the tid of the thread that woke it */
	OPD_ROLE_WAITS_FOR = 10, /* pattern: what it waits for after the end */

	/* Gauges */
	OPD_ROLE_LEVEL = 11, /* field: a counter, called by NAME; keys of one name are added up */
	OPD_ROLE_ERA = 12,   /* field: when it changes, the counter starts from nothing */

	/* Gauges with the fields pid and tid */
	OPD_ROLE_THREAD_NAME = 13,  /* pattern */
	OPD_ROLE_PROCESS_NAME = 14, /* pattern */
	OPD_ROLE_IS_WAITING = 15,   /* field: not 0 if the thread is blocked at the row's time */
};

/* Used in arrays, so it cannot grow and has no size. */
struct opd_role {
	enum opd_role_kind kind;
	const char *text;
};

struct opd_table {
	size_t size;
	enum opd_table_kind kind;
	const char *name; /* also the name of the view that lists its rows */
	const char *description;
	const struct opd_field *fields; /* those after the ones that the kind gives */
	size_t nr_fields;
	/* For gauges, a bit for each of @fields. Any other field is a level, as it stands at the
	 * time. */
	uint64_t keys;	 /* those that say what a row is about */
	uint64_t deltas; /* those that give the change since the last row with the same keys */
	const struct opd_role *roles; /* ends with a kind of 0; may be NULL */
};

struct opd_span {
	size_t size;
	uint64_t start, end;
	uint32_t pid, tid; /* tid may also number a queue */
	uint64_t correlation;
};

/* ---- Agents ---- */

/* The feature's agent in one process, from start until stop. See <opscope/agent.h>. */
struct opd_agent {
	size_t size;
	uint32_t pid, uid; /* from the kernel, not from the program */
	const char *app;

	/* These are zero until start sets them. */
	void *ext;
	uint64_t settings[OPA_NR_SETTINGS]; /* for opa_setting() */
	bool is_lossless;		    /* the program is to wait when its ring is full */
	uint8_t reserved[7];

	/* When the record being handled was read: seldom over 0.1 s after it was written. */
	uint64_t time;
};

/* The variables that get a feature's agents into a program. */
struct opd_environment {
	size_t size;
	/* The path of the file @name in opscope's folder of agents, or NULL if there is none. */
	const char *(*find_agent)(struct opd_environment *environment, const char *name);
	/* These give 0 or -ENOMEM. The last two keep what the variable has, as a list with ':'. */
	int (*set)(struct opd_environment *environment, const char *name, const char *value);
	int (*prepend)(struct opd_environment *environment, const char *name, const char *value);
	int (*append)(struct opd_environment *environment, const char *name, const char *value);
	OP_PRINTF(2, 3) void (*log)(struct opd_environment *environment, const char *fmt, ...);
	const char *command; /* the file that operf is about to run; else NULL */
};

/* ---- Tracepoints ---- */

/* Where a tracepoint's raw data has a field. Used in arrays, so it cannot grow and has no size. */
struct opd_raw_field {
	const char *name;
	uint16_t offset, size;
	bool is_signed;
	bool is_swapped; /* it was recorded in the other byte order */
};

struct opd_tracepoint {
	size_t size;
	const char *name;	  /* "SYSTEM:NAME" */
	uint64_t id;		  /* the config of a PERF_TYPE_TRACEPOINT event */
	const char *print_format; /* what follows "print fmt: " */
	const struct opd_raw_field *fields;
	size_t nr_fields;
};

/* NULL if @point has no such field, or is NULL. */
static inline const struct opd_raw_field *opd_find_raw_field(const struct opd_tracepoint *point,
							     const char *name)
{
	for (size_t i = 0; point && i < point->nr_fields; i++)
		if (strcmp(point->fields[i].name, name) == 0)
			return &point->fields[i];
	return NULL;
}

/* For decode: the field's bytes. NULL if @field is, or if the sample is too short for it. */
static inline const void *opd_raw_bytes(const struct transient *trans,
					const struct opd_raw_field *field)
{
	if (!field || (uint32_t)field->offset + field->size > trans->raw_size)
		return NULL;
	return (const char *)trans->raw + field->offset;
}

/* Likewise an integer or pointer, extended by its sign if it has one; else 0. */
static inline uint64_t opd_raw_number(const struct transient *trans,
				      const struct opd_raw_field *field)
{
	const void *bytes = opd_raw_bytes(trans, field);
	uint64_t value = 0;

	if (!field || !bytes || !field->size || field->size > sizeof(value))
		return 0;
	if (field->size == sizeof(uint64_t))
		memcpy(&value, bytes, sizeof(uint64_t));
	else if (field->size == sizeof(uint32_t))
		memcpy(&value, bytes, sizeof(uint32_t));
	else
		memcpy(&value, bytes, field->size);

	const unsigned int spare = 64U - 8U * field->size;

	if (field->is_swapped)
		value = __builtin_bswap64(value);
	if (field->is_swapped == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
		value <<= spare;
	return field->is_signed ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

/* ---- The collector, as a feature sees it ---- */

enum {
	OPD_SOURCE_DATA_MAPS = 1, /* find_mapping is to know data mappings too, not only code */
	OPD_SOURCE_NO_STACKS = 2, /* never take call stacks for this source */
	OPD_SOURCE_EXACT = 4,	  /* if it is refused, fail; do not try without the kernel */
	/* Watch every task, even if fewer are being profiled. No call stacks are then taken. */
	OPD_SOURCE_WHOLE_MACHINE = 8,
	OPD_SOURCE_KERNEL_STACK = 16, /* without --callgraph, still take the kernel's callers */
	OPD_SOURCE_BUSY = 32,	      /* give it larger buffers, if locked memory allows */
};

/*
 * A perf event for the collector to open on whatever is being profiled. Fill in what the event is,
 * its period, and any sample_type bits beyond address, thread and time. The collector adds those,
 * the clock and the call stack.
 */
struct opd_source {
	size_t size;
	const char *name; /* for messages */
	const struct perf_event_attr *attr;
	const char *pmu; /* if set, attr's type and the CPUs to use come from this PMU in sysfs */
	unsigned int flags;
	unsigned int reserved;
	/* For a tracepoint: which hits the kernel is to keep, in tracefs's syntax. NULL for all. */
	const char *filter;
};

/* Each feature has its own, which lasts until ext_deinit returns. */
struct opd_host {
	size_t size;

	/*
	 * For ext_init; events and tables can also be declared later. The first two return 0 and
	 * the others a number for later use, or fail.
	 */
	int (*declare_event)(struct opd_host *host, unsigned int counter, uint64_t period,
			     struct op_error *err);
	int (*declare_transient)(struct opd_host *host, size_t ext_size, struct op_error *err);
	int (*declare_table)(struct opd_host *host, const struct opd_table *table,
			     struct op_error *err);
	int (*add_source)(struct opd_host *host, const struct opd_source *source,
			  struct op_error *err);
	/* The @index'th of this feature's events that --event named, or NULL after the last. */
	const struct opd_ext_request *(*request)(struct opd_host *host, size_t index);

	/*
	 * Recording. These cannot fail: what there is no room for is counted as lost, and counts
	 * under an event that was not declared are ignored.
	 */
	/* For the sample handler: one sample of @weight, at @trans's code and call stack. */
	void (*count)(struct opd_host *host, const struct transient *trans, unsigned int counter,
		      uint64_t weight);
	/* For the sync handler: what the feature has gathered itself, at an offset in a binary. */
	void (*count_at)(struct opd_host *host, struct sfile *sfile, uint64_t offset,
			 unsigned int counter, uint64_t samples, uint64_t weight);
	void (*count_named)(struct opd_host *host, const struct opd_named_count *count);
	void (*emit_span)(struct opd_host *host, int table, const struct opd_span *span,
			  const union opd_value *fields);
	void (*emit_gauge)(struct opd_host *host, int table, uint64_t time,
			   const union opd_value *fields);
	/* Admits to records that could not be used. Reports show @cause, a few words, as it is. */
	void (*lose)(struct opd_host *host, const char *cause, uint64_t records);

	/* What @pid has at @address, as of the record being handled. Set @mapping->size first. */
	bool (*find_mapping)(struct opd_host *host, uint32_t pid, uint64_t address,
			     struct opd_mapping *mapping);
	OP_PRINTF(2, 3) void (*log)(struct opd_host *host, const char *fmt, ...);

	/* False if the data is to come from files. No source is then opened. */
	bool (*is_live)(struct opd_host *host);
	/*
	 * About the machine, or the one that the perf.data being read came from: "host", "kernel",
	 * "arch", "cpu", or "cpuid" (on x86 "VENDOR,FAMILY,MODEL,STEPPING", in decimal). NULL if it
	 * is not known. "daemon" is "yes" in oprofiled, and else NULL.
	 */
	const char *(*fact)(struct opd_host *host, const char *key);
	/* Opens @source on what is being profiled, and closes it. Fails as attaching it would. */
	int (*try_source)(struct opd_host *host, const struct opd_source *source,
			  struct op_error *err);
	/* Adds to the session's file @name, which ends in ".log", at the next sync. */
	void (*append)(struct opd_host *host, const char *name, const void *bytes, size_t size);

	/* Each of these takes one more hold on the site that it gives, or gives 0. */
	/* For the sample and observe handlers: the sample's code and call stack. */
	uint32_t (*hold_site)(struct opd_host *host, const struct transient *trans,
			      unsigned int flags);
	/* The variable that @pid has at @address, if that may lie in a binary's or the kernel's
	 * data. */
	uint32_t (*hold_data_site)(struct opd_host *host, uint32_t pid, uint64_t address);
	/* Whatever the feature still holds at its end is released for it. */
	void (*release_site)(struct opd_host *host, uint32_t site);
	/*
	 * Adds to a counter at a site, from any handler. Site 0 and variables count under
	 * "[unknown]".
	 */
	void (*count_site)(struct opd_host *host, uint32_t site, unsigned int counter,
			   uint64_t samples, uint64_t weight);
	/* Its addresses are placed by what the process has mapped as of the record being handled.
	 */
	uint32_t (*hold_stack)(struct opd_host *host, const struct opd_stack *stack);
	/* Code known by name alone, such as a GPU kernel, called from a held site or from 0. */
	uint32_t (*hold_named_site)(struct opd_host *host, uint32_t caller, const char *image,
				    const char *symbol);
	/* One more hold on a site that is held. Gives @site. */
	uint32_t (*keep_site)(struct opd_host *host, uint32_t site);
	/* As of the record being handled, or "". @pid may be 0. It lasts until the next call. */
	const char *(*thread_name)(struct opd_host *host, uint32_t pid, uint32_t tid);

	/* For the record handler: what a key from opa_text() stands for, or NULL. */
	const char *(*agent_text)(struct opd_host *host, struct opd_agent *agent, uint64_t key);
	/*
	 * Likewise for a stack's key, as thread @tid's. An unknown key, or 0, gives the process
	 * alone. The site is only lent, until the handler returns.
	 */
	uint32_t (*agent_site)(struct opd_host *host, struct opd_agent *agent, uint64_t key,
			       uint32_t tid);

	/*
	 * The tracepoint "SYSTEM:NAME" of this kernel, or of the perf.data being read, for which
	 * ask in adopt. It lasts until ext_deinit returns. NULL, with the reason, if there is none.
	 */
	const struct opd_tracepoint *(*find_tracepoint)(struct opd_host *host, const char *name,
							struct op_error *err);
	/*
	 * Visits the threads that are being profiled, as /proc lists them now, which is slow. False
	 * if they cannot be listed: in a recording, or before the command has been run.
	 */
	bool (*each_thread)(struct opd_host *host,
			    void (*visit)(void *arg, uint32_t pid, uint32_t tid), void *arg);

	/*
	 * For addresses that belong to no process here: see OPD_PLACED_FILES. Says that the ELF
	 * file at @path was loaded with its lowest page at @address or, if @is_shift, that much
	 * above where it was linked. Fails if it overlaps another.
	 */
	int (*place_file)(struct opd_host *host, const char *path, uint64_t address, bool is_shift,
			  struct op_error *err);
	/* For an importer: @time of the file being read was @wall, in nanoseconds since 1970. */
	void (*pair_clocks)(struct opd_host *host, uint64_t time, uint64_t wall);
	/* Whether sources get call stacks, because the user gave --callgraph. */
	bool (*takes_stacks)(struct opd_host *host);
};

/* ---- Reports, as a view sees them ---- */

struct opd_report_count {
	size_t size;
	const char *event, *app, *image;
	const char *symbol; /* NULL for code without a name */
	uint64_t offset;
	uint64_t samples, weight;
	uint64_t site; /* its code and callers, for describe() */
	uint64_t cpu;  /* UINT32_MAX unless CPUs were kept apart */
};

/* How finely the user wants code told apart. */
enum opd_grain {
	OPD_BY_SYMBOL,
	OPD_BY_LINE,	    /* --debug-info */
	OPD_BY_INSTRUCTION, /* --details */
};

/* The innermost frame of a site. Its texts last as long as the report. */
struct opd_frame {
	size_t size;
	const char *app, *image;
	const char *symbol; /* NULL if it has no name */
	const char *source; /* "FILE:LINE", if the grain is finer than symbols and it is known */
	uint64_t address;   /* as linked */
	uint64_t symbol_offset; /* from the start of the symbol */
	uint64_t caller;	/* a site; 0 after the outermost */
	/* Counts up from 0. Frames share one if they are the same code at the report's grain. */
	uint64_t place;
	const char *label; /* the symbol, or what reports call code without one: "IMAGE+0x1c0" */
};

/* The data that the user's profile spec selects, and the table that the view makes of it. */
struct opd_report {
	size_t size;

	/* Both stop at, and return, the first non-zero result of @visit. */
	int (*each_count)(struct opd_report *report, const char *event /* NULL for all */,
			  int (*visit)(void *arg, const struct opd_report_count *count), void *arg,
			  struct op_error *err);
	/*
	 * @visit is given the NULL-terminated list of @fields, in that order. Their texts last as
	 * long as the report, and equal ones have the same address.
	 */
	int (*each_row)(struct opd_report *report, const char *table, const char *const *fields,
			int (*visit)(void *arg, const union opd_value *values), void *arg,
			struct op_error *err);

	/* Set the columns once, then add rows in order. opreport writes them in any format. */
	int (*set_columns)(struct opd_report *report, const struct opd_field *columns,
			   size_t nr_columns, struct op_error *err);
	int (*add_row)(struct opd_report *report, const union opd_value *values,
		       struct op_error *err);

	const char *args; /* what follows "NAME:" in --view or --format, or "" */
	uint64_t grain;	  /* enum opd_grain */
	/* From a visitor too. Set @frame->size first. Site 0 has "" for its app and image. */
	int (*describe)(struct opd_report *report, uint64_t site, struct opd_frame *frame,
			struct op_error *err);
	/* Whether the selected sessions recorded an event or have a table, even an empty one. */
	bool (*has)(struct opd_report *report, const char *name);
	/* A line for the reader, shown with the table. */
	OP_PRINTF(2, 3) void (*note)(struct opd_report *report, const char *fmt, ...);
	/* A name kept as text, as --demangle shows it. Gives @text, or what lasts as the report. */
	const char *(*demangle)(struct opd_report *report, const char *text);
	/*
	 * In place of add_row, for more rows than are worth keeping. @produce is called whenever
	 * they are wanted, after run has returned too. Each time it adds the same @nr_rows, and
	 * stops at, and returns, the first non-zero result of add_row. @release is called in the
	 * end, even if this fails.
	 */
	int (*stream_rows)(struct opd_report *report, size_t nr_rows,
			   int (*produce)(void *arg, struct op_error *err),
			   void (*release)(void *arg), void *arg, struct op_error *err);
	/* What the wall clock read at @time, in nanoseconds since 1970. 0 if it is not known. */
	uint64_t (*wall_time)(struct opd_report *report, uint64_t time);
	/*
	 * As each_row, for a gauge whose levels stand until they change. With --since it begins
	 * with the last earlier row of each set of keys, at the window's start and with deltas of
	 * 0.
	 */
	int (*each_level)(struct opd_report *report, const char *table, const char *const *fields,
			  int (*visit)(void *arg, const union opd_value *values), void *arg,
			  struct op_error *err);
	/* As each_row, whatever tgid:, tid: and cpu: say: for a table that explains other rows. */
	int (*each_row_of_all)(struct opd_report *report, const char *table,
			       const char *const *fields,
			       int (*visit)(void *arg, const union opd_value *values), void *arg,
			       struct op_error *err);
	/*
	 * Fails if the sessions have a table of that name in which one of its fields has another
	 * type. A value is of the stored type, so call it before taking one for a text.
	 */
	int (*expect)(struct opd_report *report, const struct opd_table *table,
		      struct op_error *err);
};

/* In a column of numbers, a cell that has none: "-" in text, null in JSON, empty in CSV. */
#define OPD_NO_VALUE ((union opd_value){ .u = UINT64_C(0x7fffffffffffffff) })

/* ---- Handlers ---- */

struct opd_ext_sfile_handlers {
	size_t size;
	/* Before the first sample that the feature counts in a binary. */
	int (*create)(void *state, struct sfile *sfile, struct op_error *err);
	/* In place of create, for a binary that is first met as a caller of code in @from. */
	int (*dup)(void *state, struct sfile *to, const struct sfile *from, struct op_error *err);
	/* When the binary is forgotten or the feature ends; always after a last sync. */
	void (*close)(void *state, struct sfile *sfile);
	/* Before each sync of the store. */
	int (*sync)(void *state, struct sfile *sfile, struct op_error *err);
	/* For each call of count: may change @counter. Returns OPD_KEEP or OPD_DROP, or fails. */
	int (*get)(void *state, struct sfile *sfile, const struct transient *trans,
		   unsigned int *counter, struct op_error *err);
	/*
	 * Describes counters 0, 1, ... and gives NULL after the last. @state is NULL when events
	 * are only being listed. The result must last as long as @state, or for ever.
	 */
	const struct opd_ext_event *(*find_counter_event)(void *state, unsigned int counter);
};

struct opd_ext_trans_handlers {
	size_t size;
	/*
	 * Each record of the feature's own sources, in time order, while it is still in the
	 * kernel's buffer. Returns OPD_KEEP to send a sample on, OPD_DROP to end there, or fails.
	 */
	int (*decode)(void *state, struct transient *trans, const struct perf_event_header *record,
		      struct op_error *err);
	/*
	 * Each sample kept, once its binary and call stack are known: call count for every event
	 * that it stands for. Without this handler it counts once, under counter 0. Samples may
	 * come out of order here, since a stack can have to wait for its unwind rules.
	 */
	int (*sample)(void *state, const struct transient *trans, struct op_error *err);
	/* Each sample of an ordinary event. OPD_DROP keeps it out of the profile. */
	int (*observe)(void *state, const struct transient *trans, struct op_error *err);
	/* Threads that begin or end while it is attached. An exec is neither; a set-id one may end
	 * it. */
	int (*task_start)(void *state, uint32_t pid, uint32_t tid, uint64_t time,
			  struct op_error *err);
	int (*task_exit)(void *state, uint32_t pid, uint32_t tid, uint64_t time,
			 struct op_error *err);
	/*
	 * Before each sync of the store while attached, and once more before ext_detach. The
	 * kernel's records from before @now have all been handled.
	 */
	int (*tick)(void *state, uint64_t now, struct op_error *err);
	/*
	 * Records that @source had for @cpu between @start and @end are lost, and already counted.
	 * Live, this comes before any record later than @start. In a recording it comes at @end,
	 * once for all sources, as source -1; and @cpu is UINT32_MAX if the file does not say.
	 */
	void (*gap)(void *state, int source, uint32_t cpu, uint64_t start, uint64_t end);
	/* Five times a second while live, after the records so far: for what passes between syncs.
	 */
	int (*poll)(void *state, uint64_t now, struct op_error *err);
};

/* An event in a perf.data file. */
struct opd_recorded_event {
	size_t size;
	const char *name;
	const char *pmu; /* "" if the file does not say */
	const struct perf_event_attr *attr;
};

/* From adopt: the event is to be an ordinary one after all. */
#define OPD_NOT_ADOPTED INT32_MAX
/* From adopt, added to the number: the event counts as an ordinary one as well. */
#define OPD_ALSO_ORDINARY (1 << 30)

struct opd_ext_import_handlers {
	size_t size;
	/* @head is the file's first bytes, up to 4096; there are none for a folder. */
	bool (*recognise)(const char *path, const void *head, size_t head_size);
	/*
	 * Runs after ext_init, may block, and records through the host. Sources are not opened.
	 * @path is never a pipe.
	 */
	int (*read)(void *state, const char *path, struct op_error *err);

	/* Whether an event of a perf.data is the feature's. If so it is started, if need be. */
	bool (*claims)(const struct opd_recorded_event *event);
	/*
	 * For each event claimed, before its records go to decode as a source's would. Gives the
	 * number that trans->source is to hold, or OPD_NOT_ADOPTED, or fails.
	 */
	int (*adopt)(void *state, const struct opd_recorded_event *event, struct op_error *err);

	/*
	 * Once, after the last file, and may record as read does. So a feature whose files depend
	 * on one another can list them in read, and read them here. Its errors should name the
	 * file.
	 */
	int (*finish)(void *state, struct op_error *err);
};

struct opd_ext_agent_handlers {
	size_t size;
	/*
	 * Runs without ext_init. @args are the feature's, for a command that operf runs; for
	 * dormant agents, which may be attached with any, they are NULL.
	 */
	int (*environment)(struct opd_environment *environment, const char *args,
			   struct op_error *err);
	/*
	 * For each process that has the feature's agent: after ext_attach, or when it connects.
	 * Returns OPD_KEEP to wake the agent, OPD_DROP to leave it dormant, or fails.
	 */
	int (*start)(void *state, struct opd_agent *agent, struct op_error *err);
	/*
	 * Each record, in the order in which the program reserved them. @body is our own copy,
	 * aligned to 8, with its size rounded up to that. It may hold anything: return OPD_DROP to
	 * have it counted as malformed. To fail is to let one program end the feature for all.
	 */
	int (*record)(void *state, struct opd_agent *agent, unsigned int type, const void *body,
		      size_t size, struct op_error *err);
	/* Records have been lost since those that came before. They are already counted. */
	void (*gap)(void *state, struct opd_agent *agent);
	/* After its last record. @has_ended if it exited or ran exec; else it is being detached. */
	void (*stop)(void *state, struct opd_agent *agent, bool has_ended);
};

/* A report for opreport --view=NAME. It runs without ext_init. */
struct opd_ext_view {
	size_t size;
	const char *name;
	const char *description;
	int (*run)(struct opd_report *report, struct op_error *err);
	/* What may follow "NAME:", such as "min=BYTES,since=SECONDS". If NULL, nothing may. */
	const char *arguments;
	/*
	 * If set, the title of a finding at the top of the HTML report, such as "Longest wait". It
	 * is the row with the most in the column @headline_value. The other two name the columns,
	 * of text or sites, that say what that is and where; the last may be NULL. Where the
	 * subject is a site, rows with the program's own code on their stacks go before all others.
	 */
	const char *headline;
	const char *headline_value, *headline_subject, *headline_context;
	/* May be NULL. A column of text that stands in for an unknown subject: "thread NAME". */
	const char *headline_stand_in;
	/* May be NULL. If the value is a sum, the column that says of how many: "in 12 waits". */
	const char *headline_count;
};

enum {
	OPD_FORMAT_BINARY = 1, /* it is not for a terminal */
};

/* A kind of output, for opreport --format=NAME. It runs without ext_init. */
struct opd_ext_format {
	size_t size;
	const char *name;
	const char *description;
	/*
	 * Reads as a view does, but makes no table; its notes go to standard error. opreport checks
	 * @out for errors, and keeps no file of a format that fails.
	 */
	int (*write)(struct opd_report *report, FILE *out, struct op_error *err);
	const char *arguments; /* as for a view */
	uint64_t flags;	       /* OPD_FORMAT_* */
};

struct opd_ext_handlers {
	size_t size;
	/*
	 * Parses @args (the text after "NAME:", or ""), declares events and tables, and asks for
	 * sources. What it leaves in @state goes to every other handler. If it fails having set
	 * @state, ext_deinit is still called, so one function can release everything.
	 */
	int (*ext_init)(void **state, struct opd_host *host, const char *args,
			struct op_error *err);
	void (*ext_deinit)(void *state);
	void (*ext_help)(FILE *out);
	void (*ext_print_stats)(void *state, FILE *out);
	/* Just before its sources start, and after their last record; any number of times. */
	int (*ext_attach)(void *state, struct op_error *err);
	void (*ext_detach)(void *state);

	const struct opd_ext_sfile_handlers *ext_sfile;
	const struct opd_ext_trans_handlers *ext_trans;
	const struct opd_ext_import_handlers *ext_import;
	const struct opd_ext_view *const *ext_views; /* ends with NULL */
	const struct opd_ext_agent_handlers *ext_agent;

	/*
	 * Runs without ext_init, before settings are saved or used. Fails if @args or the host's
	 * requests would be wrong on any machine. @host records nothing.
	 */
	int (*ext_check)(struct opd_host *host, const char *args, struct op_error *err);

	const struct opd_ext_format *const *ext_formats; /* ends with NULL */
};

struct opd_ext_options {
	size_t size;
	const char *name; /* lower-case letters, digits, '-' and '_' */
	const char *description;
	const struct opd_ext_handlers *handlers;
	/* If set, it may be named more than once, and gets the arguments with this between them. */
	const char *joint;
};

/* What a plug-in defines. */
__attribute__((visibility("default"))) extern const struct opd_ext_options opd_ext_feature;

#ifdef __cplusplus
}
#endif

#endif
