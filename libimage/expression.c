/* The DWARF stack machine, as far as call-frame information may use it. libdw has none to call. */
#include <dwarf.h>

#include "libimage/step.h"

#define MAX_DEPTH 32
#define MAX_STEPS 256

struct operands {
	uint64_t at[MAX_DEPTH];
	size_t depth;
	bool failed;
	unsigned int spare_bits; /* above the machine's word */
};

static void push(struct operands *operands, uint64_t value)
{
	if (operands->depth == MAX_DEPTH)
		operands->failed = true;
	else
		operands->at[operands->depth++] = value & UINT64_MAX >> operands->spare_bits;
}

static uint64_t peek(struct operands *operands, uint64_t below)
{
	operands->failed |= below >= operands->depth;
	return operands->failed ? 0 : operands->at[operands->depth - 1 - below];
}

static uint64_t pop(struct operands *operands)
{
	const uint64_t top = peek(operands, 0);

	operands->depth -= !operands->failed;
	return top;
}

static int64_t as_signed(const struct operands *operands, uint64_t value)
{
	return (int64_t)(value << operands->spare_bits) >> operands->spare_bits;
}

static uint64_t combine(struct operands *operands, unsigned int atom, uint64_t a, uint64_t b)
{
	const int64_t left = as_signed(operands, a), right = as_signed(operands, b);

	switch (atom) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_div:
		operands->failed |= !b;
		return !b || right == -1 ? -a : (uint64_t)(left / right);
	case DW_OP_mod:
		operands->failed |= !b;
		return b ? a % b : 0;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return (uint64_t)(left >> OP_MIN(b, 63));
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_lt:
		return left < right;
	case DW_OP_le:
		return left <= right;
	case DW_OP_gt:
		return left > right;
	case DW_OP_ge:
		return left >= right;
	default:
		operands->failed = true;
		return 0;
	}
}

/* Moves the top operand under the next @count. */
static void bury(struct operands *operands, size_t count)
{
	const uint64_t top = peek(operands, 0);

	peek(operands, count);
	if (operands->failed)
		return;

	uint64_t *bottom = &operands->at[operands->depth - 1 - count];

	memmove(bottom + 1, bottom, count * sizeof(*bottom));
	*bottom = top;
}

/* The operations that need nothing but operands. */
static void calculate(struct operands *operands, const struct opimg_op *op)
{
	uint64_t top;

	switch (op->atom) {
	case DW_OP_nop:
		break;
	case DW_OP_consts:
		push(operands, op->operand);
		break;
	case DW_OP_dup:
	case DW_OP_over:
		push(operands, peek(operands, op->atom == DW_OP_over));
		break;
	case DW_OP_pick:
		push(operands, peek(operands, op->operand));
		break;
	case DW_OP_drop:
		pop(operands);
		break;
	case DW_OP_swap:
	case DW_OP_rot:
		bury(operands, op->atom == DW_OP_swap ? 1 : 2);
		break;
	case DW_OP_abs:
		top = pop(operands);
		push(operands, as_signed(operands, top) < 0 ? -top : top);
		break;
	case DW_OP_neg:
		push(operands, -pop(operands));
		break;
	case DW_OP_not:
		push(operands, ~pop(operands));
		break;
	case DW_OP_plus_uconst:
		push(operands, pop(operands) + op->operand);
		break;
	default:
		top = pop(operands);
		push(operands, combine(operands, op->atom, pop(operands), top));
	}
}

enum opimg_step opimg_evaluate(const struct opimg_op *ops, size_t nr_ops,
			       const struct opimg_regs *regs, const struct opimg_stack *stack,
			       uint64_t cfa, uint64_t *result)
{
	const unsigned int word = stack->machine->word;
	struct operands operands = { .spare_bits = 64 - 8 * word };
	uint64_t value;

	for (size_t next = 0, steps = 0; next < nr_ops && !operands.failed; steps++) {
		const struct opimg_op *op = &ops[next++];
		const uint64_t width = op->atom == DW_OP_deref ? word : op->operand;

		operands.failed = steps == MAX_STEPS;
		if (op->atom == DW_OP_call_frame_cfa) {
			push(&operands, cfa);
		} else if (op->atom == DW_OP_bregx) {
			if (!opimg_has_reg(regs, op->reg))
				return OPIMG_LACKS_REGISTER;
			push(&operands, regs->value[op->reg] + op->operand);
		} else if (op->atom == DW_OP_deref || op->atom == DW_OP_deref_size) {
			if (width > word || !operands.depth)
				return OPIMG_NONSENSE;
			value = pop(&operands);
			if (!opimg_stack_read(stack, value, width, &value))
				return opimg_missed(stack, value);
			push(&operands, value);
		} else if (op->atom == DW_OP_skip || op->atom == DW_OP_bra) {
			if (op->atom == DW_OP_skip || pop(&operands))
				next = op->operand;
		} else {
			calculate(&operands, op);
		}
	}
	*result = pop(&operands);
	return operands.failed ? OPIMG_NONSENSE : OPIMG_STEPPED;
}
