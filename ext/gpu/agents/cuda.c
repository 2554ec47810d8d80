/*
 * The CUDA back end. The driver loads it by $CUDA_INJECTION64_PATH, from within cuInit().
 *
 * CUPTI takes one subscriber, so this is it only while some tool wants CUDA's records: a dormant
 * agent costs CUDA's calls nothing, and leaves the program's own profiler free to run.
 * CUPTI's callbacks may come with the driver's locks held, so they never call optrace_wanted(),
 * which could call back into CUPTI. The service polls for us instead.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cuda_agent.h"

#define BUFFER_SIZE (1U << 20)
#define MAX_BUFFERS 256 /* past this CUPTI drops records, and counts them */
#define DEVICE_RESET CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020
#define FIRST_VERSION_WITH_STATE 20 /* CUDA 12.2 */

#define KIND(name) OPTRACE_BIT(OPTRACE_KIND_##name)
#define LAUNCH_KINDS (KIND(KERNEL_DISPATCH) | KIND(MEMORY_COPY) | KIND(EXTERNAL_CORRELATION))
#define CUDA_KINDS                                                                    \
	(LAUNCH_KINDS | KIND(DRIVER_API) | KIND(RUNTIME_API) | KIND(PAGE_MIGRATION) | \
	 KIND(CODE_OBJECT))

/* CUPTI writes external ids only for the calls that it traces. */
static const struct activity {
	CUpti_ActivityKind kind;
	uint32_t needed_by;
} activities[] = {
	{ CUPTI_ACTIVITY_KIND_DRIVER, KIND(DRIVER_API) | KIND(EXTERNAL_CORRELATION) },
	{ CUPTI_ACTIVITY_KIND_RUNTIME, KIND(RUNTIME_API) | KIND(EXTERNAL_CORRELATION) },
	{ CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, KIND(EXTERNAL_CORRELATION) },
	{ CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, KIND(KERNEL_DISPATCH) },
	{ CUPTI_ACTIVITY_KIND_MEMCPY, KIND(MEMORY_COPY) },
	{ CUPTI_ACTIVITY_KIND_MEMCPY2, KIND(MEMORY_COPY) },
	{ CUPTI_ACTIVITY_KIND_MEMSET, KIND(MEMORY_COPY) },
};

static struct {
	pthread_mutex_t lock;
	pid_t pid;
	const char *fault; /* why CUPTI cannot be used at all */
	CUpti_SubscriberHandle subscriber;
	uint32_t kinds;		 /* not 0 exactly while subscribed */
	bool may_be_initialized; /* the driver */
	bool migration_is_due, migration_is_on;
	bool has_exit_handler, is_exiting;
	bool has_complained, has_failed; /* atomic, as CUPTI's callbacks cannot take the lock */
} agent = { .lock = PTHREAD_MUTEX_INITIALIZER };

static unsigned int buffers_out;

static void complain(const char *how_much, const char *why)
{
	if (!__atomic_exchange_n(&agent.has_complained, true, __ATOMIC_RELAXED))
		dprintf(STDERR_FILENO, "opscope: CUDA is %s traced: %s\n", how_much, why);
}

/* After a fatal error CUPTI has detached itself, and any call would attach it again. */
static bool has_failed(void)
{
	return __atomic_load_n(&agent.has_failed, __ATOMIC_RELAXED);
}

static void complain_of(const char *how_much, CUptiResult result)
{
	const char *name = NULL;
	char why[256];

	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
		complain(how_much, "another profiler or debugger is using CUPTI; run without it");
		return;
	}
	cupti.GetResultString(result, &name);
	snprintf(why, sizeof(why), "%s (%d); check that the driver supports this CUPTI",
		 name ? name : "CUPTI failed", (int)result);
	complain(how_much, why);
}

static void check(CUptiResult result)
{
	if (result != CUPTI_SUCCESS)
		complain_of("only partly", result);
}

static void count_drops(void)
{
	size_t dropped = 0;

	if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS && dropped)
		optrace_lose(dropped);
}

static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
	const bool allowed = __atomic_add_fetch(&buffers_out, 1, __ATOMIC_RELAXED) <= MAX_BUFFERS;

	*buffer = allowed ? malloc(BUFFER_SIZE) : NULL;
	*size = *buffer ? BUFFER_SIZE : 0;
	*max_records = 0;
	if (!*buffer)
		__atomic_sub_fetch(&buffers_out, 1, __ATOMIC_RELAXED);
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
				 size_t used)
{
	(void)context;
	(void)stream;
	(void)size;
	if (!buffer)
		return;
	if (used)
		cuda_decode(buffer, used);
	free(buffer);
	__atomic_sub_fetch(&buffers_out, 1, __ATOMIC_RELAXED);
}

/* Without force, CUPTI keeps any buffer that holds work which has not finished. */
static void drain(bool force)
{
	if (has_failed())
		return;
	cupti.ActivityFlushAll(force ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
	count_drops();
}

/* Only transfers: tracing faults slows the program too much to be left on. */
static CUptiResult configure_migration(void)
{
	CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD },
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH },
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD },
	};
	const uint32_t count = OP_COUNT_OF(counters);

	for (uint32_t i = 0; i < count; i++) {
		counters[i].scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
		counters[i].enable = 1;
	}
	if (cupti.ActivityConfigureUnifiedMemoryCounter(counters, count) == CUPTI_SUCCESS)
		return CUPTI_SUCCESS;
	return cupti.ActivityConfigureUnifiedMemoryCounter(counters, count - 1);
}

/* This has to wait for the end of cuInit(). Many systems lack it, which is no fault. */
static void start_migration_if_due(void)
{
	if (!agent.migration_is_due || !agent.may_be_initialized || has_failed())
		return;
	CUptiResult result = configure_migration();

	if (result == CUPTI_SUCCESS)
		result = cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
	agent.migration_is_on = result == CUPTI_SUCCESS;
	agent.migration_is_due = result == CUPTI_ERROR_NOT_INITIALIZED;
}

static void switch_migration(bool on)
{
	if (!on && agent.migration_is_on)
		cupti.ActivityDisable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
	agent.migration_is_on = false;
	agent.migration_is_due = on;
	start_migration_if_due();
}

static void write_module(uint32_t operation, const CUpti_ResourceData *resource)
{
	const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
	const uint64_t now = optrace_now();
	char name[32];

	if (!module)
		return;
	struct optrace_code_object out = {
		OPTRACE_RECORD(struct optrace_code_object, OPTRACE_KIND_CODE_OBJECT),
		.record.domain = OPTRACE_DOMAIN_CUDA_RUNTIME,
		.record.operation = operation,
		.record.thread = optrace_thread(),
		.record.start = now,
		.record.end = now,
		.record.name = name,
		.object = module->moduleId,
		.bytes = module->cubinSize,
	};

	snprintf(name, sizeof(name), "cubin:%u", module->moduleId);
	if (!resource->context ||
	    cupti.GetDeviceId(resource->context, &out.device) != CUPTI_SUCCESS)
		out.device = OPTRACE_UNKNOWN_DEVICE;
	optrace_write(&out.record);
}

/* Whoever has the lock may be waiting for the driver. If so, the next tick does this instead. */
static void on_initialized(void)
{
	const struct timespec patience = { .tv_sec = time(NULL) + 3 };

	if (pthread_mutex_timedlock(&agent.lock, &patience))
		return;
	start_migration_if_due();
	pthread_mutex_unlock(&agent.lock);
}

static void on_resource(CUpti_CallbackId event, const CUpti_ResourceData *resource)
{
	if (event == CUPTI_CBID_RESOURCE_MODULE_LOADED)
		write_module(OPTRACE_CODE_LOAD, resource);
	else if (event == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING)
		write_module(OPTRACE_CODE_UNLOAD, resource);
	else if (event == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED)
		on_initialized();
}

#if CUPTI_API_VERSION >= FIRST_VERSION_WITH_STATE
static void on_fatal_error(const CUpti_StateData *state)
{
	const char *why = state->notification.message;

	__atomic_store_n(&agent.has_failed, true, __ATOMIC_RELAXED);
	dprintf(STDERR_FILENO,
		"opscope: CUDA is no longer traced: %s (%d); attach again to retry\n",
		why ? why : "CUPTI failed", (int)state->notification.result);
}
#endif

/* A reset destroys the context in which the times of its work are kept. */
static void on_reset(const CUpti_CallbackData *data)
{
	if (data->callbackSite == CUPTI_API_ENTER)
		drain(false);
}

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
				 const void *data)
{
	const int saved = errno;

	(void)unused;
	if (domain == CUPTI_CB_DOMAIN_RESOURCE)
		on_resource(id, data);
#if CUPTI_API_VERSION >= FIRST_VERSION_WITH_STATE
	else if (domain == CUPTI_CB_DOMAIN_STATE)
		on_fatal_error(data);
#endif
	else if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id == DEVICE_RESET)
		on_reset(data);
	else if (domain == CUPTI_CB_DOMAIN_RUNTIME_API || domain == CUPTI_CB_DOMAIN_DRIVER_API)
		cuda_on_launch(domain, id, data);
	errno = saved;
}

/*
 * CUPTI's own exit handlers are younger than the service's, so by the service's flush it may be
 * gone. The lock is not held while draining: a lossless buffer may wait for the service's thread.
 */
static void on_exit_of_program(void)
{
	if (getpid() != agent.pid)
		return;
	pthread_mutex_lock(&agent.lock);
	const bool is_on = agent.kinds;

	agent.is_exiting = true;
	pthread_mutex_unlock(&agent.lock);
	if (is_on)
		drain(true);
}

/* An older CUPTI than the headers' may refuse to tell of its state, which is no fault. */
static void watch_session(bool on)
{
	cupti.EnableCallback(on, agent.subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, DEVICE_RESET);
#if CUPTI_API_VERSION >= FIRST_VERSION_WITH_STATE
	cupti.EnableCallback(on, agent.subscriber, CUPTI_CB_DOMAIN_STATE,
			     CUPTI_CBID_STATE_FATAL_ERROR);
#endif
}

/* Subscribing comes first, so that nothing of another client's is disturbed. */
static bool subscribe(void)
{
	if (agent.fault) {
		complain("not", agent.fault);
		return false;
	}
	CUptiResult result = cupti.Subscribe(&agent.subscriber, on_callback, NULL);

	if (result != CUPTI_SUCCESS) {
		complain_of("not", result);
		return false;
	}
	if ((result = cupti.ActivityRegisterTimestampCallback(optrace_now)) ||
	    (result = cupti.SetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)) ||
	    (result = cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer))) {
		cupti.Unsubscribe(agent.subscriber);
		complain_of("not", result);
		return false;
	}
	if (!agent.has_exit_handler)
		agent.has_exit_handler = !atexit(on_exit_of_program);
	return true;
}

static bool differs(uint32_t kinds, uint32_t mask)
{
	return !(kinds & mask) != !(agent.kinds & mask);
}

static void watch_resource(CUpti_CallbackId event, bool on)
{
	check(cupti.EnableCallback(on, agent.subscriber, CUPTI_CB_DOMAIN_RESOURCE, event));
}

static void switch_kinds(uint32_t kinds)
{
	if (differs(kinds, CUDA_KINDS))
		watch_session(kinds);
	if (differs(kinds, LAUNCH_KINDS))
		check(cuda_watch_launches(agent.subscriber, kinds & LAUNCH_KINDS));
	for (size_t i = 0; i < OP_COUNT_OF(activities); i++) {
		const struct activity *activity = &activities[i];

		if (!differs(kinds, activity->needed_by))
			continue;
		if (kinds & activity->needed_by)
			check(cupti.ActivityEnable(activity->kind));
		else
			cupti.ActivityDisable(activity->kind);
	}
	if (differs(kinds, KIND(CODE_OBJECT))) {
		watch_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, kinds & KIND(CODE_OBJECT));
		watch_resource(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
			       kinds & KIND(CODE_OBJECT));
	}
	if (differs(kinds, KIND(PAGE_MIGRATION))) {
		watch_resource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, kinds & KIND(PAGE_MIGRATION));
		switch_migration(kinds & KIND(PAGE_MIGRATION));
	}
	agent.kinds = kinds;
}

/* cuptiFinalize() is never called: it is unsafe while other threads are in CUDA. */
static void kinds_changed(uint32_t kinds, void *unused)
{
	(void)unused;
	kinds &= CUDA_KINDS;
	pthread_mutex_lock(&agent.lock);
	if (__atomic_exchange_n(&agent.has_failed, false, __ATOMIC_RELAXED)) {
		agent.kinds = 0;
		agent.migration_is_due = agent.migration_is_on = false;
	}
	if (!agent.is_exiting && kinds != agent.kinds && (agent.kinds || subscribe())) {
		switch_kinds(kinds);
		if (!kinds) {
			drain(true); /* or the next attachment would get what is left */
			cupti.Unsubscribe(agent.subscriber);
		}
	}
	pthread_mutex_unlock(&agent.lock);
}

static void collect(bool force)
{
	pthread_mutex_lock(&agent.lock);
	if (agent.kinds && !agent.is_exiting) {
		start_migration_if_due();
		drain(force);
	}
	pthread_mutex_unlock(&agent.lock);
}

static void flush(void *unused)
{
	(void)unused;
	collect(true);
}

static void tick(void *unused)
{
	(void)unused;
	collect(false);
}

static void begin(void)
{
	static const struct optrace_source source = {
		.size = sizeof(source),
		.flags = OPTRACE_SOURCE_POLL,
		.changed = kinds_changed,
		.flush = flush,
		.tick = tick,
	};
	const int saved = errno;

	agent.pid = getpid();
	agent.fault = cuda_load();
	const enum optrace_status status = optrace_add_source(&source);

	pthread_mutex_lock(&agent.lock);
	if (status != OPTRACE_OK)
		complain("not", optrace_status_text(status));
	agent.may_be_initialized = true;
	pthread_mutex_unlock(&agent.lock);
	errno = saved;
}

OPTRACE_EXPORT int InitializeInjection(void);

/* Always succeeds, so that the driver goes on as it would without us. */
int InitializeInjection(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, begin);
	return 1;
}
