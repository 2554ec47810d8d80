/*
 * Walking the calling thread's stack.
 *
 * Rules are cached by return address, in pairs of slots. A slot is a rule and a check, which is
 * made of the rule and its key. So a slot that is half written, by another thread or before a fork
 * or a signal, matches nothing, and there is no lock.
 *
 * In a library that can be unloaded, the key includes its build id, or else a hash of the FDE. So
 * what one library has left behind is never found for the next at the same address.
 */
#include "libopagent/walk.h"

#include <signal.h>
#include <ucontext.h>

#if defined(__x86_64__) || defined(__aarch64__)

#define SLOT_BITS 14
#define MAX_GUESSED_FRAME ((uintptr_t)16 << 10)
#define INLINE static inline __attribute__((always_inline))

struct slot {
	uint64_t check, rule;
};

struct frame {
	uintptr_t pc, sp, fp;
	struct opa_span readable;
};

/* What only the rarer steps need. */
struct walk {
	struct frame frame;
	struct opa_object object; /* the last that was looked up */
	uintptr_t lr;		  /* if this frame was interrupted */
	uintptr_t lr_sp;
	uintptr_t chain_end; /* frame pointers below this are known to lead to code with rules */
};

enum outcome {
	STEPPED,
	AT_ROOT,
	STUCK
};

static struct slot slots[1 << SLOT_BITS] __attribute__((aligned(64)));

INLINE struct slot *slots_of(uintptr_t pc)
{
	return &slots[(pc ^ pc >> SLOT_BITS) % (OP_COUNT_OF(slots) / 2) * 2];
}

INLINE uint64_t check_of(uint64_t key, uint64_t rule)
{
	return key ^ rule * OPA_ODD;
}

INLINE bool slot_has(const struct slot *slot, uint64_t key, union opa_rule *rule)
{
	rule->word = __atomic_load_n(&slot->rule, __ATOMIC_RELAXED);
	return __atomic_load_n(&slot->check, __ATOMIC_RELAXED) == check_of(key, rule->word);
}

INLINE bool recall(uintptr_t pc, uint64_t key, union opa_rule *rule)
{
	const struct slot *pair = slots_of(pc);

	return __builtin_expect(slot_has(pair, key, rule), 1) || slot_has(pair + 1, key, rule);
}

static void remember(uintptr_t pc, uint64_t key, union opa_rule rule)
{
	struct slot *pair = slots_of(pc);
	const uint64_t check =
		__atomic_exchange_n(&pair->check, check_of(key, rule.word), __ATOMIC_RELAXED);
	const uint64_t older = __atomic_exchange_n(&pair->rule, rule.word, __ATOMIC_RELAXED);

	__atomic_store_n(&pair[1].check, check, __ATOMIC_RELAXED);
	__atomic_store_n(&pair[1].rule, older, __ATOMIC_RELAXED);
}

static union opa_rule rule_at(struct opa_object *object, uintptr_t pc)
{
	const uintptr_t call = pc - 1;
	union opa_rule rule;

	if (recall(pc, pc, &rule))
		return rule;
	if ((call < object->start || call >= object->end) && !opa_object_find(object, call))
		return (union opa_rule){ 0 };

	uint64_t key = object->is_permanent ? pc : opa_mix(object->build, pc);

	if (object->build && recall(pc, key, &rule))
		return rule;

	const uint8_t *fde = opa_fde_find(object->index, call, NULL);

	if (!object->is_permanent && !object->build) {
		key = opa_mix(fde ? opa_fde_hash(fde) : 0, pc);
		if (recall(pc, key, &rule))
			return rule;
	}
	rule = fde ? opa_fde_rule(fde, call) : (union opa_rule){ 0 };
	remember(pc, key, rule);
	return rule;
}

/*
 * Without the signature of pointer authentication.
 * The instruction is a no-op where there is none.
 */
INLINE uintptr_t stripped(uintptr_t pc)
{
#ifdef __aarch64__
	register uintptr_t lr __asm__("x30") = pc;

	__asm__("hint #7" : "+r"(lr)); /* xpaclri */
	return lr;
#else
	return pc;
#endif
}

INLINE bool load(struct frame *frame, uintptr_t address, uintptr_t *value)
{
	if (address % OPA_WORD)
		return false;
	if (__builtin_expect(!opa_span_has(frame->readable, address), 0)) {
		frame->readable = opa_stack_around(address, frame->sp, frame->pc);
		if (!frame->readable.size)
			return false;
	}
	*value = *(const uintptr_t *)address;
	return true;
}

INLINE bool step_from(struct frame *frame, uintptr_t base, union opa_rule rule)
{
	const uintptr_t cfa = base + (uintptr_t)(rule.cfa * OPA_WORD);
	const uintptr_t ra = base + (uintptr_t)(rule.ra * OPA_WORD);
	uintptr_t pc;

	if (cfa <= frame->sp || !load(frame, ra, &pc) ||
	    (rule.fp && !load(frame, ra + (uintptr_t)(rule.fp * OPA_WORD), &frame->fp)))
		return false;
	frame->pc = stripped(pc);
	frame->sp = cfa;
	return true;
}

static bool step_realigned(struct frame *frame, union opa_rule rule)
{
	uintptr_t cfa;

	return load(frame, frame->fp + (uintptr_t)(rule.cfa * OPA_WORD), &cfa) &&
	       load(frame, frame->fp, &frame->fp) &&
	       step_from(frame, cfa, (union opa_rule){ .ra = -1 });
}

static bool step_leaf(struct walk *walk, union opa_rule rule)
{
	if (!walk->lr || walk->lr_sp != walk->frame.sp)
		return false;
	walk->frame.pc = stripped(walk->lr);
	walk->frame.sp += (uintptr_t)(rule.cfa * OPA_WORD);
	walk->lr = 0;
	return true;
}

#ifdef __aarch64__
#define SAVED(name) (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.name))
enum {
	SAVED_PC = SAVED(pc),
	SAVED_SP = SAVED(sp),
	SAVED_FP = SAVED(regs[29])
};

/* The kernel's trampoline has no rules. Its frame record repeats the saved frame pointer. */
static bool is_bare_trampoline(struct frame frame)
{
	static const uint32_t sigreturn[] = { 0xd2801168, 0xd4000001 }; /* mov x8, #139; svc #0 */
	const uintptr_t pc = frame.pc;
	uintptr_t saved, recorded;

	frame.pc = 0;
	return frame.fp > frame.sp + SAVED_PC && load(&frame, frame.sp + SAVED_FP, &saved) &&
	       load(&frame, frame.fp, &recorded) && saved == recorded && opa_is_readable(pc) &&
	       opa_is_readable(pc + sizeof(sigreturn) - 1) &&
	       !memcmp((const void *)pc, sigreturn, sizeof(sigreturn));
}
#else
#define SAVED(name) offsetof(ucontext_t, uc_mcontext.gregs[name])
enum {
	SAVED_PC = SAVED(REG_RIP),
	SAVED_SP = SAVED(REG_RSP),
	SAVED_FP = SAVED(REG_RBP)
};
#endif

static bool step_signal(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	uintptr_t pc, sp;

	if (!load(frame, frame->sp + SAVED_PC, &pc) || !load(frame, frame->sp + SAVED_SP, &sp) ||
	    !load(frame, frame->sp + SAVED_FP, &frame->fp))
		return false;
#ifdef __aarch64__
	if (!load(frame, frame->sp + SAVED(regs[30]), &walk->lr))
		return false;
#endif
	frame->pc = pc + 1; /* like a return address, it is just past what was running */
	frame->sp = walk->lr_sp = sp;
	walk->chain_end = 0;
	return true;
}

static bool step_by_record(struct frame *frame)
{
	const union opa_rule record = { .fp = -1, .cfa = 2, .ra = 1 };

	frame->pc = 0;
	return frame->fp - frame->sp < MAX_GUESSED_FRAME && step_from(frame, frame->fp, record) &&
	       frame->pc;
}

/* A frame pointer is believed if a chain of nearby records ends in code that has rules. */
static bool leads_on(struct walk *walk)
{
	struct frame ahead = walk->frame;

	if (ahead.sp < walk->chain_end)
		return true;
	for (size_t depth = 0; depth < OPA_MAX_DEPTH && step_by_record(&ahead); depth++) {
		if (rule_at(&walk->object, ahead.pc).word) {
			walk->chain_end = ahead.sp;
			return true;
		}
	}
	return false;
}

static enum outcome outcome_of(bool has_stepped)
{
	return has_stepped ? STEPPED : STUCK;
}

static enum outcome step_without_rule(struct walk *walk)
{
#ifdef __aarch64__
	if (is_bare_trampoline(walk->frame))
		return outcome_of(step_signal(walk));
#endif
	if (leads_on(walk))
		return outcome_of(step_by_record(&walk->frame));

	/*
	 * The loader's entry point, which runs constructors, has no FDE and a cleared frame
	 * pointer.
	 */
	return !walk->frame.fp && opa_object_find(&walk->object, walk->frame.pc) &&
			       walk->object.is_loader
		       ? AT_ROOT
		       : STUCK;
}

static __attribute__((noinline)) enum outcome step_slowly(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	const union opa_rule rule = rule_at(&walk->object, frame->pc);

	switch (rule.step) {
	case OPA_STEP_SP:
		return outcome_of(step_from(frame, frame->sp, rule));
	case OPA_STEP_FP:
		return outcome_of(step_from(frame, frame->fp, rule));
	case OPA_STEP_REALIGNED:
		return outcome_of(step_realigned(frame, rule));
	case OPA_STEP_LEAF:
		return outcome_of(step_leaf(walk, rule));
	case OPA_STEP_SIGNAL:
		return outcome_of(step_signal(walk));
	case OPA_STEP_ROOT:
		return AT_ROOT;
	case OPA_STEP_LOST:
		return STUCK;
	default:
		return step_without_rule(walk);
	}
}

/* @frame's address goes to no function that is not inlined, so it stays in registers. */
INLINE enum outcome step(struct frame *frame, struct walk *walk)
{
	union opa_rule rule;

	if (__builtin_expect(recall(frame->pc, frame->pc, &rule), 1)) {
		if (__builtin_expect(rule.step == OPA_STEP_SP, 1))
			return step_from(frame, frame->sp, rule) ? STEPPED : STUCK;
		if (rule.step == OPA_STEP_FP)
			return step_from(frame, frame->fp, rule) ? STEPPED : STUCK;
		if (rule.step == OPA_STEP_ROOT)
			return AT_ROOT;
	}
	walk->frame = *frame;

	const enum outcome outcome = step_slowly(walk);

	*frame = walk->frame;
	return outcome;
}

INLINE struct opa_span first_readable(uintptr_t sp)
{
	const uintptr_t high = opa_stack_high;

	return sp >= opa_stack_low && sp < high ? (struct opa_span){ sp, high - sp }
						: (struct opa_span){ 0 };
}

/* Either of @addresses and @hash may be NULL. */
INLINE size_t walk_from(const struct opa_caller *caller, uint64_t *addresses, uint64_t *hash,
			size_t room, uint64_t *flags)
{
	struct frame frame = { stripped(caller->pc), caller->sp, caller->fp,
			       first_readable(caller->sp) };
	struct walk walk;
	enum outcome outcome = STEPPED;
	size_t depth = 0;

	walk.object.start = walk.object.end = walk.lr = walk.chain_end = 0;
	while (outcome == STEPPED && frame.pc) {
		if (depth == room) {
			*flags = OPA_STACK_TOO_DEEP;
			return depth;
		}
		if (addresses)
			addresses[depth] = frame.pc;
		if (hash)
			*hash = opa_mix(*hash, frame.pc);
		depth++;
		outcome = frame.sp ? step(&frame, &walk) : STUCK;
	}
	*flags = outcome == STUCK ? OPA_STACK_NO_RULES : 0;
	return depth;
}

uintptr_t opa_function(uintptr_t pc)
{
	const uintptr_t call = stripped(pc) - 1;
	struct opa_object object;
	uintptr_t start = call;
	const uint8_t *fde =
		opa_object_find(&object, call) ? opa_fde_find(object.index, call, &start) : NULL;

	return fde && opa_fde_rule(fde, call).word ? start : call;
}

#else

uintptr_t opa_function(uintptr_t pc)
{
	return pc - 1;
}

static size_t walk_from(const struct opa_caller *caller, uint64_t *addresses, uint64_t *hash,
			size_t room, uint64_t *flags)
{
	*flags = room ? OPA_STACK_NO_RULES : OPA_STACK_TOO_DEEP;
	if (room && addresses)
		addresses[0] = caller->pc;
	if (room && hash)
		*hash = opa_mix(*hash, caller->pc);
	return room != 0;
}

#endif

size_t opa_walk(const struct opa_caller *caller, uint64_t *addresses, size_t room, uint64_t *flags)
{
	return walk_from(caller, addresses, NULL, room, flags);
}

/* A new stack is walked again, straight into the ring, so that no array is needed. */
uint64_t opa_stack(struct opa_link *link, uint32_t round, const struct opa_caller *caller)
{
	if (!round || opa_peek(link) != round)
		return 0;

	uint64_t hash = 0, flags;
	const size_t depth = walk_from(caller, NULL, &hash, OPA_MAX_DEPTH, &flags);
	const struct opa_key key = opa_key_of(link, round, hash, OPA_STACK, flags);

	if (opa_key_is_sent(&key))
		return key.value;

	uint64_t *body = opa_claim(link, round, OPA_STACK, (2 + depth) * sizeof(*body));

	if (!body)
		return 0;
	body[1] = flags;
	memset(body + 2, 0, depth * sizeof(*body));
	opa_walk(caller, body + 2, depth, &flags);
	return opa_key_send(&key, body);
}
