/* OProfile's "abi" file: a name and a decimal number on each line, in any order. */
#include <endian.h>
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/odb.h"

#define MAX_ABI_SIZE (64 << 10)
#define REMEDY "copy it again from the recording machine"

/* These are here for their padding alone. */
struct header {
	uint32_t words[ODB_MHZ];
	double mhz;
	uint64_t mtime;
	uint32_t callee_is_kernel;
	uint64_t anon_start, callee_anon_start;
};

struct legacy_header {
	uint32_t words[ODB_MHZ];
	double mhz;
	uint64_t mtime;
	uint32_t callee_is_kernel, cell_profile;
	uint64_t cell_offset;
	uint64_t anon_start, callee_anon_start;
	uint32_t reserved;
};

#define ABI_OF(type)                                                                              \
	((struct odb_abi){ sizeof(type),                                                          \
			   { 0, 4, 8, 12, 16, 20, 24, offsetof(type, mhz), offsetof(type, mtime), \
			     offsetof(type, callee_is_kernel), offsetof(type, anon_start),        \
			     offsetof(type, callee_anon_start) },                                 \
			   .descriptor_size = 32,                                                 \
			   .used = 4,                                                             \
			   .node_size = 16,                                                       \
			   .count = 8,                                                            \
			   .next = 12,                                                            \
			   .is_little_endian = BYTE_ORDER == LITTLE_ENDIAN })

struct odb_abi odb_native_abi(uint32_t version)
{
	return version == ODB_LEGACY ? ABI_OF(struct legacy_header) : ABI_OF(struct header);
}

#define NOWHERE SIZE_MAX
#define AT(member) offsetof(struct odb_abi, member)
#define HEADER(name, field, size)                                                 \
	{                                                                         \
		"offsetof_header_" name, AT(header[field]), size, AT(header_size) \
	}

static const struct line {
	const char *name;
	size_t member; /* NOWHERE for the size of a type, which is the same on every machine */
	uint32_t size; /* of that type, or of the field at this offset; else 0 */
	size_t within; /* the member that the field must fit in */
} lines[] = {
	{ "sizeof_double", NOWHERE, 8, 0 },
	{ "sizeof_u64", NOWHERE, 8, 0 },
	{ "sizeof_u8", NOWHERE, 1, 0 },
	{ "sizeof_u32", NOWHERE, 4, 0 },
	{ "sizeof_int", NOWHERE, 4, 0 },
	{ "sizeof_unsigned_int", NOWHERE, 4, 0 },
	{ "sizeof_odb_key_t", NOWHERE, 8, 0 },
	{ "sizeof_odb_index_t", NOWHERE, 4, 0 },
	{ "sizeof_odb_value_t", NOWHERE, 4, 0 },
	{ "sizeof_odb_node_nr_t", NOWHERE, 4, 0 },
	{ "sizeof_odb_descr_t", AT(descriptor_size), 0, 0 },
	{ "sizeof_odb_node_t", AT(node_size), 0, 0 },
	{ "sizeof_struct_opd_header", AT(header_size), 0, 0 },
	{ "offsetof_node_key", AT(key), 8, AT(node_size) },
	{ "offsetof_node_value", AT(count), 4, AT(node_size) },
	{ "offsetof_node_next", AT(next), 4, AT(node_size) },
	{ "offsetof_descr_size", AT(slots), 4, AT(descriptor_size) },
	{ "offsetof_descr_current_size", AT(used), 4, AT(descriptor_size) },
	HEADER("magic", ODB_MAGIC, 4),
	HEADER("version", ODB_FILE_VERSION, 4),
	HEADER("cpu_type", ODB_CPU_TYPE, 4),
	HEADER("ctr_event", ODB_EVENT, 4),
	HEADER("ctr_um", ODB_MASK, 4),
	HEADER("ctr_count", ODB_PERIOD, 4),
	HEADER("is_kernel", ODB_IS_KERNEL, 4),
	HEADER("cpu_speed", ODB_MHZ, 8),
	HEADER("mtime", ODB_MTIME, 8),
	HEADER("cg_to_is_kernel", ODB_CALLEE_IS_KERNEL, 4),
	HEADER("anon_start", ODB_ANON_START, 8),
	HEADER("cg_to_anon_start", ODB_CALLEE_ANON_START, 8),
	{ "little_endian", AT(is_little_endian), 0, 0 },
};

static uint32_t *member(struct odb_abi *abi, size_t offset)
{
	return (uint32_t *)(void *)((char *)abi + offset);
}

/* Names that it does not know are passed over. */
static int take_line(struct odb_abi *abi, bool *seen, char *text, struct op_error *err)
{
	const char *name = strsep(&text, " \t");
	const char *number = text ? op_trim(text) : "";
	const uint64_t value = strtoull(number, NULL, 10);
	size_t i = 0;

	while (i < OP_COUNT_OF(lines) && strcasecmp(lines[i].name, name) != 0)
		i++;
	if (i == OP_COUNT_OF(lines))
		return 0;

	const uint32_t most = lines[i].member == AT(is_little_endian) ? 1 : ODB_MAX_PART;

	if (!*number || number[strspn(number, "0123456789")] || value > most)
		return op_fail(err, EINVAL, "%s needs a number from 0 to %" PRIu32 "; " REMEDY,
			       name, most);
	if (lines[i].member == NOWHERE && value != lines[i].size)
		return op_fail(err, ENOTSUP, "%s is %" PRIu64 ", and only %" PRIu32 " can be read",
			       name, value, lines[i].size);
	if (lines[i].member == NOWHERE)
		return 0;
	if (seen[i] && *member(abi, lines[i].member) != value)
		return op_fail(err, EINVAL, "%s has two values; " REMEDY, name);
	*member(abi, lines[i].member) = (uint32_t)value;
	seen[i] = true;
	return 0;
}

int odb_abi_read(struct odb_abi *abi, int dir_fd, const char *path, struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;
	bool seen[OP_COUNT_OF(lines)] = { 0 };

	*abi = (struct odb_abi){ 0 };
	if (op_read_text_file(dir_fd, path, MAX_ABI_SIZE, &text, err) < 0)
		return op_failure(err->code);

	struct op_lines rest = { .rest = text };

	for (char *line; (line = op_next_line(&rest));)
		if (take_line(abi, seen, op_trim(line), err) < 0)
			return op_fail_within(err, "%s:%u", path, rest.number);
	for (const struct line *line = lines; line < lines + OP_COUNT_OF(lines); line++) {
		if (line->member == NOWHERE)
			continue;
		if (!seen[line - lines])
			return op_fail(err, EINVAL, "%s has no line for %s; " REMEDY, path,
				       line->name);
		if (line->size &&
		    *member(abi, line->member) + line->size > *member(abi, line->within))
			return op_fail(err, EINVAL, "%s: %s lies outside its structure; " REMEDY,
				       path, line->name);
	}
	return 0;
}

int odb_abi_write(int dir_fd, const char *path, struct op_error *err)
{
	struct odb_abi abi = odb_native_abi(ODB_VERSION);
	char text[OP_COUNT_OF(lines) * 64];
	size_t size = 0;

	for (const struct line *line = lines; line < lines + OP_COUNT_OF(lines); line++)
		size += (size_t)snprintf(
			text + size, sizeof(text) - size, "%s %" PRIu32 "\n", line->name,
			line->member == NOWHERE ? line->size : *member(&abi, line->member));
	return op_replace_file(dir_fd, path, text, size, err);
}
