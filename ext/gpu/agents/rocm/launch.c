/*
 * Correlation ids and launching stacks.
 *
 * On the calling thread, the SDK asks for an external id at each traced call and again as it
 * enqueues a kernel or a copy. The answer is the service's id, and comes back in the record. Left
 * alone, the SDK would tie a kernel to the innermost call, which is HSA's ringing of a doorbell;
 * here the HIP call around that wins.
 */
#include <link.h>

#include <opscope/agent.h>

#include "rocm.h"

#define MAX_RUNTIME_FRAMES 48
#define CACHE_SLOTS 1024

static OPTRACE_THREAD_LOCAL struct {
	uint64_t hip_id;	       /* of the outermost HIP call in progress */
	uint64_t hsa_internal, hsa_id; /* of the latest HSA call, which may have ended */
	uint64_t announced;
} thread;

struct search {
	uint64_t address;
	bool in_runtime;
};

static bool is_runtime(const char *path)
{
	static const char *const libraries[] = { "libamdhip64", "libhsa-runtime64",
						 "librocprofiler-", "libopscope-rocm" };
	const char *slash = strrchr(path, '/');

	for (size_t i = 0; i < OP_COUNT_OF(libraries); i++)
		if (strncmp(slash ? slash + 1 : path, libraries[i], strlen(libraries[i])) == 0)
			return true;
	return false;
}

static int search_library(struct dl_phdr_info *library, size_t size, void *data)
{
	struct search *search = data;

	(void)size;
	for (size_t i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    search->address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
			search->in_runtime = is_runtime(library->dlpi_name);
			return 1;
		}
	}
	return 0;
}

static bool in_runtime(uint64_t address)
{
	static uint64_t cache[CACHE_SLOTS]; /* an address, and below it the answer */
	uint64_t *slot = &cache[(address ^ address >> 10) % CACHE_SLOTS];
	const uint64_t known = __atomic_load_n(slot, __ATOMIC_RELAXED);
	struct search search = { address, false };

	if (known >> 1 == address)
		return known & 1;
	dl_iterate_phdr(search_library, &search);
	__atomic_store_n(slot, address << 1 | search.in_runtime, __ATOMIC_RELAXED);
	return search.in_runtime;
}

/* Where the program called into ROCm, so that a kernel is filed under the program. */
static __attribute__((noinline)) const void *find_caller(void)
{
	const struct opa_caller caller = OPA_CALLER();
	uint64_t frames[MAX_RUNTIME_FRAMES], flags;
	const size_t depth = opa_walk(&caller, frames, OP_COUNT_OF(frames), &flags);

	for (size_t i = 0; i < depth; i++)
		if (!in_runtime(frames[i]))
			/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
			return (const void *)(uintptr_t)frames[i];
	return NULL;
}

static uint64_t launch(uint32_t kind, uint64_t internal)
{
	uint64_t id = thread.hip_id;

	if (!id)
		id = internal && internal == thread.hsa_internal ? thread.hsa_id : optrace_new_id();
	/* One call may launch a whole graph of kernels. */
	if (id != thread.announced) {
		const int saved = errno;

		thread.announced = id;
		optrace_announce(id, kind, OPTRACE_DOMAIN_HIP_RUNTIME, find_caller());
		errno = saved;
	}
	return id;
}

int rocm_request_id(uint64_t tid, uint64_t context, uint32_t kind, uint32_t operation,
		    uint64_t internal, uint64_t *external, void *data)
{
	(void)tid;
	(void)context;
	(void)operation;
	(void)data;
	if (kind == SDK_REQUEST_DISPATCH)
		*external = launch(OPTRACE_KIND_KERNEL_DISPATCH, internal);
	else if (kind == SDK_REQUEST_COPY)
		*external = launch(OPTRACE_KIND_MEMORY_COPY, internal);
	else
		*external = optrace_new_id();
	if (kind <= SDK_HSA_FINALIZE) {
		thread.hsa_internal = internal;
		thread.hsa_id = *external;
	}
	return 0;
}

/* The SDK reports the exit of each call whose entry it reported, even after a stop. */
void rocm_hear_hip_call(const struct sdk_callback *call, uint64_t id)
{
	if (call->phase == SDK_PHASE_ENTER && !thread.hip_id)
		thread.hip_id = id;
	else if (call->phase == SDK_PHASE_EXIT && thread.hip_id == id)
		thread.hip_id = 0;
}
