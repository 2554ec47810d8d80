/*
 * Registration with the SDK, and the switching of its contexts.
 *
 * The SDK allows configuration only while a tool is initialized. So everything is set up then, with
 * a context for each of the service's kinds, and afterwards contexts are only started and stopped.
 * One runs while the service wants its kind, unless AMD's own tools have detached us.
 */
#include <pthread.h>
#include <unistd.h>

#include "rocm.h"

/* Small, as the SDK keeps 32 bytes of index for each byte, and wipes half of that at each flush. */
#define BUFFER_BYTES ((size_t)64 << 10)
#define MAX_FEED_KINDS 7
#define KIND(name) OPTRACE_BIT(OPTRACE_KIND_##name)

/* What one context takes from the SDK. The lists end at 0. */
struct feed {
	const char *what;
	uint32_t serves; /* the service's kinds; with none, it always runs */
	uint32_t buffered_v0[MAX_FEED_KINDS], buffered_v1[MAX_FEED_KINDS];
	uint32_t requests[MAX_FEED_KINDS];
	uint32_t callback;
	const char *device; /* the SDK aborts the program if it cannot open this */
};

/* Those that give calls their ids come before those that use them. */
static const struct feed feeds[] = {
	/* A kernel is named only when it is loaded, which may be long before it is traced. */
	{ "code objects", 0, .callback = SDK_CALLBACK_CODE },
	{ "HIP calls",
	  KIND(RUNTIME_API),
	  { SDK_HIP_RUNTIME, SDK_HIP_COMPILER },
	  { SDK_HIP_RUNTIME, SDK_HIP_COMPILER },
	  { SDK_HIP_RUNTIME, SDK_HIP_COMPILER },
	  .callback = SDK_HIP_RUNTIME },
	{ "HSA calls",
	  KIND(DRIVER_API),
	  { SDK_HSA_CORE, SDK_HSA_AMD, SDK_HSA_IMAGE, SDK_HSA_FINALIZE },
	  { SDK_HSA_CORE, SDK_HSA_AMD, SDK_HSA_IMAGE, SDK_HSA_FINALIZE },
	  .requests = { SDK_HSA_CORE, SDK_HSA_AMD, SDK_HSA_IMAGE, SDK_HSA_FINALIZE } },
	{ "markers", KIND(MARKER), .callback = SDK_MARKER },
	{ "copies",
	  KIND(MEMORY_COPY) | KIND(EXTERNAL_CORRELATION),
	  { SDK_COPY },
	  { SDK_COPY },
	  .requests = { SDK_REQUEST_COPY } },
	{ "kernels",
	  KIND(KERNEL_DISPATCH) | KIND(EXTERNAL_CORRELATION),
	  { SDK_DISPATCH },
	  { SDK_DISPATCH },
	  .requests = { SDK_REQUEST_DISPATCH } },
	{ "scratch memory",
	  KIND(SCRATCH_MEMORY),
	  { SDK_SCRATCH_V0 },
	  .buffered_v1 = { SDK_SCRATCH_V1 } },
	/* The SDK of ROCm 7.0 pairs events only for a context that also takes them singly. */
	{ "page migration and queue eviction",
	  KIND(PAGE_MIGRATION) | KIND(QUEUE_SCHEDULING),
	  { SDK_DRIVER_V0 },
	  { SDK_MIGRATE_V1, SDK_FAULT_V1, SDK_EVICTION_V1, SDK_DROPPED_V1, SDK_MIGRATE_EVENT_V1,
	    SDK_FAULT_EVENT_V1, SDK_QUEUE_EVENT_V1 },
	  .device = "/dev/kfd" },
};

struct context {
	uint64_t handle;
	uint64_t buffer;
	int refusal; /* the SDK's status, or the device's negative errno */
	bool running, reported;
};

static struct {
	pthread_mutex_t lock; /* never taken by the SDK's buffer thread, which a flush waits for */
	struct context contexts[OP_COUNT_OF(feeds)];
	uint64_t dropped[OP_COUNT_OF(feeds)]; /* each buffer's total so far */
	uint32_t kinds;
	bool accepted, configured, detached, finalized;
	bool forked; /* what the buffers hold is the parent's to report */
} tool = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void hear(const struct sdk_callback *call, uint64_t id)
{
	const int saved = errno;

	if (tool.forked)
		return;
	if (call->kind == SDK_HIP_RUNTIME)
		rocm_hear_hip_call(call, id);
	else if (call->kind == SDK_MARKER)
		rocm_hear_marker(call);
	else if (call->kind == SDK_CALLBACK_CODE)
		rocm_hear_code(call);
	errno = saved;
}

static void hear_v0(struct sdk_callback_v0 record, void *slot, void *data)
{
	(void)slot;
	(void)data;
	hear(&record.what, record.id.external);
}

static void hear_v1(struct sdk_callback_v1 record, void *slot, void *data)
{
	(void)slot;
	(void)data;
	hear(&record.what, record.id.external);
}

static size_t count_kinds(const uint32_t *kinds)
{
	size_t count = 0;

	while (count < MAX_FEED_KINDS && kinds[count])
		count++;
	return count;
}

static int set_up(const struct feed *feed, struct context *context, uint64_t *dropped)
{
	const uint32_t *buffered = sdk_is_v1 ? feed->buffered_v1 : feed->buffered_v0;

	if (feed->device && access(feed->device, R_OK | W_OK) < 0)
		return -errno;

	int status = sdk.create_context(&context->handle);

	/* Lossless, because the program then waits only for a batch to be handed on. */
	if (!status && buffered[0])
		status =
			sdk.create_buffer(context->handle, BUFFER_BYTES, BUFFER_BYTES / 4 * 3,
					  SDK_LOSSLESS, rocm_take_batch, dropped, &context->buffer);
	for (size_t i = 0; !status && i < count_kinds(buffered); i++)
		status = sdk.configure_buffer_tracing_service(context->handle, buffered[i], NULL, 0,
							      context->buffer);
	if (!status && feed->requests[0])
		status = sdk.configure_external_correlation_id_request_service(
			context->handle, feed->requests, count_kinds(feed->requests),
			rocm_request_id, NULL);
	if (!status && feed->callback)
		status = sdk.configure_callback_tracing_service(
			context->handle, feed->callback, NULL, 0,
			sdk_is_v1 ? (sdk_callback_fn *)hear_v1 : (sdk_callback_fn *)hear_v0, NULL);
	return status;
}

static void start(const struct feed *feed, struct context *context)
{
	if (!context->refusal)
		context->refusal = sdk.start_context(context->handle);
	context->running = !context->refusal;
	if (!context->refusal || context->reported)
		return;
	if (context->refusal < 0)
		rocm_warn("not tracing %s: cannot use %s: %s", feed->what, feed->device,
			  strerror(-context->refusal));
	else
		rocm_warn("not tracing %s: ROCprofiler-SDK refused with status %d", feed->what,
			  context->refusal);
	context->reported = true;
}

static void switch_contexts(void)
{
	if (!tool.configured || tool.detached || tool.finalized)
		return;
	rocm_compare_clocks();
	for (size_t i = 0; i < OP_COUNT_OF(feeds); i++) {
		struct context *context = &tool.contexts[i];
		const bool wanted = !feeds[i].serves || (feeds[i].serves & tool.kinds);

		if (wanted && !context->running) {
			start(&feeds[i], context);
		} else if (!wanted && context->running) {
			sdk.stop_context(context->handle);
			context->running = false;
			if (feeds[i].callback == SDK_MARKER)
				rocm_forget_markers();
		}
	}
}

static void flush_buffers(void)
{
	for (size_t i = 0; i < OP_COUNT_OF(feeds) && !tool.finalized; i++)
		if (tool.contexts[i].buffer && !tool.contexts[i].refusal)
			sdk.flush_buffer(tool.contexts[i].buffer);
}

static void note_fork(void)
{
	tool.forked = true;
}

static bool lock_tool(void)
{
	return !tool.forked && pthread_mutex_lock(&tool.lock) == 0;
}

void rocm_flush(void)
{
	if (!lock_tool())
		return;
	flush_buffers();
	pthread_mutex_unlock(&tool.lock);
}

static void flush_source(void *data)
{
	(void)data;
	rocm_flush();
}

static void tick(void *data)
{
	(void)data;
	if (!lock_tool())
		return;
	if (!tool.finalized)
		rocm_compare_clocks();
	flush_buffers();
	pthread_mutex_unlock(&tool.lock);
}

static void kinds_changed(uint32_t kinds, void *data)
{
	(void)data;
	if (!lock_tool())
		return;
	rocm_begin_kinds(kinds & ~tool.kinds);
	tool.kinds = kinds;
	switch_contexts();
	rocm_report_code(!tool.finalized && (kinds & KIND(CODE_OBJECT)));
	pthread_mutex_unlock(&tool.lock);
}

/*
 * The SDK registers its exit handler with the first buffer, and in it waits for work in flight.
 * So the source is added before that, and its exit handler, after which nothing is heard, runs
 * later.
 */
static int initialize(void *finalize, void *data)
{
	static const struct optrace_source source = {
		.size = sizeof(source),
		.flags = OPTRACE_SOURCE_POLL,
		.changed = kinds_changed,
		.flush = flush_source,
		.tick = tick,
	};

	(void)finalize;
	(void)data;
	pthread_atfork(NULL, NULL, note_fork);
	rocm_list_devices();
	rocm_name_calls();

	const enum optrace_status status = optrace_add_source(&source);

	if (status != OPTRACE_OK) {
		rocm_warn("not tracing ROCm: %s", optrace_status_text(status));
		return -1;
	}
	pthread_mutex_lock(&tool.lock);
	for (size_t i = 0; i < OP_COUNT_OF(feeds); i++)
		tool.contexts[i].refusal = set_up(&feeds[i], &tool.contexts[i], &tool.dropped[i]);
	tool.configured = true;
	switch_contexts();
	pthread_mutex_unlock(&tool.lock);
	return 0;
}

/* Before both of its callers the SDK has stopped the contexts, but has flushed nothing. */
static void leave(bool *reason)
{
	if (!lock_tool())
		return;
	for (size_t i = 0; i < OP_COUNT_OF(feeds); i++)
		tool.contexts[i].running = false;
	flush_buffers();
	rocm_forget_markers();
	*reason = true;
	pthread_mutex_unlock(&tool.lock);
}

static void finalize(void *data)
{
	(void)data;
	leave(&tool.finalized);
}

static void detach(void *data)
{
	(void)data;
	leave(&tool.detached);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the SDK's signature */
static int attach(void *detach_now, uint64_t *contexts, uint64_t count, void *data)
{
	(void)detach_now;
	(void)contexts;
	(void)count;
	(void)data;
	if (!lock_tool())
		return -1;
	tool.detached = false;
	switch_contexts();
	pthread_mutex_unlock(&tool.lock);
	return 0;
}

/* AMD's attaching tools pass on only the variables that begin with ROCP. */
static void adopt_variable(const char *passed)
{
	const char *value = secure_getenv(passed);

	if (value)
		setenv(passed + strlen("ROCP_"), value, 0);
}

OPTRACE_EXPORT struct sdk_tool *rocprofiler_configure(uint32_t version, const char *version_text,
						      uint32_t priority, void *client);
OPTRACE_EXPORT struct sdk_attach_tool *rocprofiler_configure_attach(uint32_t version,
								    const char *version_text,
								    uint32_t priority,
								    void *client);

struct sdk_tool *rocprofiler_configure(uint32_t version, const char *version_text,
				       uint32_t priority, void *client)
{
	static struct sdk_tool result = { sizeof(result), initialize, finalize, NULL };

	(void)version_text;
	(void)priority;
	if (tool.accepted || !sdk_bind(version))
		return NULL;
	tool.accepted = true;
	if (sdk_is_v1)
		((struct sdk_client_v1 *)client)->name = "opscope";
	else
		((struct sdk_client_v0 *)client)->name = "opscope";
	adopt_variable("ROCP_OPSCOPE_COLLECTOR");
	adopt_variable("ROCP_OPSCOPE_TRACE_TOOLS");
	return &result;
}

struct sdk_attach_tool *rocprofiler_configure_attach(uint32_t version, const char *version_text,
						     uint32_t priority, void *client)
{
	static struct sdk_attach_tool result = { sizeof(result), attach, detach, NULL };

	(void)version;
	(void)version_text;
	(void)priority;
	(void)client;
	return tool.accepted ? &result : NULL;
}
