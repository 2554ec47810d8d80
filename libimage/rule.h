/*
 * An unwind rule: one row of call-frame information, reduced to what the next step needs.
 *
 *	struct opimg_rule		how to find the CFA and the return address
 *	struct opimg_recovery[]		the registers that this frame has saved, hot ones first
 *	struct opimg_op[]		the expressions that any of those use
 *
 * A rule holds no pointer, no address and no padding. So it can be sent between processes, and
 * equal rows anywhere are equal bytes: a whole system has only some thousands of different ones.
 * A register that is not listed keeps its value, and the stack pointer becomes the CFA.
 */
#ifndef LIBIMAGE_RULE_H
#define LIBIMAGE_RULE_H

#include "libimage/machine.h"

#define OPIMG_MAX_OPS 255

enum opimg_how {
	OPIMG_LOST,
	OPIMG_AT_CFA,	     /* in memory at CFA + operand */
	OPIMG_IS_CFA,	     /* CFA + operand */
	OPIMG_AT_REGISTER,   /* in memory at register base + operand */
	OPIMG_IS_REGISTER,   /* register base + operand */
	OPIMG_AT_EXPRESSION, /* in memory where nr_ops operations, from the operand'th, say */
	OPIMG_IS_EXPRESSION,
};

struct opimg_recovery {
	uint8_t reg, how, base, nr_ops;
	int32_t operand;
};

/*
 * A DWARF operation. All constants are DW_OP_consts and all registers DW_OP_bregx, and a branch's
 * operand is the index of its target.
 */
struct opimg_op {
	uint32_t atom, reg;
	uint64_t operand;
};

enum {
	OPIMG_RULE_NONE = 1,  /* there is no information; only the frame pointer can be tried */
	OPIMG_RULE_JIT = 2,   /* with NONE: generated code, where that is how frames are linked */
	OPIMG_RULE_ROOT = 4,  /* nothing called this */
	OPIMG_RULE_START = 8, /* libc, calling main or a thread: only its start-up lies beyond */
	OPIMG_RULE_SIGNAL =
		16, /* the caller was interrupted, so its address is not a return address */
	OPIMG_RULE_RECORD = 32, /* the frame pointer leads to the last one and the return address */
};

struct opimg_rule {
	uint8_t flags;
	uint8_t nr_saved, nr_hot, nr_ops;
	int32_t record; /* with OPIMG_RULE_RECORD: where it is, from the CFA */
	uint64_t cold;	/* a bit for each saved register that the next step seldom needs */
	struct opimg_recovery cfa, pc;
	struct opimg_recovery saved[];
};

static inline const struct opimg_op *opimg_rule_ops(const struct opimg_rule *rule)
{
	return (const void *)(rule->saved + rule->nr_saved);
}

static inline size_t opimg_rule_size(const struct opimg_rule *rule)
{
	return sizeof(*rule) + rule->nr_saved * sizeof(struct opimg_recovery) +
	       rule->nr_ops * sizeof(struct opimg_op);
}

/* Room for any rule. */
union opimg_rule_room {
	struct opimg_rule rule;
	char bytes[sizeof(struct opimg_rule) + OPIMG_MAX_REGS * sizeof(struct opimg_recovery) +
		   OPIMG_MAX_OPS * sizeof(struct opimg_op)];
};

/* Copies a rule from an untrusted source. False unless it is safe to step by. */
bool opimg_rule_load(union opimg_rule_room *room, const void *bytes, size_t size);

#endif
