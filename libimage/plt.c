/*
 * Names for PLT stubs. Linkers disagree on the size and order of stubs, and on which sections hold
 * them. But each stub jumps through a GOT slot, and the slot's relocation names the target. So we
 * decode the jump and assume no layout. A stub reaches to the start of the next.
 */
#include <opscope/table.h>
#include <opscope/text.h>

#include "libimage/survey.h"

#define LONGEST_STUB 32

struct plt {
	struct opimg_survey *survey;
	const struct opimg *image;
	struct opimg_symtab *dynsym;
	OP_VEC(struct stub) stubs; /* those that hold spots */
	struct op_table slots;	   /* of struct slot */
	size_t unresolved;
};

struct stub {
	uint64_t slot;
	size_t first, last; /* its spots */
};

struct slot {
	uint64_t address;
	uint64_t symbol, resolver;
};

/* Gives the size of the code up to and including the jump, or 0 if no stub starts at @address. */
typedef size_t decode_fn(const struct opimg *image, struct op_cursor code, uint64_t address,
			 uint64_t *slot);

static bool skip(struct op_cursor *code, const char *opcode)
{
	size_t size = strlen(opcode);

	return code->left >= size && memcmp(code->at, opcode, size) == 0 &&
	       op_get_bytes(code, size);
}

/* The half of a stub that binds lazily has only the number of its relocation. */
static uint64_t slot_of_number(const struct opimg *image, uint64_t number)
{
	bool by_offset = image->machine == EM_386;
	struct opimg_extent table =
		opimg_extent_of(opimg_section_named(image, by_offset ? ".rel.plt" : ".rela.plt"));
	uint64_t position = by_offset ? number : number * opimg_sizeof(image, Rela);
	uint8_t entry[sizeof(Elf64_Rel)] = { 0 };

	if (position < table.size)
		opimg_read(image, entry, opimg_sizeof(image, Rel), table.offset + position);
	return opimg_member(image, entry, Rel, r_offset);
}

static uint64_t got_address(const struct opimg *image)
{
	const struct opimg_section *got = opimg_section_named(image, ".got.plt");

	return opimg_extent_of(got ?: opimg_section_named(image, ".got")).address;
}

static size_t decode_x86(const struct opimg *image, struct op_cursor code, uint64_t address,
			 uint64_t *slot)
{
	size_t before = code.left;
	bool endbr = skip(&code, "\xf3\x0f\x1e\xfa") || skip(&code, "\xf3\x0f\x1e\xfb");

	if (endbr && skip(&code, "\x68")) { /* push $number */
		*slot = slot_of_number(image, opimg_get(image, &code, 4));
		return code.failed ? 0 : before - code.left;
	}
	if (skip(&code, "\x41\xbb") || skip(&code, "\xb9")) /* mov $number, %r11d or %ecx */
		op_get_bytes(&code, 4);
	skip(&code, "\xf2"); /* bnd */

	bool from_got = image->machine == EM_386 && skip(&code, "\xff\xa3"); /* jmp *n(%ebx) */

	if (!from_got && !skip(&code, "\xff\x25")) /* jmp *n(%rip), or on i386 jmp *n */
		return 0;

	uint64_t operand = (uint64_t)(int32_t)opimg_get(image, &code, 4);

	if (image->machine == EM_386)
		*slot = (uint32_t)(operand + (from_got ? got_address(image) : 0));
	else
		*slot = address + (before - code.left) + operand;
	return code.failed ? 0 : before - code.left;
}

/* Instructions are little-endian even where data is not. */
static uint32_t get_arm64(struct op_cursor *code)
{
	const void *bytes = op_get_bytes(code, 4);
	uint32_t word = 0;

	if (bytes)
		memcpy(&word, bytes, sizeof(word));
	return le32toh(word);
}

static size_t decode_arm64(const struct opimg *image, struct op_cursor code, uint64_t address,
			   uint64_t *slot)
{
	size_t before = code.left;

	(void)image;
	if (skip(&code, "\x5f\x24\x03\xd5")) /* bti c */
		address += 4;

	uint32_t adrp = get_arm64(&code), ldr = get_arm64(&code);

	/* adrp x16, page; ldr x17, [x16, #offset] */
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return 0;

	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);

	pages = (pages ^ 0x100000) - 0x100000;
	*slot = ((address >> 12) + pages) << 12 | (uint64_t)(ldr >> 10 & 0x1ff) << 3;
	return before - code.left;
}

static const struct machine {
	unsigned int machine, irelative;
	size_t alignment; /* of stubs */
	decode_fn *decode;
} machines[] = {
	{ EM_X86_64, R_X86_64_IRELATIVE, 8, decode_x86 },
	{ EM_386, R_386_IRELATIVE, 8, decode_x86 },
	{ EM_AARCH64, R_AARCH64_IRELATIVE, 4, decode_arm64 },
};

static int offer_stub(struct plt *plt, uint64_t start, uint64_t end, uint64_t slot)
{
	struct stub stub = { .slot = slot };

	stub.last = opimg_survey_offer(plt->survey, start, end, &stub.first);
	if (stub.first == stub.last)
		return 0;
	return op_table_get(&plt->slots, &slot) ? op_vec_push(&plt->stubs, stub) : -ENOMEM;
}

static int find_stubs(struct plt *plt, const struct machine *machine, struct opimg_extent code)
{
	uint64_t end = code.address + code.size, start = end, slot = 0;
	struct opimg_window window;

	if (opimg_survey_find(plt->survey, code.address) == opimg_survey_find(plt->survey, end))
		return 0;
	opimg_window_open(&window, plt->image, code, OPIMG_IN_ORDER);
	for (uint64_t at = 0; at < window.extent.size; at += machine->alignment) {
		uint64_t next_slot;
		size_t size = machine->decode(plt->image, opimg_peek(&window, at, LONGEST_STUB),
					      code.address + at, &next_slot);

		if (!size)
			continue;
		if (offer_stub(plt, start, code.address + at, slot) < 0)
			return -ENOMEM;
		start = code.address + at;
		slot = next_slot;
		at += (size - 1) / machine->alignment * machine->alignment;
	}
	return offer_stub(plt, start, end, slot);
}

/* Without an addend in the relocation, the slot itself holds it. */
static uint64_t read_slot(const struct opimg *image, uint64_t address)
{
	struct opimg_extent slot = opimg_extent_from(image, address);
	uint8_t bytes[8] = { 0 };

	opimg_read(image, bytes, OP_MIN(slot.size, sizeof(bytes)), slot.offset);
	return opimg_load(image, bytes, opimg_sizeof(image, Addr));
}

static void read_relocations(struct plt *plt, const struct machine *machine,
			     const struct opimg_section *section)
{
	const struct opimg *image = plt->image;
	bool has_addend = section->header.sh_type == SHT_RELA;
	size_t size = has_addend ? opimg_sizeof(image, Rela) : opimg_sizeof(image, Rel);
	struct opimg_window window;
	const uint8_t *entry;

	opimg_window_open(&window, image, opimg_extent_of(section), OPIMG_IN_ORDER);
	for (uint64_t i = 0; plt->unresolved && (entry = opimg_entry(&window, i, size)); i++) {
		uint64_t address = opimg_member(image, entry, Rel, r_offset);
		uint64_t info = opimg_member(image, entry, Rel, r_info);
		uint64_t symbol = image->is_64 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
		uint64_t type = image->is_64 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);

		if (!symbol && type != machine->irelative)
			continue;

		struct slot *slot = op_table_find(&plt->slots, &address);

		if (!slot || slot->symbol || slot->resolver)
			continue;
		slot->symbol = symbol;
		if (!symbol)
			slot->resolver = has_addend ? opimg_member(image, entry, Rela, r_addend)
						    : read_slot(image, address);
		plt->unresolved--;
	}
}

static void name_stub(struct plt *plt, const struct stub *stub)
{
	const struct slot *slot = op_table_find(&plt->slots, &stub->slot);
	struct opimg_symbol target = { 0 };

	if (slot->symbol)
		opimg_symtab_get(plt->dynsym, slot->symbol, &target);
	for (size_t i = stub->first; i < stub->last; i++) {
		struct opimg_spot *spot = plt->survey->open[i];

		spot->in_function = true;
		spot->in_stub = target.table || slot->resolver;
		spot->symbol = target;
		spot->resolver = slot->resolver;
	}
}

static int name_stubs(struct plt *plt, const struct machine *machine)
{
	const struct opimg *image = plt->image;

	op_vec_each(section, &image->sections)
		if ((section->header.sh_flags & SHF_EXECINSTR) &&
		    (op_starts_with(section->name, ".plt") ||
		     strcmp(section->name, ".iplt") == 0) &&
		    find_stubs(plt, machine, opimg_extent_of(section)) < 0)
			return -ENOMEM;
	plt->unresolved = plt->slots.count;
	/* Backwards, as the PLT's own table usually follows the far larger general one. */
	for (size_t i = image->sections.count; i-- > 0;) {
		const struct opimg_section *section = &image->sections.at[i];

		if ((section->header.sh_type == SHT_RELA || section->header.sh_type == SHT_REL) &&
		    (section->header.sh_flags & SHF_ALLOC))
			read_relocations(plt, machine, section);
	}
	op_vec_each(stub, &plt->stubs)
		name_stub(plt, stub);
	return 0;
}

int opimg_survey_stubs(struct opimg_survey *survey, const struct opimg *image,
		       struct opimg_symtab *dynsym)
{
	struct plt plt = { .survey = survey,
			   .image = image,
			   .dynsym = dynsym,
			   .slots = OP_MAP(struct slot, symbol) };
	int rc = 0;

	for (size_t i = 0; i < OP_COUNT_OF(machines); i++)
		if (machines[i].machine == image->machine)
			rc = name_stubs(&plt, &machines[i]);
	op_vec_free(&plt.stubs);
	op_table_free(&plt.slots);
	opimg_survey_settle(survey);
	return rc;
}
