/* The way of a record, a launch or a loss from a back end to the contexts. It takes no lock. */
#include "libopagent/trace_private.h"

#define LAYOUT(type, size) \
	_Static_assert(sizeof(void *) != 8 || sizeof(struct type) == (size), #type)

/* When one of these grows, first_sizes must go on giving what it has here. */
LAYOUT(optrace_record, 48);
LAYOUT(optrace_call, 56);
LAYOUT(optrace_marker, 64);
LAYOUT(optrace_copy, 80);
LAYOUT(optrace_dispatch, 120);
LAYOUT(optrace_migration, 80);
LAYOUT(optrace_scratch, 72);
LAYOUT(optrace_scheduling, 64);
LAYOUT(optrace_code_object, 88);
LAYOUT(optrace_external, 56);

static const uint32_t first_sizes[NR_KINDS] = {
	[OPTRACE_KIND_DRIVER_API] = sizeof(struct optrace_call),
	[OPTRACE_KIND_RUNTIME_API] = sizeof(struct optrace_call),
	[OPTRACE_KIND_MARKER] = sizeof(struct optrace_marker),
	[OPTRACE_KIND_MEMORY_COPY] = sizeof(struct optrace_copy),
	[OPTRACE_KIND_KERNEL_DISPATCH] = sizeof(struct optrace_dispatch),
	[OPTRACE_KIND_PAGE_MIGRATION] = sizeof(struct optrace_migration),
	[OPTRACE_KIND_SCRATCH_MEMORY] = sizeof(struct optrace_scratch),
	[OPTRACE_KIND_QUEUE_SCHEDULING] = sizeof(struct optrace_scheduling),
	[OPTRACE_KIND_CODE_OBJECT] = sizeof(struct optrace_code_object),
	[OPTRACE_KIND_EXTERNAL_CORRELATION] = sizeof(struct optrace_external),
};

/* What a thread has pushed, for all contexts together. */
struct externals {
	size_t count;
	struct external {
		const struct optrace_context *context;
		uint64_t value;
	} * stack; /* of OPTRACE_MAX_EXTERNAL, from its first push */
};

static OPTRACE_THREAD_LOCAL struct externals externals;
static pthread_key_t stack_key;
static bool has_stack_key;
static uint64_t last_id;

/* Runs @visit for those of @set that are still started, and keeps them from changing meanwhile. */
static inline __attribute__((always_inline)) void
each_context(uint64_t set, void (*visit)(const struct optrace_context *context, const void *what),
	     const void *what)
{
	if (!set)
		return;

	const int saved = errno;

	trace_self.callbacks++;
	for (; set; set &= set - 1) {
		struct optrace_context *context = &trace_contexts[__builtin_ctzll(set)];

		/* Either we see that it has stopped, or whoever stops it sees us. */
		__atomic_fetch_add(&context->users, 1, __ATOMIC_SEQ_CST);
		if (__atomic_load_n(&context->is_started, __ATOMIC_SEQ_CST))
			visit(context, what);
		__atomic_fetch_sub(&context->users, 1, __ATOMIC_RELEASE);
	}
	trace_self.callbacks--;
	errno = saved;
}

static bool passes(const struct trace_route *route, uint32_t operation)
{
	size_t low = 0, high = route->nr_operations;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (route->operations[middle] == operation)
			return true;
		if (route->operations[middle] < operation)
			low = middle + 1;
		else
			high = middle;
	}
	return !route->nr_operations;
}

static inline void give_record(const struct optrace_context *context, const void *what)
{
	const struct optrace_record *record = what;
	const struct trace_route *route = &context->routes[record->kind];

	if (route->deliver && passes(route, record->operation))
		route->deliver(record, route->data);
}

enum optrace_status optrace_write(const struct optrace_record *record)
{
	union {
		struct optrace_record record;
		char room[OPTRACE_MAX_RECORD];
	} named;

	if (!record)
		return OPTRACE_INVALID_ARGUMENT;
	if (!is_kind(record->kind))
		return OPTRACE_KIND_NOT_FOUND;
	if (record->size < first_sizes[record->kind] || record->size > OPTRACE_MAX_RECORD)
		return OPTRACE_INVALID_ARGUMENT;

	const uint64_t takers = LOAD(trace_demand.takers[record->kind]);

	if (takers && !record->name) {
		/*
		 * Not memcpy(), which gcc would expand to a string instruction that is slow to
		 * start.
		 */
		memmove(&named, record, record->size);
		named.record.name = trace_default_name(record);
		record = &named.record;
	}
	each_context(takers, give_record, record);
	return OPTRACE_OK;
}

static bool is_first_use_of_buffer(const struct trace_route *routes, uint32_t kind)
{
	for (uint32_t earlier = 1; earlier < kind; earlier++)
		if (routes[earlier].deliver == trace_buffer_put &&
		    routes[earlier].data == routes[kind].data)
			return false;
	return routes[kind].deliver == trace_buffer_put;
}

static void give_loss(const struct optrace_context *context, const void *what)
{
	const uint64_t records = *(const uint64_t *)what;

	if (context->lost)
		context->lost(records, context->lost_data);
	for (uint32_t kind = 1; is_kind(kind); kind++)
		if (is_first_use_of_buffer(context->routes, kind))
			trace_buffer_lose(context->routes[kind].data, records);
}

void optrace_lose(uint64_t records)
{
	if (records)
		each_context(LOAD(trace_demand.started), give_loss, &records);
}

static struct external *top_of(const struct optrace_context *context)
{
	for (size_t i = externals.count; i--;)
		if (externals.stack[i].context == context)
			return &externals.stack[i];
	return NULL;
}

static void free_stack(void *stack)
{
	externals = (struct externals){ 0 };
	free(stack);
}

static void make_stack_key(void)
{
	has_stack_key = pthread_key_create(&stack_key, free_stack) == 0;
}

static bool make_stack(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const int saved = errno;

	pthread_once(&once, make_stack_key);
	externals.stack = calloc(OPTRACE_MAX_EXTERNAL, sizeof(*externals.stack));
	if (!has_stack_key || pthread_setspecific(stack_key, externals.stack) != 0)
		free_stack(externals.stack);
	errno = saved;
	return externals.stack;
}

enum optrace_status optrace_push_external(struct optrace_context *context, uint64_t value)
{
	if (!trace_is_context(context))
		return OPTRACE_CONTEXT_NOT_FOUND;
	if (externals.count == OPTRACE_MAX_EXTERNAL || (!externals.stack && !make_stack()))
		return OPTRACE_NO_RESOURCES;
	externals.stack[externals.count++] = (struct external){ context, value };
	return OPTRACE_OK;
}

enum optrace_status optrace_pop_external(struct optrace_context *context, uint64_t *value)
{
	struct external *top = top_of(context);

	if (!top)
		return trace_is_context(context) ? OPTRACE_INVALID_ARGUMENT
						 : OPTRACE_CONTEXT_NOT_FOUND;
	if (value)
		*value = top->value;
	externals.count--;
	memmove(top, top + 1, (size_t)(externals.stack + externals.count - top) * sizeof(*top));
	return OPTRACE_OK;
}

static void give_launch(const struct optrace_context *context, const void *what)
{
	const struct optrace_launch *launch = what;
	const uint64_t requested =
		context->request ? context->request(launch, context->request_data) : 0;
	const struct external *pushed = requested ? NULL : top_of(context);

	if (!requested && !pushed)
		return;

	const uint64_t now = optrace_now();
	const struct optrace_external external = {
		OPTRACE_RECORD(struct optrace_external, OPTRACE_KIND_EXTERNAL_CORRELATION),
		.record.domain = (uint16_t)launch->domain,
		.record.operation = pushed ? OPTRACE_EXTERNAL_PUSHED : OPTRACE_EXTERNAL_REQUESTED,
		.record.thread = optrace_thread(),
		.record.correlation = launch->correlation,
		.record.start = now,
		.record.end = now,
		.record.name = "",
		.value = pushed ? pushed->value : requested,
	};

	give_record(context, &external.record);
}

uint64_t optrace_new_id(void)
{
	return __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
}

void optrace_announce(uint64_t id, uint32_t kind, uint32_t domain, const void *caller)
{
	const struct optrace_launch launch = { sizeof(launch), id, caller, kind, domain, 0, 0 };

	each_context(LOAD(trace_demand.launches), give_launch, &launch);
}

uint64_t optrace_correlate(uint32_t kind, uint32_t domain, const void *caller)
{
	const uint64_t id = optrace_new_id();

	optrace_announce(id, kind, domain, caller);
	return id;
}

uint64_t optrace_correlate_frame(uint32_t kind, uint32_t domain, uintptr_t pc, uintptr_t sp,
				 uintptr_t fp)
{
	const struct optrace_launch launch = {
		sizeof(launch), optrace_new_id(), (const void *)pc, kind, domain, sp, fp
	};

	each_context(LOAD(trace_demand.launches), give_launch, &launch);
	return launch.correlation;
}

uint32_t optrace_kinds(void)
{
	return LOAD(trace_demand.kinds);
}
