/* Writing into the ring of <opscope/ring.h>. */
#include <sys/syscall.h>

#include <opscope/base.h>

#include "libopagent/link.h"

#if defined(__x86_64__) && __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define HAS_PLAIN_EXCHANGE
#endif

#define XXH_INLINE_ALL
#include <xxhash.h>

#define NAP (OP_MSEC / 5)
#define PREFETCH_DISTANCE 1024
#define MAX_STALL (2 * OP_SEC)
#define MAX_TEXT (OPA_MAX_BODY - sizeof(uint64_t) - 1)

void opa_lose(struct opa_link *link, uint64_t records)
{
	if (opa_peek(link))
		__atomic_add_fetch(&opa_control_of(link)->dropped, records, __ATOMIC_RELAXED);
}

static void wake_if_wanted(struct opa_link *link, struct opa_control *control)
{
	if (__atomic_load_n(&control->wants_wakeup, __ATOMIC_RELAXED) &&
	    __atomic_exchange_n(&control->wants_wakeup, 0, __ATOMIC_RELAXED))
		opa_wake(link);
}

/* A collector that has stopped reading gets no second wait, until it says that it is back. */
static bool wait_for_room(struct opa_link *link, uint32_t round, uint64_t tail)
{
	struct opa_control *control = opa_control_of(link);
	const uint64_t deadline = op_now() + MAX_STALL;
	const int saved = errno;

	while (__atomic_load_n(&control->tail, __ATOMIC_ACQUIRE) == tail &&
	       __atomic_load_n(&control->is_lossless, __ATOMIC_RELAXED) &&
	       opa_round(link) == round) {
		wake_if_wanted(link, control);
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = NAP }, NULL);
		if (op_now() > deadline)
			__atomic_store_n(&control->is_lossless, 0, __ATOMIC_RELAXED);
	}
	errno = saved;
	return __atomic_load_n(&control->tail, __ATOMIC_ACQUIRE) != tail && opa_peek(link) == round;
}

/* With one thread the only rival is a signal handler, which cannot split an instruction. */
static inline bool move_head(struct opa_control *control, uint64_t from, uint64_t to)
{
#ifdef HAS_PLAIN_EXCHANGE
	if (__libc_single_threaded) {
		bool has_moved;

		__asm__ volatile("cmpxchgq %3, %1"
				 : "=@ccz"(has_moved), "+m"(control->head), "+a"(from)
				 : "r"(to));
		return has_moved;
	}
#endif
	return __atomic_compare_exchange_n(&control->head, &from, to, true, __ATOMIC_RELAXED,
					   __ATOMIC_RELAXED);
}

/* Gives the position claimed, or UINT64_MAX. */
static __attribute__((noinline)) uint64_t claim_slowly(struct opa_link *link, uint32_t round,
						       uint64_t size)
{
	struct opa_control *control = opa_control_of(link);

	for (;;) {
		const uint64_t tail = __atomic_load_n(&control->tail, __ATOMIC_ACQUIRE);
		uint64_t head = __atomic_load_n(&control->head, __ATOMIC_RELAXED);
		const uint64_t used = head + size - tail;

		if (used > link->ring_size / 8)
			wake_if_wanted(link, control);
		if (used > link->ring_size) {
			if (!wait_for_room(link, round, tail))
				return UINT64_MAX;
		} else if (move_head(control, head, head + size)) {
			return head;
		}
	}
}

static inline uint64_t claim(struct opa_link *link, uint32_t round, uint64_t size)
{
	struct opa_control *control = opa_control_of(link);
	const uint64_t tail = __atomic_load_n(&control->tail, __ATOMIC_ACQUIRE);
	const uint64_t head = __atomic_load_n(&control->head, __ATOMIC_RELAXED);
	const bool may_wake = __atomic_load_n(&control->wants_wakeup, __ATOMIC_RELAXED);

	if (head + size - tail <= (may_wake ? link->ring_size / 8 : link->ring_size) &&
	    move_head(control, head, head + size))
		return head;
	return claim_slowly(link, round, size);
}

static inline __attribute__((always_inline)) void *
open_record(struct opa_link *link, uint32_t round, uint8_t type, size_t size)
{
	const uint64_t words = 1 + (size + 7) / 8;
	const uint64_t position = size > OPA_MAX_BODY ? UINT64_MAX : claim(link, round, words * 8);

	if (position == UINT64_MAX)
		return NULL;

	uint64_t *header =
		(void *)(link->area + OPA_CONTROL_SIZE + (position & (link->ring_size - 8)));

	__atomic_store_n(header,
			 (uint32_t)~opa_stamp(position) | words << 32 | (uint64_t)type << 48 |
				 (uint64_t)round << 56,
			 __ATOMIC_RELAXED);
	/* The collector has read those lines since we wrote them, so they are in its cache. */
	__builtin_prefetch((char *)header + PREFETCH_DISTANCE, 1);
	return header + 1;
}

void *opa_claim(struct opa_link *link, uint32_t round, uint8_t type, size_t size)
{
	return open_record(link, round, type, size);
}

void *opa_reserve(struct opa_link *link, uint32_t round, uint8_t type, size_t size)
{
	if (!round || opa_peek(link) != round)
		return NULL;

	void *body = open_record(link, round, type, size);

	if (!body)
		opa_lose(link, 1);
	return body;
}

/* The body is the key, then @flags for a stack, then @bytes and for a text a NUL. */
static uint64_t define(struct opa_link *link, uint32_t round, uint8_t type, uint64_t flags,
		       const void *bytes, size_t size)
{
	if (!round || opa_peek(link) != round)
		return 0;

	const uint64_t hash =
		type == OPA_STACK ? opa_mix_bytes(0, bytes, size) : XXH3_64bits(bytes, size);
	const struct opa_key key = opa_key_of(link, round, hash, type, flags);

	if (opa_key_is_sent(&key))
		return key.value;

	const size_t lead = type == OPA_STACK ? 2 : 1;
	uint64_t *body = opa_claim(link, round, type, lead * 8 + size + (type == OPA_TEXT));

	if (!body)
		return 0;
	memcpy(body + lead, bytes, size);
	if (type == OPA_STACK)
		body[1] = flags;
	else
		((char *)(body + lead))[size] = '\0';
	return opa_key_send(&key, body);
}

uint64_t opa_text(struct opa_link *link, uint32_t round, const char *text)
{
	return text ? define(link, round, OPA_TEXT, 0, text, strnlen(text, MAX_TEXT)) : 0;
}

uint64_t opa_addresses(struct opa_link *link, uint32_t round, const uint64_t *addresses,
		       size_t depth, uint64_t flags)
{
	return define(link, round, OPA_STACK,
		      flags | (depth > OPA_MAX_DEPTH ? OPA_STACK_TOO_DEEP : 0), addresses,
		      OP_MIN(depth, OPA_MAX_DEPTH) * sizeof(*addresses));
}
