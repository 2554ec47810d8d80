#include "libimage/walk.h"

/* A signal that lands further than this from the copy was taken on another stack. */
#define NEARBY (UINT64_C(1) << 20)
#define MAX_STRAY_FRAMES 2
#define FETCH_AHEAD 2048

/* Where a walk has got to. */
struct position {
	struct opimg_regs regs;
	struct opimg_visit frame;
	const struct opimg_rule *rule;
	bool came_by_record;
};

/* Whether a stack that can be followed no further than the last frame visited is whole. */
static bool may_begin(const struct opimg_walk *walk, const struct opimg_rule *rule)
{
	return walk->is_at_known_root || (rule->flags & (OPIMG_RULE_ROOT | OPIMG_RULE_START));
}

static void go_up(struct position *at, uint64_t pc)
{
	const unsigned int flags = at->rule->flags;

	at->frame.depth++;
	at->frame.is_return = !(flags & OPIMG_RULE_SIGNAL);
	at->frame.address = pc - at->frame.is_return;
	at->frame.is_guess = (flags & OPIMG_RULE_NONE) && !(flags & OPIMG_RULE_JIT);
}

/*
 * The index in the chain of the return address in the record at @record, or 0. The kernel's walk is
 * repeated on the copy, which settles it exactly, however much the program recurses.
 */
static size_t find_in_chain(const struct opimg_walk *walk, uint64_t record)
{
	const struct opimg_stack *stack = &walk->stack;
	const struct opimg_machine *machine = stack->machine;
	uint64_t fp = walk->regs->value[machine->fp], pc;

	for (size_t i = 1; i < walk->chain_size; i++) {
		if (fp == record)
			return i;
		if (!opimg_stack_read(stack, fp + machine->word, machine->word, &pc) ||
		    (pc & machine->code_mask) != walk->chain[i] ||
		    !opimg_stack_read(stack, fp, machine->word, &fp))
			break;
	}
	return 0;
}

/* Each link is believed only if the function that should have made it does make one. */
static enum opimg_end go_on_by_chain(struct opimg_walk *walk, struct position *at)
{
	const struct opimg_machine *machine = walk->stack.machine;
	const uint64_t from_copy = at->regs.value[machine->sp] - walk->stack.start;
	size_t next = opimg_has_reg(&at->regs, machine->fp)
			      ? find_in_chain(walk, at->regs.value[machine->fp])
			      : 0;

	for (; next && next < walk->chain_size; next++) {
		if (!(at->rule->flags & (OPIMG_RULE_RECORD | OPIMG_RULE_NONE)))
			break;
		go_up(at, walk->chain[next]);

		enum opimg_end end = walk->visit(walk, &at->frame, &at->rule);

		if (end == OPIMG_NOT_CODE)
			break;
		if (end != OPIMG_GO_ON)
			return end;
		if (at->rule->flags & OPIMG_RULE_ROOT)
			return OPIMG_WHOLE;
	}
	if (may_begin(walk, at->rule))
		return OPIMG_WHOLE;
	if (!at->frame.is_return && from_copy > walk->stack.size + NEARBY)
		return OPIMG_OTHER_STACK;
	return OPIMG_COPY_ENDED;
}

/* Only a signal can lead down the stack, and every step must lead somewhere. */
static enum opimg_step step(struct position *at, const struct opimg_stack *stack, bool with_cold)
{
	const uint64_t *value = at->regs.value;
	const uint64_t sp = value[stack->machine->sp], pc = value[stack->machine->pc];
	enum opimg_step result =
		at->rule->flags & OPIMG_RULE_NONE
			? opimg_step_by_record(&at->regs, stack)
			: opimg_step_by_rule(&at->regs, stack, at->rule, with_cold);

	at->came_by_record = result == OPIMG_STEPPED && (at->rule->flags & OPIMG_RULE_NONE);
	/* Hand-written leaves are the commonest code to have neither rules nor a frame pointer. */
	if (result == OPIMG_NONSENSE && (at->rule->flags & OPIMG_RULE_NONE) && !at->frame.is_return)
		result = opimg_step_as_leaf(&at->regs, stack);
	if (result != OPIMG_STEPPED || (at->rule->flags & OPIMG_RULE_SIGNAL) ||
	    value[stack->machine->sp] > sp)
		return result;
	return value[stack->machine->sp] == sp && value[stack->machine->pc] != pc ? OPIMG_STEPPED
										  : OPIMG_NONSENSE;
}

/* By convention the outermost record holds a frame pointer of 0. */
static bool is_root(const struct position *at, const struct opimg_machine *machine)
{
	return (at->rule->flags & OPIMG_RULE_ROOT) ||
	       ((at->rule->flags & OPIMG_RULE_NONE) && at->came_by_record &&
		!at->regs.value[machine->fp]);
}

/* How far a walk by rules has agreed with the kernel's chain. */
struct agreement {
	size_t link, depth; /* of the last frame that both have */
	size_t end_depth;
};

/* Another CPU wrote the copy, and each step's loads wait for the last's. Gives how far it got. */
static uint64_t fetch_ahead(const struct opimg_stack *stack, uint64_t sp, uint64_t fetched)
{
	const uint64_t at = OP_MIN(sp - stack->start, stack->size);
	const uint64_t from = OP_MAX(fetched, at), to = OP_MIN(at + FETCH_AHEAD, stack->size);

	if (to <= from)
		return fetched;
	op_prefetch(stack->bytes + from, to - from);
	return to;
}

/* Gives OPIMG_GO_ON if it needs a register that it did not bother to restore. */
static enum opimg_end walk_once(struct opimg_walk *walk, bool with_cold, struct agreement *agreed)
{
	const struct opimg_machine *machine = walk->stack.machine;
	struct position at = {
		*walk->regs, { .address = walk->regs->value[machine->pc] }, NULL, false
	};
	uint64_t fetched = 0;

	for (*agreed = (struct agreement){ 0 };;) {
		fetched = fetch_ahead(&walk->stack, at.regs.value[machine->sp], fetched);

		enum opimg_end end = walk->visit(walk, &at.frame, &at.rule);

		if (end != OPIMG_GO_ON)
			return end;
		agreed->end_depth = at.frame.depth;
		if (agreed->link + 1 < walk->chain_size &&
		    walk->chain[agreed->link + 1] == at.frame.address + 1) {
			agreed->link++;
			agreed->depth = at.frame.depth;
		}
		if (is_root(&at, machine))
			return OPIMG_WHOLE;

		enum opimg_step result = step(&at, &walk->stack, with_cold);

		if (result == OPIMG_OFF_COPY)
			return go_on_by_chain(walk, &at);
		if (result == OPIMG_LACKS_REGISTER && !with_cold)
			return OPIMG_GO_ON;
		if (result != OPIMG_STEPPED)
			return may_begin(walk, at.rule) ? OPIMG_WHOLE : OPIMG_NO_WAY_UP;
		/* Coroutines and Go mark their roots this way, and then the chain ends here too. */
		if (!at.regs.value[machine->pc] && at.frame.is_return && !at.frame.is_guess &&
		    !(at.rule->flags & (OPIMG_RULE_NONE | OPIMG_RULE_SIGNAL)))
			return agreed->depth == at.frame.depth &&
					       agreed->link + 1 < walk->chain_size
				       ? OPIMG_NO_WAY_UP
				       : OPIMG_WHOLE;
		go_up(&at, at.regs.value[machine->pc]);
	}
}

static enum opimg_end walk_by_rules(struct opimg_walk *walk, struct agreement *agreed)
{
	return walk_once(walk, false, agreed) ?: walk_once(walk, true, agreed);
}

/* Gives OPIMG_GO_ON unless the chain leads from there to a root. */
static enum opimg_end cross_stacks(struct opimg_walk *walk, const struct agreement *agreed)
{
	for (size_t i = agreed->link + 1; i < walk->chain_size; i++) {
		const struct opimg_visit frame = { agreed->depth + i - agreed->link,
						   walk->chain[i] - 1, true,
						   i == agreed->link + 1 };
		const struct opimg_rule *rule;
		enum opimg_end end = walk->visit(walk, &frame, &rule);

		if (end != OPIMG_GO_ON)
			return end == OPIMG_RULE_PENDING ? end : OPIMG_GO_ON;
		if (may_begin(walk, rule))
			return OPIMG_WHOLE;
	}
	return OPIMG_GO_ON;
}

/*
 * A function that has switched stacks, as Go's runtime does, is a dead end for rules, at once or
 * after a frame or two of whatever lay there. Frame pointers may lead back.
 */
enum opimg_end opimg_walk_stack(struct opimg_walk *walk)
{
	struct agreement agreed;
	const enum opimg_end end = walk_by_rules(walk, &agreed);

	if ((end != OPIMG_NO_WAY_UP && end != OPIMG_NOT_CODE) || !agreed.link ||
	    agreed.link + 1 == walk->chain_size ||
	    agreed.end_depth > agreed.depth + MAX_STRAY_FRAMES)
		return end;
	return cross_stacks(walk, &agreed) ?: walk_by_rules(walk, &agreed);
}

static struct opimg_visit link_of(const struct opimg_walk *walk, size_t depth)
{
	return (struct opimg_visit){ depth, walk->chain[depth] - (depth > 0), depth > 0, false };
}

enum opimg_end opimg_walk_chain(struct opimg_walk *walk)
{
	enum opimg_end end = OPIMG_GO_ON;
	const struct opimg_rule *rule;
	struct opimg_visit frame;
	size_t depth = 0;

	while (end == OPIMG_GO_ON && depth < walk->chain_size) {
		frame = link_of(walk, depth);
		end = walk->visit(walk, &frame, NULL);
		depth += end == OPIMG_GO_ON;
	}
	if (!depth || end == OPIMG_TOO_DEEP)
		return end ?: OPIMG_CHAIN_ENDED;
	frame = link_of(walk, depth - 1);
	end = walk->visit(walk, &frame, &rule);
	if (end != OPIMG_GO_ON)
		return end;
	return may_begin(walk, rule) ? OPIMG_WHOLE : OPIMG_CHAIN_ENDED;
}
