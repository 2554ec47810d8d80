/*
 * For a feature's agent: the code that it puts into a profiled program. Link libopscope-agent.a,
 * which needs only libc.
 *
 *	static struct opa_link link = OPA_LINK("name", 1 << 20);
 *
 *	const uint32_t round = opa_round(&link);
 *	struct my_record *record = round ? opa_reserve(&link, round, TYPE, sizeof(*record)) : NULL;
 *
 *	if (record) {
 *		...
 *		opa_commit(record);
 *	}
 *
 * Any thread may call these. None starts a thread, calls malloc or changes errno. A forked child
 * gets a ring of its own, and a collector that dies or comes late is looked for four times a
 *second.
 */
#ifndef OPSCOPE_AGENT_H
#define OPSCOPE_AGENT_H

#include <stdbool.h>
#include <stddef.h>

#include <opscope/ring.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a forked child must not inherit. The kernel zeroes it there. */
struct opa_own {
	struct opa_control *control; /* NULL until it has first connected */
	uint64_t next_look;
	int32_t looker; /* the thread that is connecting */
};

/* Give it static storage. Its members are not for the agent. */
struct opa_link {
	const char *feature;
	uint64_t ring_size;

	struct opa_own *own;
	char *area;	  /* the control block, then the ring twice over */
	uint64_t *sent;	  /* a cache of the keys that the collector knows */
	char address[96]; /* $OPSCOPE_COLLECTOR, which the program may later clear */
	int socket;
	uint64_t socket_inode; /* 0 if there is no socket */
};

/* @size is a power of two. Memory is used only while attached. */
#define OPA_LINK(name, size)                            \
	{                                               \
		.feature = (name), .ring_size = (size), \
	}

/*
 * 0 while dormant; else a number that is new for each attachment and each process. It is what finds
 * the collector, so call it at least now and then. A process's first call waits for the answer of a
 * collector that is there, for two seconds at most.
 */
uint32_t opa_round(struct opa_link *link);

/* The same without looking for a collector, in two loads. It is 0 in a new child. */
static inline uint32_t opa_peek(const struct opa_link *link)
{
	const struct opa_own *own = __atomic_load_n(&link->own, __ATOMIC_ACQUIRE);
	const struct opa_control *control =
		own ? __atomic_load_n(&own->control, __ATOMIC_ACQUIRE) : NULL;

	return control ? __atomic_load_n(&control->round, __ATOMIC_ACQUIRE) : 0;
}

/* The rest are for use once there has been a round. This gives what the feature set for it. */
static inline uint64_t opa_setting(const struct opa_link *link, size_t index)
{
	return link->area ? ((const struct opa_control *)(const void *)link->area)->settings[index]
			  : 0;
}

/*
 * Room for a body of @size bytes, aligned to 8, which must be committed soon: later records wait
 * behind it. NULL if @round is over, or if the ring is full, which is counted.
 */
void *opa_reserve(struct opa_link *link, uint32_t round, uint8_t type, size_t size);

static inline void opa_commit(void *body)
{
	uint64_t *header = (uint64_t *)body - 1;

	__atomic_store_n(header, *header ^ UINT32_MAX, __ATOMIC_RELEASE);
}

/* Admits to records that were lost before they got here. */
void opa_lose(struct opa_link *link, uint64_t records);

/*
 * These give a key for the feature's agent_text() or agent_site(), or 0 if there was no room. Ask
 * again for each record: a key is good only for those that are reserved soon after it.
 */
uint64_t opa_text(struct opa_link *link, uint32_t round, const char *text);
uint64_t opa_addresses(struct opa_link *link, uint32_t round, const uint64_t *addresses,
		       size_t depth, uint64_t flags);

/* Where a function will return to, and the stack and frame pointers that it will leave there. */
struct opa_caller {
	uintptr_t pc, sp, fp;
};

/*
 * The caller of the function that this is written in, which must not be inlined. It is good on this
 * thread until that function returns.
 */
#if defined(__x86_64__) || (defined(__aarch64__) && !defined(__clang__))
#define OPA_CALLER()                                                  \
	((struct opa_caller){ (uintptr_t)__builtin_return_address(0), \
			      (uintptr_t)__builtin_dwarf_cfa(),       \
			      *(const uintptr_t *)__builtin_frame_address(0) })
#else /* On arm64, clang's __builtin_dwarf_cfa() gives the frame pointer. */
#define OPA_CALLER() ((struct opa_caller){ (uintptr_t)__builtin_return_address(0), 0, 0 })
#endif

#define OPA_MAX_DEPTH ((OPA_MAX_BODY - 16) / 8)

/*
 * Stores up to @room return addresses, from @caller's outwards, and gives their number. @flags is 0
 * if they are the whole stack, and else an OPA_STACK_ value. It takes no link, and no frame
 * pointers.
 */
size_t opa_walk(const struct opa_caller *caller, uint64_t *addresses, size_t room, uint64_t *flags);

/* A key like opa_addresses()'s for the stack of @caller, up to OPA_MAX_DEPTH frames of it. */
uint64_t opa_stack(struct opa_link *link, uint32_t round, const struct opa_caller *caller);

/* The start of the function that the return address @pc is in. Without rules, the call itself. */
uintptr_t opa_function(uintptr_t pc);

#ifdef __cplusplus
}
#endif

#endif
