#include "libimage/walk.h"

/* A signal that lands further than this from the copy was taken on another stack. */
#define NEARBY (UINT64_C(1) << 20)

/* Where a walk has got to. */
struct position {
	struct opimg_regs regs;
	struct opimg_visit frame;
	const struct opimg_rule *rule;
	bool came_by_record;
};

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
	if (at->rule->flags & OPIMG_RULE_START)
		return OPIMG_WHOLE;
	if (!at->frame.is_return && from_copy > walk->stack.size + NEARBY)
		return OPIMG_OTHER_STACK;
	return OPIMG_COPY_ENDED;
}

/* The index of the one link in the chain that returns to @frame, or 0. */
static size_t find_link(const struct opimg_walk *walk, const struct opimg_visit *frame)
{
	size_t found = 0;

	for (size_t i = 1; frame->is_return && i < walk->chain_size; i++) {
		if (walk->chain[i] - 1 != frame->address)
			continue;
		if (found)
			return 0;
		found = i;
	}
	return found;
}

/*
 * A function that has switched stacks, as Go's runtime does, is a dead end for rules, though frame
 * pointers may lead back. That is believed only if it leads to a root. Gives @end otherwise.
 */
static enum opimg_end cross_stacks(struct opimg_walk *walk, const struct opimg_visit *last,
				   enum opimg_end end)
{
	const size_t link = find_link(walk, last);
	struct opimg_visit frame = *last;
	const struct opimg_rule *rule;
	enum opimg_end result = OPIMG_GO_ON;

	for (size_t i = link + 1; link && result == OPIMG_GO_ON && i < walk->chain_size; i++) {
		frame = (struct opimg_visit){ frame.depth + 1, walk->chain[i] - 1, true,
					      i == link + 1 };
		result = walk->visit(walk, &frame, &rule);
		if (result == OPIMG_RULE_PENDING)
			return result;
		if (result == OPIMG_GO_ON && (rule->flags & (OPIMG_RULE_ROOT | OPIMG_RULE_START)))
			return OPIMG_WHOLE;
	}
	if (frame.depth != last->depth)
		walk->visit(walk, last, &rule);
	return end;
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

/* Gives OPIMG_GO_ON if it needs a register that it did not bother to restore. */
static enum opimg_end walk_once(struct opimg_walk *walk, bool with_cold)
{
	const struct opimg_machine *machine = walk->stack.machine;
	struct position at = {
		*walk->regs, { .address = walk->regs->value[machine->pc] }, NULL, false
	};

	for (struct opimg_visit last = at.frame;;) {
		enum opimg_end end = walk->visit(walk, &at.frame, &at.rule);

		if (end == OPIMG_NOT_CODE)
			return cross_stacks(walk, &last, end);
		if (end != OPIMG_GO_ON)
			return end;
		if (is_root(&at, machine))
			return OPIMG_WHOLE;

		enum opimg_step result = step(&at, &walk->stack, with_cold);

		if (result == OPIMG_OFF_COPY)
			return go_on_by_chain(walk, &at);
		if (result == OPIMG_LACKS_REGISTER && !with_cold)
			return OPIMG_GO_ON;
		if (result != OPIMG_STEPPED)
			return at.rule->flags & OPIMG_RULE_START
				       ? OPIMG_WHOLE
				       : cross_stacks(walk, &at.frame, OPIMG_NO_WAY_UP);
		/* Coroutines and some thread libraries mark their roots this way. */
		if (!at.regs.value[machine->pc] && at.frame.is_return && !at.frame.is_guess &&
		    !(at.rule->flags & (OPIMG_RULE_NONE | OPIMG_RULE_SIGNAL)))
			return cross_stacks(walk, &at.frame, OPIMG_WHOLE);
		last = at.frame;
		go_up(&at, at.regs.value[machine->pc]);
	}
}

enum opimg_end opimg_walk_stack(struct opimg_walk *walk)
{
	return walk_once(walk, false) ?: walk_once(walk, true);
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
	return rule->flags & (OPIMG_RULE_ROOT | OPIMG_RULE_START) ? OPIMG_WHOLE : OPIMG_CHAIN_ENDED;
}
