/*
 * The features of a perf.data file that we use. A string in one is a 32-bit size and that many
 * bytes.
 */
#include "daemon/perf_fields.h"

#define BUILD_ID_BYTES 20
#define MISC_BUILD_ID_SIZE (1U << 15)

enum {
	TRACING_DATA = 1,
	BUILD_ID = 2,
	HOSTNAME = 3,
	OSRELEASE = 4,
	ARCH = 6,
	CPUDESC = 8,
	CPUID = 9,
	EVENT_DESC = 12,
	PMU_MAPPINGS = 16,
	SAMPLE_TIME = 21,
	DIR_FORMAT = 24,
	CLOCK_DATA = 29,
};

const char *opd_perf_get_text(struct opd_perf_header *header, struct op_cursor *in, size_t size)
{
	const char *bytes = op_get_bytes(in, size);
	int id = bytes ? op_pool_add_n(&header->texts, bytes, strnlen(bytes, size)) : 0;

	return id > 0 ? op_pool_text(&header->texts, (uint32_t)id) : NULL;
}

static const char *get_string(struct opd_perf_header *header, struct op_cursor *in)
{
	return opd_perf_get_text(header, in, opd_perf_get32(header, in));
}

/* A pid, 20 bytes of id, its size, padding and a path. */
int opd_perf_read_build_id(struct opd_perf_header *header, uint16_t misc, struct op_cursor body)
{
	const unsigned int mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	const uint8_t *id = op_get_bytes(&body, sizeof(uint32_t)) ? op_get_bytes(&body, 24) : NULL;
	const char *path = opd_perf_get_text(header, &body, body.left);
	char text[OPD_BUILD_ID_TEXT];

	if (!id || !path || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return 0;
	opd_format_build_id(text, id,
			    misc & MISC_BUILD_ID_SIZE ? id[BUILD_ID_BYTES] : BUILD_ID_BYTES);

	const uint64_t hash = op_hash(path, strlen(path));
	const int hex = op_pool_add(&header->texts, text);
	struct opd_perf_build_id *entry = hex < 0 ? NULL : op_table_get(&header->build_ids, &hash);

	if (!entry)
		return -ENOMEM;

	const char *kept = op_pool_text(&header->texts, (uint32_t)hex);

	entry->hex = entry->path == path && entry->hex != kept ? "" : kept;
	entry->path = path;
	return 0;
}

const char *opd_perf_build_id(const struct opd_perf_header *header, const char *path)
{
	const uint64_t hash = op_hash(path, strlen(path));
	const struct opd_perf_build_id *entry = op_table_find(&header->build_ids, &hash);

	return entry && strcmp(entry->path, path) == 0 ? entry->hex : NULL;
}

static int read_build_ids(struct opd_perf_header *header, struct op_cursor in)
{
	struct perf_event_header head;

	for (const void *bytes; (bytes = op_get_bytes(&in, sizeof(head)));) {
		memcpy(&head, bytes, sizeof(head));

		const size_t size =
			(header->is_swapped ? bswap_16(head.size) : head.size) - sizeof(head);
		const uint16_t misc = header->is_swapped ? bswap_16(head.misc) : head.misc;

		bytes = op_get_bytes(&in, size);
		if (bytes && opd_perf_read_build_id(header, misc, op_cursor_over(bytes, size)) < 0)
			return -ENOMEM;
	}
	return 0;
}

/*
 * Their number and the size of an attribute; then for each its attribute, id count, name and ids.
 */
static void read_event_names(struct opd_perf_header *header, struct op_cursor in)
{
	const uint32_t count = opd_perf_get32(header, &in), attr_size = opd_perf_get32(header, &in);

	for (uint32_t i = 0; i < count && op_get_bytes(&in, attr_size); i++) {
		const size_t nr_ids = opd_perf_get32(header, &in);
		const char *name = get_string(header, &in);
		struct op_cursor ids = in;
		struct opd_perf_event *event =
			nr_ids ? opd_perf_event_by_id(header, opd_perf_get64(header, &ids)) : NULL;

		if (!event && i < header->events.count)
			event = header->events.at[i];
		if (event && name)
			event->stream.name = name;
		op_get_bytes(&in, nr_ids * sizeof(uint64_t));
	}
}

static int read_pmus(struct opd_perf_header *header, struct op_cursor in)
{
	for (uint32_t count = opd_perf_get32(header, &in); count && !in.failed; count--) {
		struct opd_perf_pmu pmu = { .type = opd_perf_get32(header, &in) };

		pmu.name = get_string(header, &in);
		if (pmu.name && op_vec_push(&header->pmus, pmu) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A version, a clock, and one moment by the wall's clock and by that one. */
static void read_clock(struct opd_perf_header *header, struct op_cursor in)
{
	op_get_bytes(&in, 2 * sizeof(uint32_t));

	const uint64_t wall = opd_perf_get64(header, &in), then = opd_perf_get64(header, &in);

	if (!in.failed)
		header->wall_offset = wall - then;
}

bool opd_perf_wants_feature(uint64_t number)
{
	const uint64_t wanted = 1U << BUILD_ID | 1U << HOSTNAME | 1U << OSRELEASE | 1U << ARCH |
				1U << CPUDESC | 1U << CPUID | 1U << EVENT_DESC |
				1U << PMU_MAPPINGS | 1U << SAMPLE_TIME | 1U << DIR_FORMAT |
				1U << CLOCK_DATA | 1U << TRACING_DATA;

	return number < 64 && (wanted >> number & 1);
}

int opd_perf_read_feature(struct opd_perf_header *header, uint64_t number, struct op_cursor in)
{
	const char **const strings[] = {
		[HOSTNAME] = &header->host, [OSRELEASE] = &header->release, [ARCH] = &header->arch,
		[CPUDESC] = &header->cpu,   [CPUID] = &header->cpuid,
	};

	if (number < OP_COUNT_OF(strings) && strings[number])
		*strings[number] = get_string(header, &in);
	else if (number == TRACING_DATA)
		return opd_perf_read_tracing(header, in);
	else if (number == BUILD_ID)
		return read_build_ids(header, in);
	else if (number == EVENT_DESC)
		read_event_names(header, in);
	else if (number == PMU_MAPPINGS)
		return read_pmus(header, in);
	else if (number == SAMPLE_TIME && op_get_bytes(&in, sizeof(uint64_t)))
		header->last_sample_time = opd_perf_get64(header, &in);
	else if (number == DIR_FORMAT)
		header->is_directory = true;
	else if (number == CLOCK_DATA)
		read_clock(header, in);
	return 0;
}
