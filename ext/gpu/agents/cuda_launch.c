/*
 * A launch's stack can be had only while the call is being made, and its record comes later with
 * nothing but CUPTI's correlation id. This gets the service's id at the call, and keeps the pair.
 *
 * One launch may have many records (a graph) or none, so an entry is never removed: it lasts until
 * a later launch has the same low bits in its id.
 */
#include <pthread.h>
#include <string.h>

#include <opscope/agent.h>

#include "cuda_agent.h"

#define REMEMBERED (1U << 18)
#define MAX_OWN_FRAMES 32
#define NO_LAUNCH UINT32_MAX

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cuda_launch launches[REMEMBERED];

/* Changes with the callbacks, since a call that is under way then may never be seen to end. */
static uint32_t epoch;

/* The runtime call that this thread is in. */
static OPTRACE_THREAD_LOCAL struct {
	struct cuda_launch launch;
	uint32_t epoch;
} outer;

static bool skip(const char **text, const char *prefix)
{
	const size_t size = strlen(prefix);

	if (strncmp(*text, prefix, size) != 0)
		return false;
	*text += size;
	return true;
}

/* The kind of work that a call launches. Going by name covers calls newer than the headers. */
static uint32_t work_of(const char *name)
{
	if (!name || !(skip(&name, "__cuda") || skip(&name, "cuda") || skip(&name, "cu")))
		return NO_LAUNCH;
	if (skip(&name, "Launch"))
		return skip(&name, "HostFunc") ? NO_LAUNCH : OPTRACE_KIND_KERNEL_DISPATCH;
	if (skip(&name, "Memcpy") || skip(&name, "Memset"))
		return OPTRACE_KIND_MEMORY_COPY;
	return skip(&name, "GraphLaunch") ? 0 : NO_LAUNCH;
}

static CUptiResult watch_domain(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
				bool on)
{
	CUptiResult first = CUPTI_SUCCESS;

	for (uint32_t call = 1; call < CUDA_MAX_CALLS; call++) {
		if (work_of(cuda_call_name(domain, call)) == NO_LAUNCH)
			continue;
		const CUptiResult result = cupti.EnableCallback(on, subscriber, domain, call);

		/* CUPTI has names for calls that it no longer traces. */
		if (!first && result != CUPTI_ERROR_INVALID_PARAMETER)
			first = result;
	}
	return first;
}

CUptiResult cuda_watch_launches(CUpti_SubscriberHandle subscriber, bool on)
{
	__atomic_add_fetch(&epoch, 1, __ATOMIC_RELAXED);
	const CUptiResult runtime = watch_domain(subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, on);
	const CUptiResult driver = watch_domain(subscriber, CUPTI_CB_DOMAIN_DRIVER_API, on);

	return runtime ? runtime : driver;
}

/* CUPTI does not say where the program made the call, so look for the first frame outside CUDA. */
static __attribute__((noinline)) const void *call_site(void)
{
	const struct opa_caller here = OPA_CALLER();
	uint64_t frames[MAX_OWN_FRAMES], flags;
	const size_t depth = opa_walk(&here, frames, OP_COUNT_OF(frames), &flags);

	for (size_t i = 0; i < depth; i++)
		if (!cuda_owns(frames[i]))
			return (const void *)(uintptr_t)frames[i];
	return NULL;
}

static struct cuda_launch new_launch(CUpti_CallbackDomain domain, CUpti_CallbackId call)
{
	const uint32_t work = work_of(cuda_call_name(domain, call));
	const uint32_t from = domain == CUPTI_CB_DOMAIN_RUNTIME_API ? OPTRACE_DOMAIN_CUDA_RUNTIME
								    : OPTRACE_DOMAIN_CUDA_DRIVER;
	struct cuda_launch launch = { .thread = optrace_thread() };

	launch.correlation = optrace_correlate(work, from, call_site());
	launch.time = optrace_now();
	return launch;
}

/* The driver call inside a runtime call is the same launch, whether or not it has the same id. */
void cuda_on_launch(CUpti_CallbackDomain domain, CUpti_CallbackId call,
		    const CUpti_CallbackData *data)
{
	const bool is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
	const uint32_t now = __atomic_load_n(&epoch, __ATOMIC_RELAXED);

	if (data->callbackSite != CUPTI_API_ENTER) {
		if (is_runtime)
			outer.epoch = 0;
		return;
	}
	const bool is_nested = !is_runtime && outer.epoch == now;

	if (is_nested && data->correlationId == outer.launch.cupti_id)
		return;
	struct cuda_launch launch = is_nested ? outer.launch : new_launch(domain, call);

	launch.cupti_id = data->correlationId;
	launch.tied = is_nested ? UINT32_MAX : 0;
	if (is_runtime) {
		outer.launch = launch;
		outer.epoch = now;
	}
	pthread_mutex_lock(&lock);
	launches[launch.cupti_id % REMEMBERED] = launch;
	pthread_mutex_unlock(&lock);
}

struct cuda_launch cuda_find_launch(uint32_t cupti_id)
{
	pthread_mutex_lock(&lock);
	const struct cuda_launch launch = launches[cupti_id % REMEMBERED];

	pthread_mutex_unlock(&lock);
	return launch.cupti_id == cupti_id ? launch : (struct cuda_launch){ 0 };
}

bool cuda_claim_external(uint32_t cupti_id, CUpti_ExternalCorrelationKind kind)
{
	struct cuda_launch *launch = &launches[cupti_id % REMEMBERED];
	const uint32_t bit = 1U << (kind & 31);

	pthread_mutex_lock(&lock);
	const bool is_first = launch->cupti_id == cupti_id && !(launch->tied & bit);

	if (is_first)
		launch->tied |= bit;
	pthread_mutex_unlock(&lock);
	return is_first;
}
