#include "libimage/step.h"

/* A frame pointer further than this above the stack pointer is some other number. */
#define LARGEST_FRAME (UINT64_C(16) << 20)

struct frame {
	const struct opimg_regs *regs;
	const struct opimg_stack *stack;
	const struct opimg_rule *rule;
	uint64_t cfa;
};

static uint64_t bit(unsigned int reg)
{
	return UINT64_C(1) << reg;
}

static inline enum opimg_step recover(const struct frame *frame, const struct opimg_recovery *how,
				      uint64_t *value)
{
	enum opimg_step result = OPIMG_STEPPED;

	switch (how->how) {
	case OPIMG_AT_CFA:
	case OPIMG_IS_CFA:
		*value = frame->cfa + (uint64_t)how->operand;
		break;
	case OPIMG_AT_REGISTER:
	case OPIMG_IS_REGISTER:
		if (!opimg_has_reg(frame->regs, how->base))
			return OPIMG_LACKS_REGISTER;
		*value = frame->regs->value[how->base] + (uint64_t)how->operand;
		break;
	case OPIMG_AT_EXPRESSION:
	case OPIMG_IS_EXPRESSION:
		result = opimg_evaluate(opimg_rule_ops(frame->rule) + how->operand, how->nr_ops,
					frame->regs, frame->stack, frame->cfa, value);
		break;
	default:
		return OPIMG_NONSENSE;
	}
	if (result != OPIMG_STEPPED || how->how == OPIMG_IS_CFA || how->how == OPIMG_IS_REGISTER ||
	    how->how == OPIMG_IS_EXPRESSION)
		return result;
	return opimg_stack_read(frame->stack, *value, frame->stack->machine->word, value)
		       ? OPIMG_STEPPED
		       : OPIMG_OFF_COPY;
}

/* Where a step by frame pointer has left the stack pointer unknown, the next record gives it. */
static enum opimg_step find_cfa(struct frame *frame)
{
	const struct opimg_machine *machine = frame->stack->machine;
	const struct opimg_rule *rule = frame->rule;

	if (opimg_has_reg(frame->regs, machine->sp) || !(rule->flags & OPIMG_RULE_RECORD) ||
	    !opimg_has_reg(frame->regs, machine->fp))
		return recover(frame, &rule->cfa, &frame->cfa);
	frame->cfa = frame->regs->value[machine->fp] - (uint64_t)rule->record;
	return OPIMG_STEPPED;
}

/*
 * Compilers do not say when an epilogue has restored a register. Its slot is then below the stack
 * or, in a realigned frame, is given by a frame pointer that is already the caller's.
 */
static bool was_popped(const struct frame *frame, const struct opimg_recovery *saved)
{
	const unsigned int fp = frame->stack->machine->fp;

	if (saved->how == OPIMG_AT_CFA)
		return frame->cfa + (uint64_t)saved->operand < frame->stack->start;
	if (saved->how != OPIMG_AT_REGISTER || saved->base != fp || !opimg_has_reg(frame->regs, fp))
		return false;

	const uint64_t base = frame->regs->value[fp];

	return base >= frame->cfa || base < frame->stack->start ||
	       base + (uint64_t)saved->operand < frame->stack->start;
}

static __attribute__((noinline)) enum opimg_step step_in_full(struct opimg_regs *regs,
							      const struct opimg_stack *stack,
							      const struct opimg_rule *rule,
							      bool with_cold)
{
	const struct opimg_machine *machine = stack->machine;
	struct frame frame = { regs, stack, rule, 0 };
	uint64_t pc, values[OPIMG_MAX_REGS], found = 0, lost = with_cold ? 0 : rule->cold;
	enum opimg_step result = find_cfa(&frame);

	if (result == OPIMG_STEPPED)
		result = recover(&frame, &rule->pc, &pc);
	if (result != OPIMG_STEPPED)
		return result;
	for (size_t i = 0, count = with_cold ? rule->nr_saved : rule->nr_hot; i < count; i++) {
		const struct opimg_recovery *saved = &rule->saved[i];

		if (was_popped(&frame, saved))
			continue;
		if (recover(&frame, saved, &values[saved->reg]) == OPIMG_STEPPED)
			found |= bit(saved->reg);
		else
			lost |= bit(saved->reg);
	}
	regs->value[machine->sp] = frame.cfa;
	for (uint64_t left = found & ~lost; left; left &= left - 1)
		regs->value[__builtin_ctzll(left)] = values[__builtin_ctzll(left)];
	regs->value[machine->pc] = pc & machine->code_mask;
	regs->known = ((regs->known | found | bit(machine->sp)) & ~lost) | bit(machine->pc);
	return OPIMG_STEPPED;
}

static bool read_at_cfa(const struct opimg_stack *stack, uint64_t cfa,
			const struct opimg_recovery *how, uint64_t *value)
{
	return how->how == OPIMG_AT_CFA &&
	       opimg_stack_read(stack, cfa + (uint64_t)how->operand, sizeof(*value), value);
}

/* Nearly every frame needs only its return address and frame pointer, from beside the CFA. */
enum opimg_step opimg_step_by_rule(struct opimg_regs *regs, const struct opimg_stack *stack,
				   const struct opimg_rule *rule, bool with_cold)
{
	const struct opimg_machine *machine = stack->machine;
	const uint64_t needed = bit(machine->sp) | bit(rule->cfa.base);
	const uint64_t cfa = regs->value[rule->cfa.base] + (uint64_t)rule->cfa.operand;
	uint64_t pc, fp = regs->value[machine->fp];

	if (with_cold || machine->word != sizeof(pc) || rule->cfa.how != OPIMG_IS_REGISTER ||
	    (regs->known & needed) != needed || !read_at_cfa(stack, cfa, &rule->pc, &pc) ||
	    (rule->nr_hot && (rule->nr_hot > 1 || rule->saved->reg != machine->fp ||
			      !read_at_cfa(stack, cfa, rule->saved, &fp))))
		return step_in_full(regs, stack, rule, with_cold);
	regs->value[machine->sp] = cfa;
	regs->value[machine->fp] = fp;
	regs->value[machine->pc] = pc & machine->code_mask;
	regs->known = ((regs->known | (uint64_t)rule->nr_hot << machine->fp) & ~rule->cold) |
		      bit(machine->pc);
	return OPIMG_STEPPED;
}

enum opimg_step opimg_step_by_record(struct opimg_regs *regs, const struct opimg_stack *stack)
{
	const struct opimg_machine *machine = stack->machine;
	const uint64_t record = regs->value[machine->fp], word = machine->word;
	uint64_t fp, pc;

	if (!opimg_has_reg(regs, machine->fp) || record % word ||
	    record - regs->value[machine->sp] > LARGEST_FRAME)
		return OPIMG_NONSENSE;
	if (!opimg_stack_read(stack, record, word, &fp) ||
	    !opimg_stack_read(stack, record + word, word, &pc))
		return OPIMG_OFF_COPY;
	regs->value[machine->fp] = fp;
	regs->value[machine->pc] = pc & machine->code_mask;
	regs->value[machine->sp] = record + 2 * word;
	regs->known = bit(machine->fp) | bit(machine->pc);
	/* With a link register, a record can lie anywhere in its frame: that was only a lower
	 * bound. */
	if (machine->link == machine->pc)
		regs->known |= bit(machine->sp);
	return OPIMG_STEPPED;
}

enum opimg_step opimg_step_as_leaf(struct opimg_regs *regs, const struct opimg_stack *stack)
{
	const struct opimg_machine *machine = stack->machine;
	uint64_t pc = regs->value[machine->link];

	if (machine->link == machine->pc) {
		if (!opimg_stack_read(stack, regs->value[machine->sp], machine->word, &pc))
			return OPIMG_OFF_COPY;
		regs->value[machine->sp] += machine->word;
	}
	regs->value[machine->pc] = pc & machine->code_mask;
	return OPIMG_STEPPED;
}
