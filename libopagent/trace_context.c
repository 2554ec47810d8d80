/* Making, configuring, starting and stopping contexts. trace_write.c is what reads them. */
#include "libopagent/trace_private.h"

#include <sys/syscall.h>

#define MAX_OPERATIONS ((size_t)1 << 20)

struct optrace_context trace_contexts[OPTRACE_MAX_CONTEXTS];
struct trace_demand trace_demand;
static size_t nr_contexts;

bool trace_is_context(const struct optrace_context *context)
{
	const uintptr_t offset = (uintptr_t)context - (uintptr_t)trace_contexts;

	return offset < LOAD(nr_contexts) * sizeof(*context) && offset % sizeof(*context) == 0;
}

size_t trace_contexts_of(uint32_t client, struct optrace_context **contexts)
{
	size_t count = 0;

	for (size_t i = 0; i < LOAD(nr_contexts); i++)
		if (trace_contexts[i].client == client)
			contexts[count++] = &trace_contexts[i];
	return count;
}

enum optrace_status optrace_create_context(uint32_t client, struct optrace_context **context)
{
	const enum optrace_status status =
		context ? trace_check_client(client) : OPTRACE_INVALID_ARGUMENT;

	if (status)
		return status;
	pthread_mutex_lock(&trace_tables);
	*context = nr_contexts < OPTRACE_MAX_CONTEXTS ? &trace_contexts[nr_contexts] : NULL;
	if (*context) {
		(*context)->client = client;
		STORE(nr_contexts, nr_contexts + 1);
	}
	pthread_mutex_unlock(&trace_tables);
	return *context ? OPTRACE_OK : OPTRACE_NO_RESOURCES;
}

/* Waits for the last users of a stopped context, unless they might be waiting for us. */
static bool drain(const struct optrace_context *context)
{
	const struct timespec pause = trace_timespec(OP_MSEC / 20);

	while (__atomic_load_n(&context->users, __ATOMIC_SEQ_CST) > 0 &&
	       !LOAD(context->is_started)) {
		if (trace_self.callbacks)
			return false;
		/* libc's would be a point at which the thread can be cancelled. */
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, NULL);
	}
	return true;
}

/*
 * On success the tables are locked. Users are counted under the lock, since another thread may
 * stop the context, or start and stop it, at any time before.
 */
static enum optrace_status begin_change(const struct optrace_context *context)
{
	if (!trace_is_context(context))
		return OPTRACE_CONTEXT_NOT_FOUND;
	while (drain(context)) {
		pthread_mutex_lock(&trace_tables);

		const bool is_started = context->is_started;

		if (!is_started && __atomic_load_n(&context->users, __ATOMIC_SEQ_CST) <= 0)
			return OPTRACE_OK;
		pthread_mutex_unlock(&trace_tables);
		if (is_started)
			return OPTRACE_CONTEXT_STARTED;
	}
	return OPTRACE_BUSY;
}

static enum optrace_status end_change(enum optrace_status status)
{
	pthread_mutex_unlock(&trace_tables);
	return status;
}

static int by_value(const void *left, const void *right)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return OP_COMPARE(a, b);
}

static enum optrace_status set_filter(struct trace_route *route, uint32_t kind,
				      const uint32_t *operations, size_t count)
{
	if (!count)
		return OPTRACE_OK;
	if (!operations || count > MAX_OPERATIONS)
		return OPTRACE_INVALID_ARGUMENT;
	for (size_t i = 0; i < count; i++)
		if (!trace_may_exist(kind, operations[i]))
			return OPTRACE_OPERATION_NOT_FOUND;
	route->operations = malloc(count * sizeof(*operations));
	if (!route->operations)
		return OPTRACE_NO_RESOURCES;
	memcpy(route->operations, operations, count * sizeof(*operations));
	qsort(route->operations, count, sizeof(*operations), by_value);
	route->nr_operations = count;
	return OPTRACE_OK;
}

enum optrace_status optrace_configure_direct(struct optrace_context *context, uint32_t kind,
					     const uint32_t *operations, size_t count,
					     optrace_record_fn *deliver, void *data)
{
	struct trace_route route = { .deliver = deliver, .data = data };

	if (!is_kind(kind))
		return OPTRACE_KIND_NOT_FOUND;

	enum optrace_status status = deliver ? begin_change(context) : OPTRACE_INVALID_ARGUMENT;

	if (status)
		return status;
	if (context->routes[kind].deliver)
		return end_change(OPTRACE_ALREADY_CONFIGURED);
	status = set_filter(&route, kind, operations, count);
	if (!status)
		context->routes[kind] = route;
	return end_change(status);
}

enum optrace_status optrace_configure_buffered(struct optrace_context *context, uint32_t kind,
					       const uint32_t *operations, size_t count,
					       struct optrace_buffer *buffer)
{
	if (!trace_is_context(context))
		return OPTRACE_CONTEXT_NOT_FOUND;
	if (!trace_is_buffer_of(buffer, context->client))
		return OPTRACE_BUFFER_NOT_FOUND;
	return optrace_configure_direct(context, kind, operations, count, trace_buffer_put, buffer);
}

enum optrace_status optrace_configure_launches(struct optrace_context *context,
					       optrace_launch_fn *request, void *data)
{
	const enum optrace_status status =
		request ? begin_change(context) : OPTRACE_INVALID_ARGUMENT;

	if (status)
		return status;
	if (context->request)
		return end_change(OPTRACE_ALREADY_CONFIGURED);
	context->request = request;
	context->request_data = data;
	return end_change(OPTRACE_OK);
}

enum optrace_status optrace_configure_losses(struct optrace_context *context, optrace_loss_fn *lost,
					     void *data)
{
	const enum optrace_status status = lost ? begin_change(context) : OPTRACE_INVALID_ARGUMENT;

	if (status)
		return status;
	if (context->lost)
		return end_change(OPTRACE_ALREADY_CONFIGURED);
	context->lost = lost;
	context->lost_data = data;
	return end_change(OPTRACE_OK);
}

enum optrace_status optrace_reset_context(struct optrace_context *context)
{
	const enum optrace_status status = begin_change(context);

	if (status)
		return status;
	for (uint32_t kind = 1; is_kind(kind); kind++)
		free(context->routes[kind].operations);
	memset(context->routes, 0, sizeof(context->routes));
	context->request = NULL;
	context->lost = NULL;
	return end_change(OPTRACE_OK);
}

static void set_member(uint64_t *set, const struct optrace_context *context, bool is_member)
{
	const uint64_t bit = UINT64_C(1) << (context - trace_contexts);

	STORE(*set, is_member ? *set | bit : *set & ~bit);
}

/* The tool is checked under the lock, so that one being finalized cannot slip a start in. */
static enum optrace_status set_started(struct optrace_context *context, bool on)
{
	uint32_t kinds = 0;

	pthread_mutex_lock(&trace_tables);
	if (on && trace_check_client(context->client))
		return end_change(OPTRACE_FINALIZED);
	__atomic_store_n(&context->is_started, on, __ATOMIC_SEQ_CST);
	set_member(&trace_demand.started, context, on);
	set_member(&trace_demand.launches, context,
		   on && (context->request ||
			  context->routes[OPTRACE_KIND_EXTERNAL_CORRELATION].deliver));
	for (uint32_t kind = 1; is_kind(kind); kind++) {
		set_member(&trace_demand.takers[kind], context,
			   on && context->routes[kind].deliver);
		kinds |= trace_demand.takers[kind] ? OPTRACE_BIT(kind) : 0;
	}
	STORE(trace_demand.kinds, kinds);
	return end_change(OPTRACE_OK);
}

enum optrace_status optrace_start_context(struct optrace_context *context)
{
	const enum optrace_status status =
		trace_is_context(context) ? set_started(context, true) : OPTRACE_CONTEXT_NOT_FOUND;

	return status ?: trace_settle();
}

enum optrace_status optrace_stop_context(struct optrace_context *context)
{
	if (!trace_is_context(context))
		return OPTRACE_CONTEXT_NOT_FOUND;
	/* A callback may not wait for control, and its holder may be inside a back end already. */
	if (LOAD(context->is_started) && !trace_self.callbacks && !trace_self.controls) {
		trace_lock_control(NEVER);
		trace_flush_sources();
		trace_release_control();
	}
	set_started(context, false);
	drain(context);
	return trace_settle();
}

void trace_stop_contexts(uint32_t client)
{
	struct optrace_context *contexts[OPTRACE_MAX_CONTEXTS];
	const size_t count = trace_contexts_of(client, contexts);

	for (size_t i = 0; i < count; i++)
		optrace_stop_context(contexts[i]);
}

void trace_contexts_forked(void)
{
	for (size_t i = 0; i < nr_contexts; i++)
		trace_contexts[i].users = 0;
}
