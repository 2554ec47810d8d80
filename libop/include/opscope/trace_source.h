/*
 * The tracing service, for back ends: code that sees what a runtime does and writes records of it.
 * Link with -lopagent. A back end calls optrace_add_source() once, and then for each call:
 *
 *	const uint32_t kinds = optrace_wanted();
 *
 *	if (!kinds)
 *		return next(arguments);
 *	const uint64_t id = optrace_correlate(OPTRACE_KIND_KERNEL_DISPATCH, DOMAIN,
 *					      __builtin_return_address(0));
 *	...
 *	if (kinds & OPTRACE_BIT(OPTRACE_KIND_RUNTIME_API))
 *		optrace_write(&call.record);
 *
 * Any thread may call these, but no signal handler. None changes errno.
 */
#ifndef OPSCOPE_TRACE_SOURCE_H
#define OPSCOPE_TRACE_SOURCE_H

#include <opscope/trace.h>

/*
 * For a variable of each thread, in a library that is loaded late. With the usual model glibc
 * allocates it at its first use, and ends the program if that fails. The room for this one is
 * shared by all such libraries, so keep to some words.
 */
#ifdef __GLIBC__
#define OPTRACE_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define OPTRACE_THREAD_LOCAL __thread
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define OPTRACE_MAX_SOURCES 16
#define OPTRACE_MAX_RECORD 512 /* bytes, without the name */

/* For a back end that sees no calls while dormant: the service's thread asks the tools for it. */
#define OPTRACE_SOURCE_POLL 1U
#define OPTRACE_POLL_MS 100

/* A forked child keeps only such sources. It polls them from its first optrace_wanted(). */
#define OPTRACE_SOURCE_FORKS 2U

/* Any of the functions may be NULL. They run one at a time, on any thread, and may write records.
 */
struct optrace_source {
	size_t size; /* sizeof(struct optrace_source) */
	uint64_t flags;
	/* The set of kinds that some tool takes is now @kinds. It begins empty. */
	void (*changed)(uint32_t kinds, void *data);
	/* Write what you hold: a tool is about to be detached, or the process to exit. */
	void (*flush)(void *data);
	/* With OPTRACE_SOURCE_POLL: runs at each poll while any kind is on. */
	void (*tick)(void *data);
	void *data;
};

/*
 * Copies @source, and keeps its library loaded. The first call finds and starts the tools.
 * changed() may run before this returns. The flush at exit comes before the atexit handlers that
 * were registered before this call, and is the last that the source hears.
 */
enum optrace_status optrace_add_source(const struct optrace_source *source);

/*
 * Names the calls of @domain, for one of the two API kinds: @names[n], unless NULL, is that of
 * OPTRACE_CALL(domain, n). The array and its texts must last. Do it before optrace_add_source(), so
 * that tools can look them up when they start.
 */
enum optrace_status optrace_name_calls(uint32_t kind, uint32_t domain, const char *const *names,
				       size_t count);

/*
 * The kinds that some tool takes. This first asks the tools whether they want attaching or
 * detaching, so it can run your changed() and flush(): hold no lock that they need. It is 0 inside
 * a tool's record callbacks, whose own calls are not traced.
 */
uint32_t optrace_wanted(void);

/* The same without asking, for completion callbacks and the runtime's own threads. */
uint32_t optrace_kinds(void);

/*
 * For the entry of a call that may launch work of @kind (0 if not known): gives a new correlation
 * id, and tells the tools on this thread. See struct optrace_launch.
 */
uint64_t optrace_correlate(uint32_t kind, uint32_t domain, const void *caller);

/* The same with the members of an OPA_CALLER(), which spares a tool the walk through our frames. */
uint64_t optrace_correlate_frame(uint32_t kind, uint32_t domain, uintptr_t pc, uintptr_t sp,
				 uintptr_t fp);

/* A new id, never 0, that no tool is told of. */
uint64_t optrace_new_id(void);

/* Tells the tools of such an @id after all, when its call turns out to launch work. */
void optrace_announce(uint64_t id, uint32_t kind, uint32_t domain, const void *caller);

/* gettid() without the system call. */
uint32_t optrace_thread(void);

/* Begins the initializer, in C, of a record of @type. */
#define OPTRACE_RECORD(type, kind_) .record.size = sizeof(type), .record.kind = (kind_)

/*
 * Hands the record to each context that takes it; neither it nor its name is needed afterwards. A
 * NULL name becomes that of the call for the API kinds, and "" for the rest. A record of an unknown
 * kind, or too short for its kind, is refused.
 */
enum optrace_status optrace_write(const struct optrace_record *record);

/* Admits to records that were lost before they got here. */
void optrace_lose(uint64_t records);

#ifdef __cplusplus
}
#endif

#endif
