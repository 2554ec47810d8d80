/*
 * Names from the table that Go's runtime keeps for its own tracebacks, which survives stripping.
 * Since Go 1.18 it is laid out as follows.
 *
 *	header		a 32-bit magic number and 4 more bytes, then the words of enum field
 *	functions	for each, 32 bits of where it starts in the text and 32 of where its record
 *			is among the functions; then 32 bits of where the last one ends
 *	a record	the start again, then 32 bits of where its name is among the names
 */
#include "libimage/survey.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FIELDS_START 8

enum field {
	COUNT = 0,
	TEXT = 2,
	NAMES = 3,
	FUNCTIONS = 7,
	NR_FIELDS
};

static bool read_header(const struct opimg *image, struct opimg_extent whole,
			uint64_t fields[NR_FIELDS])
{
	const size_t word = opimg_sizeof(image, Addr), size = FIELDS_START + NR_FIELDS * word;
	uint8_t header[FIELDS_START + NR_FIELDS * sizeof(uint64_t)];

	if (whole.size < size || opimg_read(image, header, size, whole.offset) != size)
		return false;
	for (size_t i = 0; i < NR_FIELDS; i++)
		fields[i] = opimg_load(image, header + FIELDS_START + i * word, word);

	const uint64_t magic = opimg_load(image, header, 4);

	/* Some linkers leave the text's address for the loader to fill in. */
	return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && fields[TEXT] &&
	       fields[NAMES] < whole.size && fields[FUNCTIONS] < whole.size;
}

static struct opimg_extent from(struct opimg_extent whole, uint64_t start)
{
	return (struct opimg_extent){ whole.offset + start, whole.size - start, 0 };
}

static bool read_name(const struct opimg *image, struct opimg_extent functions, uint64_t record,
		      uint32_t *name)
{
	uint8_t bytes[8];

	if (record + sizeof(bytes) > functions.size ||
	    opimg_read(image, bytes, sizeof(bytes), functions.offset + record) != sizeof(bytes))
		return false;
	*name = (uint32_t)opimg_load(image, bytes + 4, 4);
	return true;
}

void opimg_survey_go(struct opimg_survey *survey, const struct opimg *image,
		     struct opimg_symtab *table)
{
	const struct opimg_extent whole =
		opimg_extent_of(opimg_section_named(image, ".gopclntab")
					?: opimg_section_named(image, ".data.rel.ro.gopclntab"));
	uint64_t fields[NR_FIELDS], start = 0;
	struct opimg_window window;

	if (!survey->count || !read_header(image, whole, fields))
		return;

	const struct opimg_extent functions = from(whole, fields[FUNCTIONS]);

	table->image = image;
	opimg_window_open(&table->strings, image, from(whole, fields[NAMES]), OPIMG_RANDOM);
	opimg_window_open(&window, image, functions, OPIMG_IN_ORDER);
	for (uint64_t i = 0; i < fields[COUNT]; i++) {
		struct op_cursor in = opimg_peek(&window, 8 * i, 12);
		struct opimg_symbol symbol = { .table = table, .type = STT_FUNC };
		size_t first;

		symbol.start = fields[TEXT] + opimg_get(image, &in, 4);

		const uint64_t record = opimg_get(image, &in, 4);

		symbol.end = fields[TEXT] + opimg_get(image, &in, 4);
		if (symbol.start < start || symbol.end < symbol.start || !record)
			break;
		start = symbol.end;

		const size_t last = opimg_survey_offer(survey, symbol.start, symbol.end, &first);

		if (first < last && read_name(image, functions, record, &symbol.name))
			while (first < last)
				survey->open[first++]->symbol = symbol;
	}
	opimg_survey_settle(survey);
}
