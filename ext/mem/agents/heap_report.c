/* Choosing the calls that the collector is to hear of, and telling it. */
#include "heap.h"

#define DORMANT_BYTES 16384 /* between looks for a collector */
#define CALLS_A_LOOK 256    /* likewise, while every call is sent */
#define FRACTION_BITS 20
#define LN_2 UINT64_C(726817) /* in such fractions */
#define TAGGED_BITS 14

struct opa_link heap_link = OPA_LINK("mem", 4 << 20);
__thread struct heap_thread heap_thread __attribute__((tls_model("initial-exec")));

bool heap_wants_all_frees;

static uint64_t tagged[1 << TAGGED_BITS]; /* a cache of the stacks whose tags have been sent */

/* ---- Sampling ---- */

static uint32_t next_random(void)
{
	uint64_t bits = heap_thread.random += HEAP_ODD;

	bits = (bits ^ bits >> 32) * HEAP_ODD;
	bits = (bits ^ bits >> 29) * HEAP_ODD;
	return (uint32_t)(bits >> 32);
}

/* Each squaring of the mantissa gives one more bit. */
static uint64_t binary_logarithm(uint32_t number)
{
	const int zeros = __builtin_clz(number);
	uint64_t mantissa = number << zeros, logarithm = (uint64_t)(31 - zeros);

	for (int i = 0; i < FRACTION_BITS; i++) {
		mantissa = mantissa * mantissa >> 31;

		const uint64_t bit = mantissa >> 32;

		mantissa >>= bit;
		logarithm = logarithm << 1 | bit;
	}
	return logarithm;
}

/* Exponential gaps have no memory, so no pattern of calls can keep in step with them. */
static uint64_t draw_gap(uint64_t mean)
{
	const uint64_t halvings =
		((uint64_t)32 << FRACTION_BITS) - binary_logarithm(next_random() | 1);
	const uint64_t means = halvings * LN_2 >> FRACTION_BITS;

	return (mean >> FRACTION_BITS) * means +
	       ((mean & ((1 << FRACTION_BITS) - 1)) * means >> FRACTION_BITS);
}

static uint64_t next_gap(void)
{
	if (!heap_thread.round)
		return DORMANT_BYTES;
	return heap_thread.interval ? draw_gap(heap_thread.interval) : 0;
}

/* ---- Rounds ---- */

static void tell_of_own_malloc(uint32_t round)
{
	static uint32_t told;

	if (!heap_has_own_malloc || __atomic_exchange_n(&told, round, __ATOMIC_RELAXED) == round)
		return;

	void *record = opa_reserve(&heap_link, round, HEAP_OWN_MALLOC, 0);

	if (record)
		opa_commit(record);
}

static __attribute__((noinline, cold)) void enter_round(uint32_t round)
{
	struct heap_thread *thread = &heap_thread;

	thread->round = round;
	thread->tid = (uint32_t)gettid();
	thread->random = (op_now() * HEAP_ODD) ^ thread->tid;
	thread->interval = opa_setting(&heap_link, HEAP_SETTING_INTERVAL);
	thread->calm_round = round && !thread->interval ? UINT64_MAX : round;
	thread->left = next_gap();
	if (opa_peek(&heap_link) == round)
		__atomic_store_n(&heap_wants_all_frees, thread->calm_round != round,
				 __ATOMIC_RELAXED);
}

/* A sanitizer allocates while it starts, when what it has taken over from libc cannot be called. */
extern void sanitizer_function(void) __asm__("__sanitizer_set_report_path")
	__attribute__((weak, visibility("default")));

uint32_t heap_round(void)
{
	if (heap_thread.is_muted || (sanitizer_function && !heap_has_begun))
		return 0;

	const uint32_t round = opa_round(&heap_link);

	if (round != heap_thread.round)
		enter_round(round);
	tell_of_own_malloc(round);
	return round;
}

/* Whether every call is being sent, as far as can be told without a look at the clock. */
HEAP_INLINE bool is_still_exact(void)
{
	return heap_thread.calm_round == UINT64_MAX && opa_peek(&heap_link) == heap_thread.round &&
	       ++heap_thread.nr_calls % CALLS_A_LOOK && !heap_thread.is_muted;
}

/* ---- Records ---- */

static __attribute__((noinline)) bool send_tag(uint32_t round, enum heap_pool pool, uint64_t stack,
					       uintptr_t pc)
{
	const uint64_t function = opa_function(pc) + 1; /* as if it were a return address */
	const uint64_t key = opa_addresses(&heap_link, round, &function, 1, 0);
	struct heap_tag *tag = opa_reserve(&heap_link, round, HEAP_TAG, sizeof(*tag));

	if (!tag)
		return false;
	*tag = (struct heap_tag){ stack, key, heap_thread.tid, pool };
	opa_commit(tag);
	return true;
}

HEAP_INLINE void send_allocation(uint32_t round, enum heap_record type, const void *address,
				 size_t size, const struct opa_caller *caller)
{
	const enum heap_pool pool = type == HEAP_ALLOCATE ? HEAP_POOL_MALLOC : HEAP_POOL_MMAP;
	const uint64_t stack = opa_stack(&heap_link, round, caller);
	const uint64_t mark = (stack + pool) ^ ((uint64_t)round << 32 | heap_thread.tid);
	uint64_t *slot = &tagged[mark * HEAP_ODD >> (64 - TAGGED_BITS)];

	if (!HEAP_LIKELY(__atomic_load_n(slot, __ATOMIC_RELAXED) == mark) &&
	    send_tag(round, pool, stack, caller->pc))
		__atomic_store_n(slot, mark, __ATOMIC_RELAXED);

	struct heap_allocation *record =
		opa_reserve(&heap_link, round, (uint8_t)type, sizeof(*record));

	if (record) {
		*record = (struct heap_allocation){ (uintptr_t)address, size, stack,
						    heap_thread.tid, 0 };
		opa_commit(record);
	}
}

void heap_send_allocation(uint32_t round, enum heap_record type, const void *address, size_t size,
			  const struct opa_caller *caller)
{
	send_allocation(round, type, address, size, caller);
}

void heap_send_failure(enum heap_pool pool)
{
	uint64_t *record = opa_reserve(&heap_link, heap_round(), HEAP_FAILURE, sizeof(*record));

	if (record) {
		*record = pool;
		opa_commit(record);
	}
}

/* Gives the round if the block is to be sent. A new round has drawn a gap of its own. */
static __attribute__((noinline)) uint32_t choose(const void *block, size_t size)
{
	const uint32_t round = heap_round();

	if (heap_thread.is_muted || (round && heap_passes(size)))
		return 0;
	heap_thread.left = next_gap();
	if (round && heap_thread.interval)
		heap_sampled_add(block);
	return round;
}

void heap_allocated(const void *block, size_t size, const struct opa_caller *caller)
{
	const struct heap_request *request = &heap_thread.request;

	if (!block) {
		heap_send_failure(HEAP_POOL_MALLOC);
		return;
	}

	const uint32_t round = is_still_exact() ? heap_thread.round : choose(block, size);

	if (!round)
		return;
	/* A thread that was late to enter an earlier round may have cleared it. */
	if (!heap_thread.interval && !__atomic_load_n(&heap_wants_all_frees, __ATOMIC_RELAXED))
		__atomic_store_n(&heap_wants_all_frees, true, __ATOMIC_RELAXED);
	if (request->caller.sp > caller->sp && size - request->size <= request->slack) {
		caller = &request->caller;
		/* A sample's weight must come from the size that decided its chance. */
		size = heap_thread.interval ? size : request->size;
	}
	send_allocation(round, HEAP_ALLOCATE, block, size, caller);
}

HEAP_INLINE uint64_t *open_free(const void *block)
{
	if (!block || block == heap_thread.deleted)
		return NULL;

	const bool was_sampled = heap_may_be_sampled(block) && heap_sampled_take(block);
	const bool is_calm = opa_peek(&heap_link) == heap_thread.calm_round;

	if (is_calm && !was_sampled)
		return NULL;

	const uint32_t round = is_still_exact() ? heap_thread.round : heap_round();

	if (!was_sampled && heap_thread.interval)
		return NULL;
	return opa_reserve(&heap_link, round, HEAP_FREE, sizeof(uint64_t));
}

uint64_t *heap_open_free(const void *block)
{
	return open_free(block);
}

void heap_freeing(const void *block)
{
	uint64_t *record = open_free(block);

	if (record) {
		*record = (uintptr_t)block;
		opa_commit(record);
	}
}
