#include "daemon/perf_header.h"

#include <opscope/file.h>

#include "daemon/perf_fields.h"
#include "daemon/perf_input.h"
#include "libdb/catalog.h"

#define MAGIC UINT64_C(0x32454c4946524550)
#define OLD_MAGIC "PERFFILE"
#define HEADER_SIZE 104
#define FEATURE_WORDS 4
#define HOSTNAME_BIT 3
#define UPDATE_NAME 2

#define MAX_EVENTS 65536
#define MAX_IDS (1U << 22)
#define MAX_ATTR_SIZE 4096

struct section {
	uint64_t offset, size;
};

static uint64_t word_at(const void *head, size_t index)
{
	uint64_t word;

	memcpy(&word, (const char *)head + index * sizeof(word), sizeof(word));
	return word;
}

bool opd_perf_recognise(const void *head, size_t size)
{
	return size >= OPD_PERF_PIPE_HEADER &&
	       (word_at(head, 0) == MAGIC || word_at(head, 0) == bswap_64(MAGIC) ||
		memcmp(head, OLD_MAGIC, strlen(OLD_MAGIC)) == 0);
}

/* The oldest magic reads alike in both orders, but the size after it is small in only one. */
static bool is_swapped(const void *head)
{
	return word_at(head, 0) == bswap_64(MAGIC) ||
	       (word_at(head, 0) != MAGIC && word_at(head, 1) > UINT32_MAX);
}

bool opd_perf_is_pipe(const void *head)
{
	return (is_swapped(head) ? bswap_64(word_at(head, 1)) : word_at(head, 1)) ==
	       OPD_PERF_PIPE_HEADER;
}

void opd_perf_header_init(struct opd_perf_header *header, const void *head)
{
	*header = (struct opd_perf_header){
		.is_swapped = is_swapped(head),
		.ids = OP_MAP(struct opd_perf_id, event),
		.build_ids = OP_MAP(struct opd_perf_build_id, path),
	};
}

void opd_perf_header_free(struct opd_perf_header *header)
{
	op_vec_each(event, &header->events) {
		op_vec_free(&(*event)->twins);
		free(*event);
	}
	op_vec_free(&header->formats);
	op_vec_free(&header->events);
	op_vec_free(&header->pmus);
	op_table_free(&header->ids);
	op_table_free(&header->build_ids);
	op_pool_free(&header->texts);
}

struct opd_perf_event *opd_perf_event_by_id(const struct opd_perf_header *header, uint64_t id)
{
	const struct opd_perf_id *entry = op_table_find(&header->ids, &id);

	return entry ? entry->event : NULL;
}

static uint8_t mirror(uint8_t byte)
{
	uint8_t mirrored = 0;

	for (int bit = 0; bit < 8; bit++)
		mirrored = (uint8_t)(mirrored << 1 | (byte >> bit & 1));
	return mirrored;
}

/*
 * Each digit is a member's size. 'b' is the word of bit fields, which fill bytes from the other
 * end.
 */
static void swap_attr(struct perf_event_attr *attr)
{
	uint8_t *at = (uint8_t *)attr;

	for (const char *member = "448888b448888448422"; *member; member++) {
		const size_t size = *member == 'b' ? sizeof(uint64_t) : (size_t)(*member - '0');
		uint8_t before[sizeof(uint64_t)];

		memcpy(before, at, size);
		for (size_t i = 0; i < size; i++)
			*at++ = *member == 'b' ? mirror(before[i]) : before[size - 1 - i];
	}
}

/* An attribute of any size: what is older than ours is zeroed, and what is newer left out. */
static int add_event(struct opd_perf_header *header, const void *attr, size_t size,
		     struct op_cursor ids)
{
	struct opd_perf_event *event = NULL;

	header->nr_ids_read += ids.left / sizeof(uint64_t);
	if (header->events.count == MAX_EVENTS || header->nr_ids_read > MAX_IDS)
		return -E2BIG;
	if (op_vec_reserve(&header->events, 1) < 0 || !(event = calloc(1, sizeof(*event))))
		return -ENOMEM;
	header->events.at[header->events.count++] = event;
	event->stream = (struct opd_stream){ .event = OPDB_ALL, .tracks_tasks = true };
	memcpy(&event->stream.attr, attr, OP_MIN(size, sizeof(event->stream.attr)));
	if (header->is_swapped)
		swap_attr(&event->stream.attr);
	while (ids.left >= sizeof(uint64_t)) {
		const uint64_t id = opd_perf_get64(header, &ids);
		struct opd_perf_id *entry = op_table_get(&header->ids, &id);

		if (!entry)
			return -ENOMEM;
		entry->event = event;
	}
	return 0;
}

static struct section get_section(const struct opd_perf_header *header, struct op_cursor *in)
{
	const uint64_t offset = opd_perf_get64(header, in);

	return (struct section){ offset, opd_perf_get64(header, in) };
}

/* The cursor has failed if the section is not all there. It lasts until @buf is next used. */
static struct op_cursor read_section(int fd, struct section section, struct op_buf *buf)
{
	op_buf_clear(buf);

	const bool is_sane =
		section.size <= OPD_PERF_MAX_SECTION && section.offset <= INT64_MAX / 2;
	void *bytes = is_sane ? op_buf_extend(buf, section.size) : NULL;

	if (!bytes || op_read_at(fd, bytes, section.size, section.offset) != (ssize_t)section.size)
		return (struct op_cursor){ .failed = true };
	return op_cursor_over(bytes, section.size);
}

static int read_events(struct opd_perf_header *header, int fd, struct section attrs,
		       uint64_t entry_size, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf entries = { 0 };
	OP_AUTO(op_buf_free) struct op_buf ids = { 0 };
	struct op_cursor in = read_section(fd, attrs, &entries);
	const size_t attr_size = entry_size - sizeof(struct section);

	if (in.failed || attr_size < PERF_ATTR_SIZE_VER0 || attr_size > MAX_ATTR_SIZE ||
	    in.left < entry_size)
		return op_fail(err, EBADMSG,
			       "its list of events is missing or damaged; record it again");
	while (in.left >= entry_size) {
		const void *attr = op_get_bytes(&in, attr_size);
		int rc = add_event(header, attr, attr_size,
				   read_section(fd, get_section(header, &in), &ids));

		if (rc == -E2BIG)
			return op_fail(err, E2BIG, "it has more than %u events or %u ids",
				       MAX_EVENTS, MAX_IDS);
		if (rc < 0)
			return op_nomem(err);
	}
	return 0;
}

/* The bits were written as longs, of either size. Every perf records the host's name. */
static void get_feature_bits(const struct opd_perf_header *header, struct op_cursor *in,
			     uint64_t bits[FEATURE_WORDS])
{
	for (size_t i = 0; i < FEATURE_WORDS; i++)
		bits[i] = opd_perf_get64(header, in);
	if (!header->is_swapped || (bits[0] >> HOSTNAME_BIT & 1) ||
	    !(bits[0] >> (32 + HOSTNAME_BIT) & 1))
		return;
	for (size_t i = 0; i < FEATURE_WORDS; i++)
		bits[i] = bits[i] << 32 | bits[i] >> 32;
}

static int read_features(struct opd_perf_header *header, int fd, const uint64_t bits[FEATURE_WORDS])
{
	struct section entry = { header->data_offset + header->data_size, sizeof(entry) };
	OP_AUTO(op_buf_free) struct op_buf buf = { 0 };

	for (unsigned int number = 0; number < FEATURE_WORDS * 64; number++) {
		if (!(bits[number / 64] >> number % 64 & 1))
			continue;
		if (opd_perf_wants_feature(number)) {
			struct op_cursor in = read_section(fd, entry, &buf);

			if (!in.failed)
				in = read_section(fd, get_section(header, &in), &buf);
			header->lacks_features |= in.failed;
			if (!in.failed && opd_perf_read_feature(header, number, in) < 0)
				return -ENOMEM;
		}
		entry.offset += sizeof(entry);
	}
	return 0;
}

int opd_perf_header_read(struct opd_perf_header *header, int fd, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf buf = { 0 };
	struct op_cursor in = read_section(fd, (struct section){ 0, HEADER_SIZE }, &buf);
	uint64_t bits[FEATURE_WORDS] = { 0 };

	op_get_bytes(&in, sizeof(uint64_t));

	const uint64_t size = opd_perf_get64(header, &in), entry_size = opd_perf_get64(header, &in);
	const struct section attrs = get_section(header, &in), data = get_section(header, &in);

	get_section(header, &in);
	if (size >= HEADER_SIZE)
		get_feature_bits(header, &in, bits);
	if (in.failed || data.offset > INT64_MAX / 2)
		return op_fail(err, EBADMSG, "its header is cut off or damaged; record it again");
	header->data_offset = data.offset;
	header->data_size = data.size;
	if (read_events(header, fd, attrs, entry_size, err) < 0)
		return op_failure(err->code);
	return data.size && read_features(header, fd, bits) < 0 ? op_nomem(err) : 0;
}

static int take_attr(struct opd_perf_header *header, struct op_cursor in)
{
	struct op_cursor head = in;

	opd_perf_get32(header, &head);

	const size_t size = opd_perf_get32(header, &head) ?: PERF_ATTR_SIZE_VER0;
	const void *attr = op_get_bytes(&in, size);

	return attr && add_event(header, attr, size, in) == -ENOMEM ? -ENOMEM : 0;
}

/* The oldest pipes name tracepoints by their config. */
static void take_event_type(struct opd_perf_header *header, struct op_cursor in)
{
	const uint64_t config = opd_perf_get64(header, &in);
	const char *name = opd_perf_get_text(header, &in, in.left);

	op_vec_each(event, &header->events)
		if (!(*event)->stream.name && (*event)->stream.attr.type == PERF_TYPE_TRACEPOINT &&
		    (*event)->stream.attr.config == config)
			(*event)->stream.name = name;
}

static void take_update(struct opd_perf_header *header, struct op_cursor in)
{
	const uint64_t what = opd_perf_get64(header, &in);
	struct opd_perf_event *event = opd_perf_event_by_id(header, opd_perf_get64(header, &in));

	if (event && what == UPDATE_NAME)
		event->stream.name = opd_perf_get_text(header, &in, in.left) ?: event->stream.name;
}

int opd_perf_header_update(struct opd_perf_header *header, const struct perf_event_header *record)
{
	struct op_cursor in = op_cursor_over(record + 1, record->size - sizeof(*record));

	if (record->type == OPD_PERF_ATTR)
		return take_attr(header, in);
	if (record->type == OPD_PERF_BUILD_ID)
		return opd_perf_read_build_id(header, record->misc, in);
	if (record->type == OPD_PERF_FEATURE) {
		const uint64_t number = opd_perf_get64(header, &in);

		return opd_perf_read_feature(header, number, in);
	}
	if (record->type == OPD_PERF_EVENT_TYPE)
		take_event_type(header, in);
	else if (record->type == OPD_PERF_EVENT_UPDATE)
		take_update(header, in);
	return 0;
}
