/* One step up a copied stack. Nothing here allocates, or reads outside the copy. */
#ifndef LIBIMAGE_STEP_H
#define LIBIMAGE_STEP_H

#include "libimage/rule.h"

/* Little-endian, as all the machines that we unwind are. */
struct opimg_stack {
	const struct opimg_machine *machine;
	const uint8_t *bytes;
	uint64_t start, size;
};

enum opimg_step {
	OPIMG_STEPPED,
	OPIMG_OFF_COPY,	      /* it needs memory that was not copied */
	OPIMG_LACKS_REGISTER, /* it needs a register whose value is not known */
	OPIMG_NONSENSE,
};

static inline bool opimg_stack_read(const struct opimg_stack *stack, uint64_t address, size_t width,
				    uint64_t *value)
{
	const uint64_t at = address - stack->start;

	if (at > stack->size || stack->size - at < width)
		return false;
	*value = 0;
	if (width == sizeof(*value))
		memcpy(value, stack->bytes + at, sizeof(*value));
	else
		memcpy(value, stack->bytes + at, width);
	return true;
}

/* Why a read failed. No size of copy would reach the red zone just below the stack pointer. */
static inline enum opimg_step opimg_missed(const struct opimg_stack *stack, uint64_t address)
{
	return stack->start - address - 1 < 128 ? OPIMG_NONSENSE : OPIMG_OFF_COPY;
}

static inline bool opimg_has_reg(const struct opimg_regs *regs, unsigned int reg)
{
	return reg < OPIMG_MAX_REGS && (regs->known >> reg & 1);
}

/* These change @regs only if they succeed. Without @with_cold, such registers become unknown. */
enum opimg_step opimg_step_by_rule(struct opimg_regs *regs, const struct opimg_stack *stack,
				   const struct opimg_rule *rule, bool with_cold);
enum opimg_step opimg_step_by_record(struct opimg_regs *regs, const struct opimg_stack *stack);
/* As if the function had done nothing to the stack since it was called. */
enum opimg_step opimg_step_as_leaf(struct opimg_regs *regs, const struct opimg_stack *stack);

enum opimg_step opimg_evaluate(const struct opimg_op *ops, size_t nr_ops,
			       const struct opimg_regs *regs, const struct opimg_stack *stack,
			       uint64_t cfa, uint64_t *result);

#endif
