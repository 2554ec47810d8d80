/*
 * The bounds of functions, from .eh_frame, which stripping leaves alone.
 *
 * It is a series of entries, each a length and then an id. An id of 0 marks a CIE. Any other marks
 * an FDE and is the distance back to its CIE, which says how the FDE's next two values, the start
 * and size of its code, are encoded. libdw cannot list these.
 *
 * .eh_frame_hdr is a version, three encodings, the address of .eh_frame and a count. Then it mostly
 * has an index: the start of each FDE's code and the FDE's address, sorted by the first.
 */
#include <dwarf.h>

#include "libimage/survey.h"

/* All that is needed of an entry lies within this many bytes of its start. */
#define HEAD_SIZE 128
#define INDEX_ROW_SIZE 8

struct entry {
	struct op_cursor in; /* after the id */
	uint64_t id, id_at, body_at, next_at;
};

struct reader {
	struct opimg_window entries, cies;
	/* FDEs switch among a few CIEs that may lie far apart. */
	struct {
		uint64_t after; /* its position + 1 */
		uint64_t encoding;
	} known[61];
};

struct header {
	uint64_t eh_frame; /* its address, or 0 */
	struct opimg_extent index;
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

static struct header read_header(const struct opimg *image)
{
	const struct opimg_extent *extent = &image->eh_frame_hdr;
	uint8_t bytes[24];
	size_t size = opimg_read(image, bytes, OP_MIN(extent->size, sizeof(bytes)), extent->offset);

	if (size < 4 || bytes[0] != 1)
		return (struct header){ 0 };

	struct op_cursor in = op_cursor_over(bytes + 4, size - 4);
	struct header header = { .eh_frame =
					 get_address(image, &in, bytes[1], extent->address + 4) };

	if (in.failed)
		return (struct header){ 0 };

	const uint64_t count = get_value(image, &in, bytes[2]), at = size - in.left;

	if (!in.failed && bytes[3] == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
	    count <= (extent->size - at) / INDEX_ROW_SIZE)
		header.index = (struct opimg_extent){ extent->offset + at, count * INDEX_ROW_SIZE,
						      extent->address + at };
	return header;
}

/* Without section headers, the header that the run-time unwinder uses still points at it. */
static struct opimg_extent find_eh_frame(const struct opimg *image, const struct header *header)
{
	const struct opimg_section *section = opimg_section_named(image, ".eh_frame");

	if (section)
		return opimg_extent_of(section);
	return header->eh_frame ? opimg_extent_from(image, header->eh_frame)
				: (struct opimg_extent){ 0 };
}

/* Offers the entry's code up to @limit, if it is an FDE. */
static void offer_entry(struct opimg_survey *survey, struct reader *reader, struct entry *entry,
			uint64_t limit)
{
	const struct opimg *image = reader->entries.image;
	const uint64_t cie_at = entry->id_at - entry->id;
	__auto_type cie = &reader->known[cie_at % OP_COUNT_OF(reader->known)];

	if (!entry->id || entry->id > entry->id_at)
		return;
	if (cie->after != cie_at + 1) {
		cie->after = cie_at + 1;
		cie->encoding = read_encoding(&reader->cies, cie_at);
	}

	const uint64_t start = get_address(image, &entry->in, cie->encoding,
					   reader->entries.extent.address + entry->body_at);
	const uint64_t end = start + get_value(image, &entry->in, cie->encoding);

	if (entry->in.failed)
		return;

	size_t first, last = opimg_survey_offer(survey, start, OP_MIN(end, limit), &first);

	for (size_t i = first; i < last; i++)
		survey->open[i]->in_function = true;
}

static uint64_t indexed_address(const struct opimg *image, const uint8_t *bytes)
{
	const uint64_t address =
		image->eh_frame_hdr.address + sign_extend(opimg_load(image, bytes, 4), 32);

	return image->is_64 ? address : (uint32_t)address;
}

/* Reads only the FDEs that come last before a spot. */
static void offer_indexed(struct opimg_survey *survey, struct reader *reader,
			  struct opimg_extent index)
{
	const struct opimg *image = reader->entries.image;
	uint64_t start = 0, position = UINT64_MAX;
	struct opimg_window rows;
	struct entry entry;

	opimg_window_open(&rows, image, index, OPIMG_IN_ORDER);
	for (size_t i = 0, next = 0; next < survey->count; i++) {
		const uint8_t *row = opimg_entry(&rows, i, INDEX_ROW_SIZE);
		const uint64_t end = row ? indexed_address(image, row) : UINT64_MAX;

		if (survey->open[next]->address < end) {
			opimg_survey_cut(survey, start);
			if (read_entry(&reader->entries, position, &entry))
				offer_entry(survey, reader, &entry, end);
			next = opimg_survey_cut(survey, end);
		}
		if (!row)
			return;
		start = end;
		position = indexed_address(image, row + 4) - reader->entries.extent.address;
	}
}

void opimg_survey_frames(struct opimg_survey *survey, const struct opimg *image)
{
	if (!survey->count)
		return;

	const struct header header = read_header(image);
	const struct opimg_extent eh_frame = find_eh_frame(image, &header);
	const bool is_indexed = header.index.size && header.eh_frame == eh_frame.address;
	struct reader reader;
	struct entry entry;

	memset(reader.known, 0, sizeof(reader.known));
	opimg_window_open(&reader.entries, image, eh_frame,
			  is_indexed ? OPIMG_RANDOM : OPIMG_IN_ORDER);
	opimg_window_open(&reader.cies, image, eh_frame, OPIMG_RANDOM);
	if (is_indexed)
		offer_indexed(survey, &reader, header.index);
	else
		for (uint64_t at = 0; read_entry(&reader.entries, at, &entry); at = entry.next_at)
			offer_entry(survey, &reader, &entry, UINT64_MAX);
	opimg_survey_settle(survey);
}
