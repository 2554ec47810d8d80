/*
 * The checksums of source files, which libdw reads past. A DWARF 5 line table begins:
 *
 *	length, version, address size, selector size, header length, five bytes of parameters,
 *	the number of opcodes and a byte for each but the first,
 *	the folders, the files
 *
 * Each of the two lists has a byte that counts its columns, a (content, form) pair for each column,
 * the number of rows, and the rows.
 */
#include <dwarf.h>

#include "libimage/lines_state.h"

struct header {
	const struct opimg *image;
	struct op_cursor in;
	size_t offset_size;
};

/* libdw has unpacked the section by now, if it was compressed. */
static struct op_cursor line_section(const struct opimg_lines *lines)
{
	const struct opimg *image = lines->holder;
	const struct opimg_section *section = opimg_section_named(image, ".debug_line")
						      ?: opimg_section_named(image, ".zdebug_line");
	Elf_Scn *scn = section ? elf_getscn(dwarf_getelf(lines->dwarf),
					    (size_t)(section - image->sections.at))
			       : NULL;
	const Elf_Data *data = elf_getdata(scn, NULL);

	return data && data->d_buf ? op_cursor_over(data->d_buf, data->d_size)
				   : op_cursor_over(NULL, 0);
}

/* Every form takes at least a byte, so a forged number of rows soon runs off the end. */
static void skip_form(struct header *header, uint64_t form)
{
	static const uint8_t sizes[] = { [DW_FORM_data1] = 1,
					 [DW_FORM_data2] = 2,
					 [DW_FORM_data4] = 4,
					 [DW_FORM_data8] = 8,
					 [DW_FORM_data16] = 16 };
	struct op_cursor *in = &header->in;

	if (form < OP_COUNT_OF(sizes) && sizes[form])
		op_get_bytes(in, sizes[form]);
	else if (form == DW_FORM_line_strp || form == DW_FORM_strp)
		op_get_bytes(in, header->offset_size);
	else if (form == DW_FORM_udata)
		op_get_uint(in);
	else if (form == DW_FORM_string && in->left)
		op_get_bytes(in, strnlen((const char *)in->at, in->left) + 1);
	else
		op_cursor_fail(in);
}

/* Reads a list as far as the checksum of row @wanted, or else to its end. */
static const uint8_t *read_list(struct header *header, uint64_t wanted)
{
	struct op_cursor *in = &header->in;
	const uint64_t nr_columns = opimg_get(header->image, in, 1);
	const struct op_cursor first_column = *in;

	for (uint64_t i = 0; i < 2 * nr_columns; i++)
		op_get_uint(in);
	for (uint64_t row = 0, nr_rows = op_get_uint(in);
	     row < nr_rows && nr_columns && !in->failed; row++) {
		struct op_cursor columns = first_column;

		for (uint64_t i = 0; i < nr_columns; i++) {
			const uint64_t content = op_get_uint(&columns);
			const uint64_t form = op_get_uint(&columns);

			if (row == wanted && content == DW_LNCT_MD5 && form == DW_FORM_data16)
				return op_get_bytes(in, OPIMG_MD5_SIZE);
			skip_form(header, form);
		}
	}
	return NULL;
}

static const uint8_t *find_md5(const struct opimg_lines *lines, uint64_t table, size_t file)
{
	struct header header = { lines->holder, line_section(lines), 4 };
	struct op_cursor *in = &header.in;

	op_get_bytes(in, table);
	if (opimg_get(header.image, in, 4) == UINT32_MAX) {
		header.offset_size = 8;
		op_get_bytes(in, 8);
	}
	if (opimg_get(header.image, in, 2) != 5)
		return NULL;
	op_get_bytes(in, 2 + header.offset_size + 5);
	op_get_bytes(in, opimg_get(header.image, in, 1) - 1);
	read_list(&header, UINT64_MAX);
	return read_list(&header, file);
}

bool opimg_line_md5(struct opimg_lines *lines, uint64_t address, uint8_t md5[OPIMG_MD5_SIZE])
{
	static const uint8_t unset[OPIMG_MD5_SIZE];
	struct opimg_unit *unit = opimg_unit_at(lines, address);
	Dwarf_Line *row = unit ? dwarf_getsrc_die(&unit->die, address) : NULL;
	Dwarf_Files *files;
	size_t file;

	if (!row || dwarf_line_file(row, &files, &file) != 0)
		return false;

	const uint8_t *found = find_md5(lines, opimg_die_number(&unit->die, DW_AT_stmt_list), file);

	if (!found || memcmp(found, unset, sizeof(unset)) == 0)
		return false;
	memcpy(md5, found, OPIMG_MD5_SIZE);
	return true;
}
