/*
 * Inside the tracing service. There is one service in a process, so its state is static.
 *
 * Tools, sources, contexts and buffers lie in arrays that only grow, and are read without a lock.
 * The locks, outermost first:
 *
 *	control		held while tools and sources are started, attached or told of changes
 *	tables		held briefly to make or change a context or buffer
 *	a buffer's
 *	a worker's
 *
 * The holder of control waits for callbacks to end. So a thread that is in a callback never waits
 * for control: it notes what it wants, and the control worker sees to it.
 */
#ifndef LIBOPAGENT_TRACE_PRIVATE_H
#define LIBOPAGENT_TRACE_PRIVATE_H

#include <pthread.h>
#include <stdbool.h>

#include <opscope/base.h>
#include <opscope/trace_source.h>

#pragma GCC visibility push(hidden)

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

#define NR_KINDS (OPTRACE_KIND_LAST + 1)
#define NEVER UINT64_MAX

static inline bool is_kind(uint32_t kind)
{
	return kind >= 1 && kind <= OPTRACE_KIND_LAST;
}

/* trace_process.c */

struct trace_thread {
	uint32_t id;	    /* 0 until asked for */
	uint32_t callbacks; /* how deep it is in the delivery of records */
	uint32_t controls;  /* how many times it holds the control lock */
	bool is_deliverer;
};

extern OPTRACE_THREAD_LOCAL struct trace_thread trace_self;
extern pthread_mutex_t trace_tables;

/* A thread of ours. It starts when it is first woken. */
struct trace_worker {
	const char *name;
	uint64_t (*work)(void); /* gives when to run again, or NEVER */
	pthread_mutex_t lock;
	pthread_cond_t woken;
	bool is_running;
	bool is_woken;
};

extern struct trace_worker trace_deliverer, trace_controller;

bool trace_wake(struct trace_worker *worker);
struct timespec trace_timespec(uint64_t time);

/* Copies a struct that begins with its size, and that had @least bytes in its first release. */
enum optrace_status trace_adopt(void *ours, size_t size, const void *theirs, size_t least);

/* trace_names.c */

bool trace_may_exist(uint32_t kind, uint32_t operation);
const char *trace_default_name(const struct optrace_record *record);

/* trace_buffer.c */

bool trace_is_buffer_of(const struct optrace_buffer *buffer, uint32_t client);
void trace_buffer_put(const struct optrace_record *record, void *data); /* @data is the buffer */
void trace_buffer_lose(struct optrace_buffer *buffer, uint64_t records);
void trace_flush_buffers(uint32_t client);
uint64_t trace_deliver_buffers(void);
void trace_buffers_forked(void);

/* trace_context.c */

struct trace_route {
	optrace_record_fn *deliver; /* NULL if the kind is not taken */
	void *data;
	uint32_t *operations; /* sorted */
	size_t nr_operations;
};

/* What follows is_started changes only while that is false and there are no users. */
struct optrace_context {
	int users; /* threads that may be reading the rest */
	uint32_t client;
	bool is_started;
	struct trace_route routes[NR_KINDS];
	optrace_launch_fn *request;
	void *request_data;
	optrace_loss_fn *lost;
	void *lost_data;
} __attribute__((aligned(64)));

/* What the started contexts want. A set of contexts has a bit for each. */
struct trace_demand {
	uint32_t kinds;
	uint64_t started;
	uint64_t launches;
	uint64_t takers[NR_KINDS];
};

extern struct optrace_context trace_contexts[OPTRACE_MAX_CONTEXTS];
extern struct trace_demand trace_demand;

bool trace_is_context(const struct optrace_context *context);
size_t trace_contexts_of(uint32_t client, struct optrace_context **contexts);
void trace_stop_contexts(uint32_t client);
void trace_contexts_forked(void);

/* trace_control.c */

/* False if it was not to be had within @patience. Unlocking carries out what has been asked for. */
bool trace_lock_control(uint64_t patience);
void trace_unlock_control(void);
void trace_release_control(void); /* unlocks and no more */

/* Has what was asked for carried out: now if this thread may wait, or else soon. */
enum optrace_status trace_settle(void);

void trace_flush_sources(void);
bool trace_tell_sources(void); /* false if they had nothing to learn */
bool trace_lock_for_exit(void);
uint64_t trace_control_work(void);
void trace_control_forked(void);

/* trace_tools.c */

enum optrace_status trace_check_client(uint32_t client);

/* These want the control lock. */
struct trace_found;
void trace_start_found(const struct trace_found *found);
bool trace_settle_tools(void); /* false if there was nothing to do */
bool trace_has_askers(void);

/* Makes the next optrace_wanted() settle. */
void trace_unsettle(void);

/* trace_find.c. These take the dynamic loader's lock, so call them before taking control. */

struct trace_found {
	size_t count;
	struct {
		optrace_configure_fn *configure;
		optrace_configure_attach_fn *configure_attach;
	} tools[OPTRACE_MAX_TOOLS];
};

void trace_find_tools(struct trace_found *found);
void trace_keep_loaded(const void *address);

#pragma GCC visibility pop

#endif
