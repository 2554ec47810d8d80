#include "libimage/draft.h"

#include <dwarf.h>

#define MAX_ROWS_BACK 8

static void drop_frame(Dwarf_Frame **frame)
{
	free(*frame);
}

/* The index of the operation that a branch leads to; @count if it leads to the end. */
static uint64_t find_target(const Dwarf_Op *ops, size_t count, const Dwarf_Op *branch)
{
	const uint64_t offset = branch->offset + 3 + (uint64_t)(int16_t)branch->number;

	for (size_t i = 0; i < count; i++)
		if (ops[i].offset == offset && ops[i].atom != DW_OP_call_frame_cfa)
			return i;
	return count;
}

static struct opimg_op convert_op(const Dwarf_Op *ops, size_t count, const Dwarf_Op *op)
{
	const unsigned int atom = op->atom;

	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		return (struct opimg_op){ DW_OP_consts, 0, atom - DW_OP_lit0 };
	if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		return (struct opimg_op){ DW_OP_consts, 0, op->number };
	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return (struct opimg_op){ DW_OP_bregx, atom - DW_OP_breg0, op->number };
	if (atom == DW_OP_bregx)
		return (struct opimg_op){ atom, (uint32_t)OP_MIN(op->number, UINT32_MAX),
					  op->number2 };
	if (atom == DW_OP_skip || atom == DW_OP_bra)
		return (struct opimg_op){ atom, 0, find_target(ops, count, op) };
	return (struct opimg_op){ atom, 0, op->number };
}

/* Recognises "CFA + constant" and "register + constant", which nearly all are. */
static bool is_simple(const Dwarf_Op *ops, size_t count, struct opimg_recovery *recovery)
{
	const struct opimg_op last = convert_op(ops, count, &ops[count - 1]);
	const size_t after_cfa = count - (ops[0].atom == DW_OP_call_frame_cfa);

	recovery->operand = after_cfa ? (int32_t)last.operand : 0;
	if (after_cfa > 1 || (after_cfa && (uint64_t)recovery->operand != last.operand))
		return false;
	if (after_cfa && last.atom == DW_OP_bregx && last.reg < OPIMG_MAX_REGS) {
		recovery->how = OPIMG_AT_REGISTER;
		recovery->base = (uint8_t)last.reg;
		return true;
	}
	recovery->how = OPIMG_AT_CFA;
	return !after_cfa || (count == 2 && last.atom == DW_OP_plus_uconst);
}

/* libdw gives every rule as a location: where the value is, unless it ends by saying otherwise. */
static struct opimg_recovery convert(struct opimg_draft *draft, unsigned int reg,
				     const Dwarf_Op *ops, size_t count, bool is_value)
{
	struct opimg_recovery recovery = { .reg = (uint8_t)reg };

	if (count == 1 && ops->atom == DW_OP_regx && ops->number < OPIMG_MAX_REGS)
		return (struct opimg_recovery){ recovery.reg, OPIMG_IS_REGISTER,
						(uint8_t)ops->number, 0, 0 };
	if (count && ops[count - 1].atom == DW_OP_stack_value) {
		is_value = true;
		count--;
	}
	if (!count || count > OPIMG_MAX_OPS - draft->nr_ops)
		return recovery;
	if (!is_simple(ops, count, &recovery)) {
		recovery = (struct opimg_recovery){ recovery.reg, OPIMG_AT_EXPRESSION, 0,
						    (uint8_t)count, (int32_t)draft->nr_ops };
		for (size_t i = 0; i < count; i++)
			draft->ops[draft->nr_ops++] = convert_op(ops, count, &ops[i]);
	}
	/* Each way of giving a value follows the same way of giving an address. */
	recovery.how = (uint8_t)(recovery.how + is_value);
	return recovery;
}

static void convert_return(struct opimg_draft *draft, Dwarf_Frame *frame, unsigned int column)
{
	const struct opimg_machine *machine = draft->machine;
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, (int)column, room, &ops, &count) < 0)
		return;
	if (count)
		draft->pc = convert(draft, machine->pc, ops, count, false);
	else if (ops)
		draft->flags |= OPIMG_RULE_ROOT;
	else if (column < machine->pc)
		draft->pc = (struct opimg_recovery){ machine->pc, OPIMG_IS_REGISTER,
						     (uint8_t)column, 0, 0 };
}

/*
 * A register that libdw calls undefined is taken to be unchanged, as the C++ runtime takes it:
 * libdw says the same of those that a row does not mention.
 */
static void convert_saved(struct opimg_draft *draft, Dwarf_Frame *frame, unsigned int reg)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, (int)reg, room, &ops, &count) < 0 || !count)
		return;

	const struct opimg_recovery saved = convert(draft, reg, ops, count, false);

	if (reg != draft->machine->sp || saved.how != OPIMG_IS_CFA || saved.operand)
		draft->saved[draft->nr_saved++] = saved;
}

/* After DW_CFA_restore_state libdw reports the start of the row that was remembered. */
static uint64_t true_start(Dwarf_CFI *cfi, uint64_t start, uint64_t address, uint64_t end)
{
	for (int i = 0; i < MAX_ROWS_BACK && start < address; i++) {
		OP_AUTO(drop_frame) Dwarf_Frame *frame = NULL;
		Dwarf_Addr row_end;

		if (dwarf_cfi_addrframe(cfi, start, &frame) < 0 ||
		    dwarf_frame_info(frame, NULL, &row_end, NULL) < 0)
			break;
		if (row_end == end)
			return start;
		start = row_end;
	}
	return address;
}

static bool saves_link_above_cfa(const struct opimg_machine *machine, Dwarf_CFI *cfi,
				 uint64_t address)
{
	OP_AUTO(drop_frame) Dwarf_Frame *frame = NULL;
	Dwarf_Op room[3], *ops;
	size_t count;

	return dwarf_cfi_addrframe(cfi, address, &frame) == 0 &&
	       dwarf_frame_register(frame, machine->link, room, &ops, &count) == 0 && count == 2 &&
	       ops[1].atom == DW_OP_plus_uconst && ops[1].number == machine->word;
}

/*
 * The rules of glibc's lazy binder for arm64 leave out the two words that the PLT pushed, and so
 * put the return address above the CFA. Followed, they would give each caller a wrong stack.
 */
static void mend_lazy_binder(struct opimg_draft *draft, Dwarf_CFI *cfi)
{
	const struct opimg_machine *machine = draft->machine;
	const int32_t pushed = 2 * machine->word;

	if (machine->link == machine->pc || draft->flags || draft->cfa.how != OPIMG_IS_REGISTER ||
	    draft->cfa.base != machine->sp || draft->cfa.operand > INT32_MAX - pushed)
		return;
	/* Its landing pad has a row of its own, which only the next one gives away. */
	if (draft->pc.how == OPIMG_IS_REGISTER && draft->end - draft->start == sizeof(uint32_t) &&
	    saves_link_above_cfa(machine, cfi, draft->end))
		draft->cfa.operand += pushed;
	if (draft->pc.how != OPIMG_AT_CFA || draft->pc.operand != machine->word)
		return;
	draft->cfa.operand += pushed;
	draft->pc.operand -= pushed;
	for (size_t i = 0; i < draft->nr_saved; i++)
		if (draft->saved[i].how == OPIMG_AT_CFA &&
		    draft->saved[i].operand >= INT32_MIN + pushed)
			draft->saved[i].operand -= pushed;
	/* At its last jump it has popped them. */
	if (!draft->cfa.operand)
		draft->pc = (struct opimg_recovery){ machine->pc, OPIMG_IS_REGISTER, machine->link,
						     0, 0 };
}

bool opimg_draft_from_cfi(struct opimg_draft *draft, Dwarf_CFI *cfi, uint64_t address)
{
	OP_AUTO(drop_frame) Dwarf_Frame *frame = NULL;
	Dwarf_Addr start, end;
	bool is_signal;
	Dwarf_Op *ops;
	size_t count;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) < 0)
		return false;

	int column = dwarf_frame_info(frame, &start, &end, &is_signal);

	if (column < 0 || end <= address || dwarf_frame_cfa(frame, &ops, &count) < 0)
		return false;
	draft->start = true_start(cfi, start, address, end);
	draft->end = end;
	draft->flags = is_signal ? OPIMG_RULE_SIGNAL : 0;
	draft->cfa = convert(draft, 0, ops, count, true);
	convert_return(draft, frame, (unsigned int)column);
	for (unsigned int reg = 0; reg < draft->machine->pc; reg++)
		convert_saved(draft, frame, reg);
	mend_lazy_binder(draft, cfi);
	return true;
}

static bool makes_record(const struct opimg_draft *draft, const struct opimg_recovery *saved)
{
	const struct opimg_machine *machine = draft->machine;

	/* On x86 the same two slots come of merely saving the register first. */
	if (machine->link == machine->pc &&
	    (draft->cfa.how != OPIMG_IS_REGISTER || draft->cfa.base != machine->fp))
		return false;
	return saved->reg == machine->fp && saved->how == OPIMG_AT_CFA &&
	       draft->pc.how == OPIMG_AT_CFA &&
	       (int64_t)draft->pc.operand - saved->operand == machine->word;
}

static bool is_hot(const struct opimg_draft *draft, const struct opimg_recovery *saved)
{
	return saved->reg == draft->machine->fp || saved->reg == draft->machine->sp ||
	       (draft->flags & OPIMG_RULE_SIGNAL);
}

void opimg_draft_finish(const struct opimg_draft *draft, union opimg_rule_room *room)
{
	struct opimg_rule *rule = &room->rule;

	*rule = (struct opimg_rule){ .flags = draft->flags,
				     .nr_ops = (uint8_t)draft->nr_ops,
				     .cfa = draft->cfa,
				     .pc = draft->pc };
	for (size_t i = 0; i < draft->nr_saved; i++) {
		if (is_hot(draft, &draft->saved[i]))
			rule->saved[rule->nr_saved++] = draft->saved[i];
		if (makes_record(draft, &draft->saved[i])) {
			rule->flags |= OPIMG_RULE_RECORD;
			rule->record = draft->saved[i].operand;
		}
	}
	rule->nr_hot = rule->nr_saved;
	for (size_t i = 0; i < draft->nr_saved; i++) {
		if (is_hot(draft, &draft->saved[i]))
			continue;
		rule->saved[rule->nr_saved++] = draft->saved[i];
		rule->cold |= UINT64_C(1) << draft->saved[i].reg;
	}
	memcpy(rule->saved + rule->nr_saved, draft->ops, draft->nr_ops * sizeof(*draft->ops));
}
