/*
 * From a loaded binary's .eh_frame_hdr and .eh_frame to a rule, with no allocation.
 *
 * The header has a sorted table of (function, FDE) pairs. An FDE points back to a CIE, and the
 * instructions of the two build a row for each address. We follow the CFA, the frame pointer and
 * the return address. A row that needs more gives OPA_STEP_LOST.
 */
#include <dwarf.h>

#include "libopagent/walk.h"

#ifdef __aarch64__
enum {
	REG_FP = 29,
	REG_SP = 31
};
#else
enum {
	REG_FP = 6,
	REG_SP = 7
};
#endif

#define MAX_REMEMBERED 8
#define MAX_DISTANCE ((int64_t)OPA_WORD << 22)
#define MAX_FP_DISTANCE ((int64_t)OPA_WORD << 11)
#define FORMAT_BITS 0x0f
#define OPERAND_BITS 0x3f

struct reader {
	const uint8_t *at, *end;
	bool has_failed;
};

enum how {
	UNCHANGED,
	UNDEFINED,
	UNKNOWN,
	AT_CFA,
	AT_FP,
	FROM_SP,
	FROM_FP
};

struct place {
	enum how how;
	int32_t offset;
};

struct row {
	struct place cfa, fp, ra;
};

struct cie {
	uint64_t code_factor, ra_column;
	int64_t data_factor;
	uint8_t encoding;
	bool has_data, is_signal;
	struct reader instructions;
};

struct machine {
	struct cie cie;
	uintptr_t location;
	struct row row, initial, remembered[MAX_REMEMBERED];
	size_t nr_remembered;
};

static struct reader take(struct reader *in, uint64_t size)
{
	const uint8_t *start = in->at;

	if (size > (uint64_t)(in->end - start)) {
		in->has_failed = true;
		return (struct reader){ start, start, true };
	}
	in->at += size;
	return (struct reader){ start, in->at, false };
}

static uint64_t fixed(struct reader *in, size_t size)
{
	const struct reader bytes = take(in, size);
	uint64_t value = 0;

	for (const uint8_t *at = bytes.end; at > bytes.at;)
		value = value << 8 | *--at;
	return value;
}

static uint64_t leb(struct reader *in, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		const uint64_t byte = fixed(in, 1);

		value |= (byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return is_signed && byte & 0x40 ? value | ~UINT64_C(0x7f) << shift : value;
	}
	in->has_failed = true;
	return 0;
}

static uint64_t uleb(struct reader *in)
{
	return leb(in, false);
}

static uint64_t sleb(struct reader *in)
{
	return leb(in, true);
}

static uint64_t number(struct reader *in, uint64_t encoding)
{
	switch (encoding & FORMAT_BITS) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return fixed(in, 8);
	case DW_EH_PE_udata4:
		return fixed(in, 4);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)fixed(in, 4);
	default:
		in->has_failed = true;
		return 0;
	}
}

static uintptr_t pointer(struct reader *in, uint8_t encoding)
{
	const int relation = encoding & ~FORMAT_BITS;
	const uintptr_t base = relation == DW_EH_PE_pcrel ? (uintptr_t)in->at : 0;

	in->has_failed |= relation && !base;
	return base + (uintptr_t)number(in, encoding);
}

const uint8_t *opa_fde_find(const uint8_t *index, uintptr_t address, uintptr_t *function)
{
	const struct {
		uint8_t version, frame_encoding, count_encoding, table_encoding;
		int32_t frame;
		uint32_t count;
		struct {
			int32_t function, fde;
		} table[];
	} *header = (const void *)index;

	/* Every linker writes this form. */
	if (!header || header->version != 1 || (header->frame_encoding & 7) != DW_EH_PE_udata4 ||
	    header->count_encoding != DW_EH_PE_udata4 ||
	    header->table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return NULL;

	size_t low = 0;

	for (size_t high = header->count; low < high;) {
		const size_t middle = (low + high) / 2;

		if (header->table[middle].function <= (intptr_t)(address - (uintptr_t)index))
			low = middle + 1;
		else
			high = middle;
	}
	if (low && function)
		*function = (uintptr_t)(index + header->table[low - 1].function);
	return low ? index + header->table[low - 1].fde : NULL;
}

/* What follows the length of a CIE or an FDE. The 64-bit form reads as empty. */
static struct reader entry(const uint8_t *start)
{
	const uint64_t size = fixed(&(struct reader){ start, start + 4, false }, 4);

	return (struct reader){ start + 4, start + 4 + (size == UINT32_MAX ? 0 : size), false };
}

static struct reader cie_of(struct reader *fde)
{
	const uint8_t *here = fde->at;
	const uint64_t distance = fixed(fde, 4);

	return distance ? entry(here - distance) : (struct reader){ here, here, true };
}

uint64_t opa_fde_hash(const uint8_t *fde)
{
	struct reader in = entry(fde);
	const struct reader cie = cie_of(&in);

	return opa_mix_bytes(opa_mix_bytes((uintptr_t)fde, in.at, (size_t)(in.end - in.at)), cie.at,
			     (size_t)(cie.end - cie.at));
}

static bool read_cie(struct cie *cie, struct reader in)
{
	const uint64_t id = fixed(&in, 4), version = fixed(&in, 1);
	const uint8_t *letter = in.at;

	while (fixed(&in, 1))
		continue;
	cie->code_factor = uleb(&in);
	cie->data_factor = (int64_t)sleb(&in);
	cie->ra_column = version == 1 ? fixed(&in, 1) : uleb(&in);
	if (in.has_failed || id || (version != 1 && version != 3))
		return false;
	cie->has_data = *letter == 'z';

	struct reader data = take(&in, cie->has_data ? uleb(&in) : 0);

	for (letter += cie->has_data; *letter; letter++) {
		if (*letter == 'R')
			cie->encoding = (uint8_t)fixed(&data, 1);
		else if (*letter == 'P')
			number(&data, fixed(&data, 1));
		else if (*letter == 'L')
			fixed(&data, 1);
		else if (*letter == 'S')
			cie->is_signal = true;
		else if (*letter != 'B' && *letter != 'G') /* arm64's key and tags */
			return false;
	}
	cie->instructions = in;
	return !data.has_failed;
}

static struct place place(enum how how, uint64_t offset)
{
	const bool fits = offset + MAX_DISTANCE < 2 * MAX_DISTANCE && offset % OPA_WORD == 0;

	/* Never a multiple of a word, so no rule is made of it. */
	return (struct place){ how, fits ? (int32_t)offset : 1 };
}

static void set(struct machine *m, uint64_t column, struct place where)
{
	if (column == REG_FP)
		m->row.fp = where;
	else if (column == m->cie.ra_column)
		m->row.ra = where;
}

static void restore(struct machine *m, uint64_t column)
{
	set(m, column, column == REG_FP ? m->initial.fp : m->initial.ra);
}

static enum how from(uint64_t column)
{
	return column == REG_SP ? FROM_SP : column == REG_FP ? FROM_FP : UNKNOWN;
}

/* Only what gcc writes for a realigned stack: fp + offset, which for the CFA is then loaded. */
static struct place expression(struct reader *in, bool is_cfa)
{
	struct reader ops = take(in, uleb(in));
	const bool is_from_fp = fixed(&ops, 1) == DW_OP_breg0 + REG_FP;
	const uint64_t offset = sleb(&ops);
	const bool is_known = is_from_fp && (!is_cfa || fixed(&ops, 1) == DW_OP_deref) &&
			      ops.at == ops.end && !ops.has_failed;

	return place(is_known ? AT_FP : UNKNOWN, offset);
}

/* The instructions whose first operand is a register. */
static void run_on_column(struct machine *m, struct reader *in, uint64_t op)
{
	const uint64_t column = uleb(in), factor = (uint64_t)m->cie.data_factor;

	switch (op) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set(m, column, place(AT_CFA, leb(in, op == DW_CFA_offset_extended_sf) * factor));
		break;
	case DW_CFA_restore_extended:
		restore(m, column);
		break;
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		set(m, column, place(op == DW_CFA_undefined ? UNDEFINED : UNCHANGED, 0));
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		set(m, column, place(UNKNOWN, uleb(in)));
		break;
	case DW_CFA_expression:
		set(m, column, expression(in, false));
		break;
	case DW_CFA_val_expression:
		take(in, uleb(in));
		set(m, column, place(UNKNOWN, 0));
		break;
	case DW_CFA_def_cfa:
		m->row.cfa = place(from(column), uleb(in));
		break;
	case DW_CFA_def_cfa_sf:
		m->row.cfa = place(from(column), sleb(in) * factor);
		break;
	case DW_CFA_def_cfa_register:
		m->row.cfa.how = from(column);
		break;
	default:
		in->has_failed = true;
	}
}

static void run_extended(struct machine *m, struct reader *in, uint64_t op)
{
	switch (op) {
	case DW_CFA_nop:
	case DW_CFA_GNU_window_save: /* on arm64, signing: every address is stripped anyway */
		break;
	case DW_CFA_GNU_args_size:
		uleb(in);
		break;
	case DW_CFA_set_loc:
		m->location = pointer(in, m->cie.encoding);
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		m->location += fixed(in, 1U << (op - DW_CFA_advance_loc1)) * m->cie.code_factor;
		break;
	case DW_CFA_remember_state:
		in->has_failed |= m->nr_remembered == MAX_REMEMBERED;
		if (!in->has_failed)
			m->remembered[m->nr_remembered++] = m->row;
		break;
	case DW_CFA_restore_state:
		in->has_failed |= !m->nr_remembered;
		if (!in->has_failed)
			m->row = m->remembered[--m->nr_remembered];
		break;
	case DW_CFA_def_cfa_offset:
		m->row.cfa = place(m->row.cfa.how, uleb(in));
		break;
	case DW_CFA_def_cfa_offset_sf:
		m->row.cfa = place(m->row.cfa.how, sleb(in) * (uint64_t)m->cie.data_factor);
		break;
	case DW_CFA_def_cfa_expression:
		m->row.cfa = expression(in, true);
		break;
	default:
		run_on_column(m, in, op);
	}
}

static bool run(struct machine *m, struct reader in, uintptr_t address)
{
	while (in.at < in.end && !in.has_failed && m->location <= address) {
		const uint64_t op = fixed(&in, 1), operand = op & OPERAND_BITS;

		if (op - operand == DW_CFA_advance_loc)
			m->location += operand * m->cie.code_factor;
		else if (op - operand == DW_CFA_offset)
			set(m, operand, place(AT_CFA, uleb(&in) * (uint64_t)m->cie.data_factor));
		else if (op - operand == DW_CFA_restore)
			restore(m, operand);
		else
			run_extended(m, &in, op);
	}
	return !in.has_failed;
}

/* The ranges have been checked, which gcc cannot see. */
#pragma GCC diagnostic ignored "-Wconversion"

static union opa_rule reduce(const struct row *row)
{
	const union opa_rule lost = { .step = OPA_STEP_LOST };
	const int64_t cfa = row->cfa.offset, ra = row->ra.offset;
	const int64_t fp = row->fp.how == AT_CFA ? row->fp.offset - ra : 0;
	union opa_rule rule = { .step = OPA_STEP_LOST,
				.fp = fp / OPA_WORD,
				.cfa = cfa / OPA_WORD,
				.ra = (cfa + ra) / OPA_WORD };

	if (row->ra.how == UNDEFINED)
		return (union opa_rule){ .step = OPA_STEP_ROOT };
	if ((cfa | ra | fp) % OPA_WORD || llabs(fp) >= MAX_FP_DISTANCE)
		return lost;
	if (row->cfa.how == AT_FP && row->fp.how == AT_FP && !row->fp.offset &&
	    row->ra.how == AT_CFA && ra == -OPA_WORD)
		rule.step = OPA_STEP_REALIGNED;
	else if (row->fp.how != UNCHANGED && row->fp.how != AT_CFA)
		return lost;
	else if (row->ra.how == AT_CFA && row->cfa.how == FROM_SP && cfa > 0)
		rule.step = OPA_STEP_SP;
	else if (row->ra.how == AT_CFA && row->cfa.how == FROM_FP)
		rule.step = OPA_STEP_FP;
	else if (row->ra.how == UNCHANGED && row->cfa.how == FROM_SP && cfa >= 0)
		rule.step = OPA_STEP_LEAF;
	return rule;
}

union opa_rule opa_fde_rule(const uint8_t *fde, uintptr_t address)
{
	const union opa_rule none = { 0 };
	struct reader in = entry(fde);
	struct machine m = { .row.cfa.how = UNKNOWN };

	if (!read_cie(&m.cie, cie_of(&in)))
		return none;
	m.location = pointer(&in, m.cie.encoding);
	if (address - m.location >= number(&in, m.cie.encoding) || in.has_failed)
		return none;
	if (m.cie.is_signal)
		return (union opa_rule){ .step = OPA_STEP_SIGNAL };
	if (m.cie.has_data)
		take(&in, uleb(&in));
	if (!run(&m, m.cie.instructions, address))
		return none;
	m.initial = m.row;
	return run(&m, in, address) ? reduce(&m.row) : none;
}
