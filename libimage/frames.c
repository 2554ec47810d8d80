/*
 * The bounds of functions, from .eh_frame, which stripping leaves alone.
 *
 * It is a series of entries, each a length and then an id. An id of 0 marks a CIE. Any other marks
 * an FDE and is the distance back to its CIE, which says how the FDE's next two values, the start
 * and size of its code, are encoded. libdw cannot list these.
 */
#include <dwarf.h>

#include "libimage/survey.h"

/* All that is needed of an entry lies within this many bytes of its start. */
#define HEAD_SIZE 128

struct entry {
	struct op_cursor in; /* after the id */
	uint64_t id, id_at, body_at, next_at;
};

static uint64_t sign_extend(uint64_t value, size_t bits)
{
	uint64_t sign = bits && bits < 64 ? UINT64_C(1) << (bits - 1) : 0;

	return (value ^ sign) - sign;
}

static uint64_t get_value(const struct opimg *image, struct op_cursor *in, uint64_t encoding)
{
	size_t left = in->left;
	uint64_t value;

	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return opimg_get(image, in, opimg_sizeof(image, Addr));
	case DW_EH_PE_uleb128:
		return op_get_uint(in);
	case DW_EH_PE_sleb128:
		value = op_get_uint(in);
		return sign_extend(value, 7 * (left - in->left));
	case DW_EH_PE_udata2:
		return opimg_get(image, in, 2);
	case DW_EH_PE_sdata2:
		return sign_extend(opimg_get(image, in, 2), 16);
	case DW_EH_PE_udata4:
		return opimg_get(image, in, 4);
	case DW_EH_PE_sdata4:
		return sign_extend(opimg_get(image, in, 4), 32);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return opimg_get(image, in, 8);
	default:
		op_cursor_fail(in);
		return 0;
	}
}

/* @here is the address of the value itself. */
static uint64_t get_address(const struct opimg *image, struct op_cursor *in, uint64_t encoding,
			    uint64_t here)
{
	uint64_t address = get_value(image, in, encoding);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		address += here;
	else if (encoding & 0xf0)
		op_cursor_fail(in);
	return image->is_64 ? address : (uint32_t)address;
}

/* False at the end of the series. */
static bool read_entry(struct opimg_window *window, uint64_t position, struct entry *entry)
{
	struct op_cursor in = opimg_peek(window, position, HEAD_SIZE);
	uint64_t length = opimg_get(window->image, &in, 4);
	size_t width = length == UINT32_MAX ? 8 : 4;

	if (width == 8)
		length = opimg_get(window->image, &in, 8);
	if (length < width || length > window->extent.size)
		return false;
	in.left = OP_MIN(in.left, length);
	entry->id = opimg_get(window->image, &in, width);
	entry->id_at = position + (width == 8 ? 12 : 4);
	entry->body_at = entry->id_at + width;
	entry->next_at = entry->id_at + length;
	entry->in = in;
	return !in.failed;
}

/* How the FDEs of the CIE at @position encode addresses; DW_EH_PE_omit if that is not clear. */
static uint64_t read_encoding(struct opimg_window *window, uint64_t position)
{
	const struct opimg *image = window->image;
	struct entry cie;
	struct op_cursor *in = &cie.in;

	if (!read_entry(window, position, &cie) || cie.id)
		return DW_EH_PE_omit;

	uint64_t version = opimg_get(image, in, 1);
	const char *letters = op_get_bytes(in, strnlen((const char *)in->at, in->left) + 1);

	if (!letters || letters[0] != 'z')
		return letters && !letters[0] ? DW_EH_PE_absptr : DW_EH_PE_omit;
	op_get_uint(in);  /* code alignment */
	op_get_uint(in);  /* data alignment */
	if (version == 1) /* return address register */
		op_get_bytes(in, 1);
	else
		op_get_uint(in);
	op_get_uint(in); /* size of what the letters describe */
	for (; *letters && *letters != 'R'; letters++) {
		if (*letters == 'P')
			get_value(image, in, opimg_get(image, in, 1));
		else if (*letters == 'L')
			op_get_bytes(in, 1);
	}

	uint64_t encoding = *letters ? opimg_get(image, in, 1) : DW_EH_PE_absptr;

	return in->failed ? DW_EH_PE_omit : encoding;
}

/* Without section headers, the header that the run-time unwinder uses still points at it. */
static struct opimg_extent find_eh_frame(const struct opimg *image)
{
	const struct opimg_section *section = opimg_section_named(image, ".eh_frame");
	const struct opimg_extent *header = &image->eh_frame_hdr;
	uint8_t bytes[16];

	if (section)
		return opimg_extent_of(section);

	size_t size = opimg_read(image, bytes, OP_MIN(header->size, sizeof(bytes)), header->offset);

	if (size < 4 || bytes[0] != 1)
		return (struct opimg_extent){ 0 };

	struct op_cursor in = op_cursor_over(bytes + 4, size - 4);
	uint64_t address = get_address(image, &in, bytes[1], header->address + 4);

	return in.failed ? (struct opimg_extent){ 0 } : opimg_extent_from(image, address);
}

static void offer_fde(struct opimg_survey *survey, const struct opimg_window *window,
		      struct entry *fde, uint64_t encoding)
{
	uint64_t start = get_address(window->image, &fde->in, encoding,
				     window->extent.address + fde->body_at);
	uint64_t size = get_value(window->image, &fde->in, encoding);

	if (fde->in.failed)
		return;

	size_t first, last = opimg_survey_offer(survey, start, start + size, &first);

	for (size_t i = first; i < last; i++)
		survey->open[i]->in_function = true;
}

void opimg_survey_frames(struct opimg_survey *survey, const struct opimg *image)
{
	struct opimg_window entries, cies;
	struct entry entry;
	/* FDEs switch among a few CIEs that may lie far apart. */
	struct {
		uint64_t after; /* its position + 1 */
		uint64_t encoding;
	} known[61] = { 0 }, *cie;

	if (!survey->count)
		return;
	opimg_window_open(&entries, image, find_eh_frame(image), OPIMG_IN_ORDER);
	opimg_window_open(&cies, image, entries.extent, OPIMG_RANDOM);
	for (uint64_t at = 0; read_entry(&entries, at, &entry); at = entry.next_at) {
		uint64_t cie_at = entry.id_at - entry.id;

		if (!entry.id || entry.id > entry.id_at)
			continue;
		cie = &known[cie_at % OP_COUNT_OF(known)];
		if (cie->after != cie_at + 1) {
			cie->after = cie_at + 1;
			cie->encoding = read_encoding(&cies, cie_at);
		}
		offer_fde(survey, &entries, &entry, cie->encoding);
	}
	opimg_survey_settle(survey);
}
