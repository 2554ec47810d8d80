/*
 * Stands in for the CUDA driver, and for those of CUPTI's functions that fail without one. It links
 * the real library, which supplies the rest: the record walker, the names and the version.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <cupti.h>

#include "cupti_standin.h"

/* The newest records, since the back end reads them as older ones. */
#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif
#if CUPTI_API_VERSION >= 26
typedef CUpti_ActivityMemcpy6 copy_record;
typedef CUpti_ActivityUnifiedMemoryCounter3 migration_record;
#else
typedef CUpti_ActivityMemcpy5 copy_record;
typedef CUpti_ActivityUnifiedMemoryCounter2 migration_record;
#endif

#define RUNTIME(name) CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name
#define DRIVER(name) CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name
#define ON_DEVICE(call)                                                                        \
	.start = (call).start + 500, .end = (call).start + 1500, .deviceId = 1, .streamId = 7, \
	.correlationId = (call).id

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc listener;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc timestamp;
static bool kinds[CUPTI_ACTIVITY_KIND_COUNT], callbacks[CUPTI_CB_DOMAIN_SIZE][2048];
static bool is_initialized, is_occupied, is_unfinished, is_gone, has_system_ids, has_counters;
static bool has_failed;
static uint8_t *buffer;
static size_t room, used, drops;
static uint32_t last_id;
static uint64_t external;

CUptiResult cuptiGetVersion(uint32_t *version)
{
	const char *pretended = getenv("STANDIN_VERSION");

	*version = pretended ? (uint32_t)strtoul(pretended, NULL, 10) : CUPTI_API_VERSION;
	return CUPTI_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
	*driverVersion = getenv("STANDIN_OLD_DRIVER") ? 11080 : CUDA_VERSION;
	return CUDA_SUCCESS;
}

static void tear_down(void)
{
	__atomic_store_n(&is_gone, true, __ATOMIC_RELAXED);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			   void *userdata)
{
	static bool has_begun;

	if ((listener && !has_failed) || is_occupied)
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	if (!has_begun)
		has_begun = !atexit(tear_down);
	has_failed = false;
	listener = callback;
	*subscriber = (CUpti_SubscriberHandle)&listener;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	listener = NULL;
	return CUPTI_SUCCESS;
}

/* Any other call while the back end is not the subscriber would disturb whoever is. */
static CUptiResult allow(void)
{
	if (!listener || is_gone)
		abort();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
				CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
	if (has_failed)
		abort();
	callbacks[domain][cbid] = enable;
	return allow();
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && !has_counters)
		return CUPTI_ERROR_INVALID_OPERATION;
	kinds[kind] = true;
	return allow();
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	kinds[kind] = false;
	return allow();
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *config,
					   uint32_t count)
{
	if (!is_initialized)
		return CUPTI_ERROR_NOT_INITIALIZED;
	has_counters = count && config->enable;
	return allow();
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
					   CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
	request = funcBufferRequested;
	complete = funcBufferCompleted;
	return allow();
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
	timestamp = funcTimestamp;
	return allow();
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
	has_system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
	return allow();
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId)
{
	*deviceId = 1;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
	*dropped = __atomic_exchange_n(&drops, 0, __ATOMIC_RELAXED);
	return allow();
}

static void hand_back(void)
{
	if (buffer)
		complete(NULL, 0, buffer, room, used);
	buffer = NULL;
	room = used = 0;
	is_unfinished = false;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	pthread_mutex_lock(&lock);
	if (!is_unfinished || flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
		hand_back();
	pthread_mutex_unlock(&lock);
	return allow();
}

/* How far the real walker steps over a record of @kind. */
static size_t stride_of(CUpti_ActivityKind kind)
{
	uint64_t probe[256];
	CUpti_Activity *record = NULL;

	for (size_t i = 0; i < 256; i++)
		probe[i] = kind;
	for (int i = 0; i < 2; i++)
		if (cuptiActivityGetNextRecord((uint8_t *)probe, sizeof(probe), &record))
			abort();
	return (size_t)((char *)record - (char *)probe);
}

static void add(const void *record, size_t size, bool is_finished)
{
	const CUpti_ActivityKind kind = ((const CUpti_Activity *)record)->kind;
	size_t most;

	if (!kinds[kind])
		return;
	const size_t stride = stride_of(kind);

	pthread_mutex_lock(&lock);
	if (!buffer || used + stride > room) {
		hand_back();
		request(&buffer, &room, &most);
	}
	if (!buffer || stride < size)
		abort();
	memset(buffer + used, 0, stride);
	memcpy(buffer + used, record, size);
	used += stride;
	is_unfinished |= !is_finished;
	pthread_mutex_unlock(&lock);
}

#define ADD(record) add(&(record), sizeof(record), true)

static uint64_t now(void)
{
	return timestamp ? timestamp() : (uint64_t)time(NULL) * 1000000000;
}

static void notify(CUpti_CallbackDomain domain, CUpti_CallbackId cbid, const void *data)
{
	if (listener && callbacks[domain][cbid])
		listener(NULL, domain, cbid, data);
}

struct call {
	CUpti_CallbackDomain domain;
	CUpti_CallbackId cbid;
	uint32_t id;
	uint64_t start;
};

static struct call enter(CUpti_CallbackDomain domain, CUpti_CallbackId cbid, uint32_t id)
{
	notify(domain, cbid,
	       &(CUpti_CallbackData){ .callbackSite = CUPTI_API_ENTER, .correlationId = id });
	return (struct call){ domain, cbid, id, now() };
}

static void leave(struct call call, uint32_t result)
{
	const CUpti_ActivityExternalCorrelation tie = {
		.kind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
		.externalId = external,
		.correlationId = call.id,
	};
	const CUpti_ActivityAPI record = {
		.kind = call.domain == CUPTI_CB_DOMAIN_RUNTIME_API ? CUPTI_ACTIVITY_KIND_RUNTIME
								   : CUPTI_ACTIVITY_KIND_DRIVER,
		.cbid = call.cbid,
		.start = call.start,
		.end = now(),
		.threadId = has_system_ids ? (uint32_t)gettid() : (uint32_t)pthread_self(),
		.correlationId = call.id,
		.returnValue = result,
	};

	if (external && kinds[record.kind])
		ADD(tie);
	ADD(record);
	notify(call.domain, call.cbid,
	       &(CUpti_CallbackData){ .callbackSite = CUPTI_API_EXIT, .correlationId = call.id });
}

static void run_kernel(struct call call, const char *name, bool ends)
{
	kernel_record record = {
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		ON_DEVICE(call),
		.gridX = 2000000000,
		.gridY = 3,
		.gridZ = 5,
		.blockX = 128,
		.blockY = 2,
		.blockZ = 1,
		.staticSharedMemory = 1000,
		.dynamicSharedMemory = 24,
		.localMemoryPerThread = 48,
		.name = name,
	};

	if (!ends)
		record.start = record.end = 0;
	add(&record, sizeof(record), ends);
}

/* The driver call inside this runtime call shares its id. */
static void launch(const char *name, bool ends)
{
	const struct call outer = enter(RUNTIME(cudaLaunchKernel_v7000), ++last_id);
	const struct call inner = enter(DRIVER(cuLaunchKernel), outer.id);

	run_kernel(inner, name, ends);
	leave(inner, 0);
	leave(outer, 0);
}

void standin_launch(const char *name)
{
	launch(name, true);
}

void standin_launch_endless(const char *name)
{
	launch(name, false);
}

void standin_launch_by_driver(const char *name)
{
	const struct call call = enter(DRIVER(cuLaunchKernelEx), ++last_id);

	run_kernel(call, name, true);
	leave(call, 0);
}

void standin_launch_graph(const char *name)
{
	const struct call call = enter(RUNTIME(cudaGraphLaunch_v10000), ++last_id);

	for (int i = 0; i < 3; i++)
		run_kernel(call, name, true);
	leave(call, 0);
}

/* The driver call inside this one has an id of its own. */
void standin_copy(int copy_kind, uint64_t bytes)
{
	const struct call outer = enter(RUNTIME(cudaMemcpy_v3020), ++last_id);
	const struct call inner = enter(DRIVER(cuMemcpy), ++last_id);
	const copy_record record = { .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
				     ON_DEVICE(inner),
				     .copyKind = (uint8_t)copy_kind,
				     .bytes = bytes,
				     .runtimeCorrelationId = outer.id };
	const CUpti_ActivityMemcpyPtoP4 peer = { .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
						 ON_DEVICE(inner),
						 .copyKind = (uint8_t)copy_kind,
						 .bytes = bytes,
						 .srcDeviceId = 2,
						 .dstDeviceId = 3 };

	if (copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
		ADD(peer);
	else
		ADD(record);
	leave(inner, 0);
	leave(outer, 0);
}

void standin_fill(uint64_t bytes)
{
	const struct call call = enter(RUNTIME(cudaMemset_v3020), ++last_id);
	const CUpti_ActivityMemset4 record = { .kind = CUPTI_ACTIVITY_KIND_MEMSET,
					       ON_DEVICE(call),
					       .bytes = bytes };

	ADD(record);
	leave(call, 0);
}

void standin_migrate(int counter_kind, uint64_t bytes)
{
	const uint64_t start = now();
	const migration_record record = {
		.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
		.counterKind = counter_kind,
		.value = bytes,
		.start = start,
		.end = start + 1000,
		.address = 0x7000,
		.srcId = 2,
		.dstId = 3,
		.flags = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH,
	};

	ADD(record);
}

void standin_load_and_unload(uint32_t module, uint64_t bytes)
{
	CUpti_ModuleResourceData about = { .moduleId = module, .cubinSize = bytes };
	const CUpti_ResourceData data = { .context = (CUcontext)&lock,
					  .resourceDescriptor = &about };

	notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &data);
	notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, &data);
}

void standin_fail_to_allocate(void)
{
	leave(enter(RUNTIME(cudaMalloc_v3020), ++last_id), cudaErrorMemoryAllocation);
}

void standin_reset(void)
{
	leave(enter(RUNTIME(cudaDeviceReset_v3020), ++last_id), 0);
}

/* CUPTI finalizes itself after a fatal error. Returns 0 if it is too old to say so. */
int standin_fail_fatally(void)
{
#if CUPTI_API_VERSION >= 20
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR,
	       &(CUpti_StateData){ .notification = { CUPTI_ERROR_OUT_OF_MEMORY, "no room" } });
	memset(kinds, 0, sizeof(kinds));
	memset(callbacks, 0, sizeof(callbacks));
	has_failed = true;
#endif
	return has_failed;
}

void standin_set_external(uint64_t value)
{
	external = value;
}

void standin_drop(uint64_t records)
{
	__atomic_add_fetch(&drops, records, __ATOMIC_RELAXED);
}

void standin_occupy(int occupied)
{
	is_occupied = occupied;
}

unsigned int standin_in_use(void)
{
	unsigned int count = !!listener + !!buffer;

	for (size_t kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++)
		count += kinds[kind];
	for (size_t domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
		for (size_t cbid = 0; cbid < 2048; cbid++)
			count += callbacks[domain][cbid];
	return count;
}

void standin_init(void)
{
	void *agent = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
	int (*initialize)(void) = agent ? dlsym(agent, "InitializeInjection") : NULL;

	if (!initialize || initialize() != 1)
		abort();
	is_initialized = true;
	notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CU_INIT_FINISHED,
	       &(CUpti_ResourceData){ 0 });
}
