/*
 * The parts of the CUDA back end:
 *
 *	cuda.c		the entry point; turns CUPTI's collection on and off
 *	cuda_library.c	finds CUPTI, and names its calls
 *	cuda_launch.c	sees launches as they are made, and remembers them for their records
 *	cuda_decode.c	turns CUPTI's activity records into the service's
 */
#ifndef GPU_CUDA_AGENT_H
#define GPU_CUDA_AGENT_H

#include <stdbool.h>

#include <cupti.h>

#include <opscope/base.h>
#include <opscope/trace_source.h>

#define CUDA_FUNCTIONS(X)                        \
	X(ActivityConfigureUnifiedMemoryCounter) \
	X(ActivityDisable)                       \
	X(ActivityEnable)                        \
	X(ActivityFlushAll)                      \
	X(ActivityGetNextRecord)                 \
	X(ActivityGetNumDroppedRecords)          \
	X(ActivityRegisterCallbacks)             \
	X(ActivityRegisterTimestampCallback)     \
	X(EnableCallback)                        \
	X(GetCallbackName)                       \
	X(GetDeviceId)                           \
	X(GetResultString)                       \
	X(SetThreadIdType)                       \
	X(Subscribe)                             \
	X(Unsubscribe)

/* CUPTI is not linked, so that its absence can be explained. */
#define CUDA_MEMBER(name) __typeof__(cupti##name) *(name);
extern struct cuda_functions {
	CUDA_FUNCTIONS(CUDA_MEMBER)
} cupti;

/* Above any callback id; CUDA 13 has some 850 in its driver. */
#define CUDA_MAX_CALLS 2048

/* Fills in cupti, and names the calls for the service. Returns NULL, or what is wrong. */
const char *cuda_load(void);

/* Without the runtime's version suffix. NULL if there is no such call. */
const char *cuda_call_name(CUpti_CallbackDomain domain, CUpti_CallbackId call);

/* Whether @address is in CUDA's shared libraries or in this one. */
bool cuda_owns(uintptr_t address);

struct cuda_launch {
	uint64_t correlation; /* the service's */
	uint64_t time;
	uint32_t thread;
	uint32_t cupti_id;
	uint32_t tied; /* a bit for each kind of external id that has been written */
};

/* Turns the callbacks of all calls that launch work on or off. */
CUptiResult cuda_watch_launches(CUpti_SubscriberHandle subscriber, bool on);
void cuda_on_launch(CUpti_CallbackDomain domain, CUpti_CallbackId call,
		    const CUpti_CallbackData *data);

/* All zeros if the call was no launch, was not seen, or has been forgotten. */
struct cuda_launch cuda_find_launch(uint32_t cupti_id);

/* True once for each launch and @kind, though CUPTI repeats the id for each nested call. */
bool cuda_claim_external(uint32_t cupti_id, CUpti_ExternalCorrelationKind kind);

/* Writes the records of an activity buffer, and admits to those that are of no use. */
void cuda_decode(uint8_t *buffer, size_t size);

#endif
