#include "stream.h"

#define MAX_CPUS 65536
#define MAX_ROUND_MEMORY ((size_t)64 << 20) /* over a million tags */
#define WIDTH_VOTES 256

struct notification {
	uint32_t type, cpu;
	struct op_cursor data;
	uint64_t offset; /* of the data */
};

/* Records that are still being joined. */
struct joint {
	struct op_buf buf;
	uint32_t cpu;
	uint64_t offset; /* of the first byte */
};

struct reader {
	FILE *file;
	uint64_t offset;
	bool is_linked;
	uint8_t payload[SP_MAX_PAYLOAD];
	uint64_t payload_offset;

	size_t width;
	const struct sp_sink *sink;
	struct joint events, memory;
	struct sp_outcome outcome;
};

static void drop_reader(struct reader *reader)
{
	op_buf_free(&reader->events.buf);
	op_buf_free(&reader->memory.buf);
}

static void damage(struct reader *reader, uint64_t offset, const char *what)
{
	if (reader->outcome.damage)
		return;
	reader->outcome.damage = what;
	reader->outcome.offset = offset;
}

/* ---- Notifications ---- */

static bool is_link_header(const uint8_t *header)
{
	const uint64_t size = sp_load(header + 6, 2);

	return sp_load(header, 2) == SP_LINK_MAGIC && (size ^ sp_load(header + 8, 2)) == 0xffff &&
	       size <= SP_MAX_PAYLOAD;
}

/* Any type from SP_END_OF_ROUND up ends a round, but with data it is more likely noise. */
static bool is_notification(const uint8_t *header)
{
	const uint64_t type = sp_load(header, 4), size = sp_load(header + 8, 4);

	return type && sp_load(header + 4, 4) < MAX_CPUS &&
	       size <= (type < SP_END_OF_ROUND ? SP_MAX_DATA : 0);
}

/* False at the end of the file, which is damage anywhere but at the @start of a packet. */
static bool fetch(struct reader *reader, uint8_t *bytes, size_t size, uint64_t start)
{
	const size_t got = fread(bytes, 1, size, reader->file);

	reader->offset += got;
	if (got < size && reader->offset > start)
		damage(reader, start, "the file ends within a packet");
	return got == size;
}

static bool next_linked(struct reader *reader)
{
	for (;;) {
		const uint64_t start = reader->offset;
		uint8_t header[SP_HEADER_SIZE];

		if (!fetch(reader, header, sizeof(header), start))
			return false;
		if (!is_link_header(header)) {
			damage(reader, start, "there is no link header");
			return false;
		}

		const size_t size = sp_load(header + 6, 2);

		reader->payload_offset = reader->offset;
		if (!fetch(reader, reader->payload, size, start))
			return false;
		if (sp_load(header + 2, 2) != SP_LINK_PROFILER)
			continue;
		if (size >= SP_HEADER_SIZE && is_notification(reader->payload) &&
		    sp_load(reader->payload + 8, 4) <= size - SP_HEADER_SIZE)
			return true;
		damage(reader, start, "a packet holds no whole notification");
		return false;
	}
}

static bool next_bare(struct reader *reader)
{
	const uint64_t start = reader->offset;

	reader->payload_offset = start;
	if (!fetch(reader, reader->payload, SP_HEADER_SIZE, start))
		return false;
	if (is_notification(reader->payload))
		return fetch(reader, reader->payload + SP_HEADER_SIZE,
			     sp_load(reader->payload + 8, 4), start);
	damage(reader, start, "there is no notification header");
	return false;
}

static bool next(struct reader *reader, struct notification *found)
{
	if (reader->outcome.damage ||
	    !(reader->is_linked ? next_linked(reader) : next_bare(reader)))
		return false;
	found->type = (uint32_t)sp_load(reader->payload, 4);
	found->cpu = (uint32_t)sp_load(reader->payload + 4, 4);
	found->data =
		op_cursor_over(reader->payload + SP_HEADER_SIZE, sp_load(reader->payload + 8, 4));
	found->offset = reader->payload_offset + SP_HEADER_SIZE;
	return true;
}

static void begin(struct reader *reader, FILE *file)
{
	uint8_t magic[2] = { 0 };

	reader->file = file;
	reader->is_linked = fseeko(file, 0, SEEK_SET) == 0 &&
			    fread(magic, sizeof(magic), 1, file) == 1 &&
			    sp_load(magic, 2) == SP_LINK_MAGIC;
	if (fseeko(file, 0, SEEK_SET) < 0)
		damage(reader, 0, "the file cannot be read again");
}

/* ---- Stacks ---- */

/* The size of the sample that @in begins with, or 0 if that is none. */
static size_t sample_size(struct op_cursor in, size_t width)
{
	const size_t left = in.left;
	const uint64_t sentinel = sp_get(&in, width);
	const size_t size = sentinel & SP_LENGTH_MASK;

	return sentinel - size == SP_SENTINEL && size % width == 0 && size <= left ? size : 0;
}

static bool are_samples(struct op_cursor in, size_t width)
{
	for (size_t size; (size = sample_size(in, width));)
		op_get_bytes(&in, size);
	return !in.left;
}

/* Wide samples also read as narrow ones whose PC is 0, so those count as wide. */
size_t sp_find_width(FILE *file)
{
	struct reader reader = { 0 };
	struct notification found;
	unsigned int wide = 0, narrow = 0;

	begin(&reader, file);
	while (wide + narrow < WIDTH_VOTES && next(&reader, &found)) {
		if (found.type != SP_STACKS || !found.data.left)
			continue;
		if (are_samples(found.data, 8) ||
		    (sample_size(found.data, 8) && !are_samples(found.data, 4)))
			wide++;
		else if (sample_size(found.data, 4))
			narrow++;
	}
	return wide > narrow ? 8 : 4;
}

static int take_stacks(struct reader *reader, const struct notification *found)
{
	const struct sp_sink *sink = reader->sink;
	const size_t width = reader->width;
	uint64_t addresses[SP_MAX_DATA / 4];
	struct op_cursor in = found->data;

	for (size_t size; (size = sample_size(in, width));) {
		const size_t depth = size / width - 1;

		sp_get(&in, width);
		for (size_t i = 0; i < depth; i++)
			addresses[i] = sp_get(&in, width);
		reader->outcome.records++;
		if (sink->stack &&
		    sink->stack(sink->arg, found->cpu, addresses, depth, size == SP_MAX_RECORD) < 0)
			return -ENOMEM;
	}
	if (in.left)
		damage(reader, found->offset + found->data.left - in.left,
		       "a stack sample has no sentinel, or a wrong length");
	return 0;
}

/* ---- Thread events ---- */

/* The size of the event that @in begins with: 0 if it is none, SIZE_MAX if that is yet to come. */
static size_t event_size(struct op_cursor in)
{
	const uint64_t type = sp_get(&in, 1), size = sp_get(&in, 4);
	const size_t fixed = type == SP_NEW_THREAD ? SP_THREAD_SIZE : SP_PROCESS_SIZE;

	if (type >= SP_FIRST_REASON && type <= SP_LAST_REASON)
		return SP_SWAP_SIZE;
	if (type == SP_CALIBRATION)
		return SP_CALIBRATION_SIZE;
	if (type != SP_NEW_THREAD && type != SP_NEW_PROCESS)
		return 0;
	if (in.failed)
		return SIZE_MAX;
	return size > fixed && size <= SP_MAX_NAMED ? size : 0;
}

/* False if its name has no end. */
static bool get_event(struct op_cursor in, struct sp_event *event)
{
	event->type = (uint8_t)sp_get(&in, 1);
	if (event->type == SP_NEW_THREAD || event->type == SP_NEW_PROCESS) {
		sp_get(&in, 4);
		event->pid = sp_get32(&in);
		event->tid = event->type == SP_NEW_THREAD ? sp_get32(&in) : 0;
		event->ticks = sp_get(&in, 8);
		event->name = (const char *)in.at;
		return memchr(in.at, '\0', in.left);
	}
	event->ticks = sp_get(&in, 8);
	if (event->type == SP_CALIBRATION) {
		event->frequency = sp_get(&in, 8);
		event->seconds = sp_get(&in, 8);
		event->nanoseconds = sp_get(&in, 4);
	} else {
		event->queue = sp_get(&in, 8);
		event->tid = sp_get32(&in);
		event->pid = sp_get32(&in);
	}
	return true;
}

static int join(struct joint *joint, const struct notification *found)
{
	if (!joint->buf.size) {
		joint->cpu = found->cpu;
		joint->offset = found->offset;
	}
	op_put_bytes(&joint->buf, found->data.at, found->data.left);
	return joint->buf.failed ? -ENOMEM : 0;
}

static int take_events(struct reader *reader, const struct notification *found)
{
	const struct sp_sink *sink = reader->sink;
	struct joint *joint = &reader->events;

	if (join(joint, found) < 0)
		return -ENOMEM;

	struct op_cursor in = op_cursor_over(joint->buf.bytes, joint->buf.size);

	for (size_t size; in.left && (size = event_size(in)) <= in.left;) {
		struct sp_event event = { .cpu = joint->cpu };

		if (!size || !get_event(op_cursor_over(in.at, size), &event)) {
			damage(reader, joint->offset,
			       "a thread event has a wrong type, size or name");
			return 0;
		}
		reader->outcome.records++;
		if (sink->event && sink->event(sink->arg, &event) < 0)
			return -ENOMEM;
		op_get_bytes(&in, size);
		joint->cpu = found->cpu;
		joint->offset = found->offset + found->data.left - in.left;
	}
	if (in.left)
		memmove(joint->buf.bytes, in.at, in.left);
	joint->buf.size = in.left;
	return 0;
}

/* ---- Memory ---- */

struct sp_pool sp_get_pool(struct op_cursor *in)
{
	const bool has_magic = sp_get32(in) == SP_POOL_MAGIC;
	struct sp_pool pool;

	pool.nr_tags = sp_get32(in);
	pool.kind = sp_get32(in);
	pool.size = sp_get(in, 8);
	pool.free = sp_get(in, 8);
	pool.allocations = sp_get(in, 8);
	pool.failures = sp_get(in, 8);
	pool.frees = sp_get(in, 8);
	if (!has_magic || pool.kind >= SP_NR_POOLS || pool.nr_tags > in->left / SP_TAG_SIZE)
		op_cursor_fail(in);
	return pool;
}

struct sp_tag sp_get_tag(struct op_cursor *in, uint32_t *name)
{
	struct sp_tag tag;

	*name = sp_get32(in);
	tag.largest = sp_get(in, 4);
	tag.bytes = sp_get(in, 8);
	tag.peak_bytes = sp_get(in, 8);
	tag.lifetime_bytes = sp_get(in, 8);
	tag.count = sp_get(in, 4);
	tag.peak_count = sp_get(in, 4);
	return tag;
}

/*
 * The size of the snapshot that @in begins with, or 0.
 * Only a round's end can cut its pools short.
 */
static size_t snapshot_size(struct op_cursor in, bool round_has_ended)
{
	const size_t size = in.left;
	struct sp_pool pool;

	do {
		pool = sp_get_pool(&in);
		op_get_bytes(&in, (size_t)pool.nr_tags * SP_TAG_SIZE);
	} while (!in.failed && in.left && pool.kind != SP_PAGED);
	return !in.failed && (pool.kind == SP_PAGED || round_has_ended) ? size - in.left : 0;
}

static int end_memory(struct reader *reader, bool round_has_ended)
{
	const struct sp_sink *sink = reader->sink;
	struct joint *joint = &reader->memory;
	struct op_cursor in = op_cursor_over(joint->buf.bytes, joint->buf.size);

	for (size_t size; in.left && (size = snapshot_size(in, round_has_ended));) {
		const struct op_cursor pools = op_cursor_over(op_get_bytes(&in, size), size);

		reader->outcome.records++;
		if (sink->snapshot && sink->snapshot(sink->arg, pools) < 0)
			return -ENOMEM;
	}
	if (in.left)
		damage(reader, joint->offset,
		       "a round's memory data is cut short, or has a wrong magic, kind or tag "
		       "count");
	op_buf_clear(&joint->buf);
	return 0;
}

static int take(struct reader *reader, const struct notification *found)
{
	switch (found->type) {
	case SP_STACKS:
		return take_stacks(reader, found);
	case SP_THREADS:
		return take_events(reader, found);
	case SP_MEMORY:
		if (reader->memory.buf.size > MAX_ROUND_MEMORY)
			damage(reader, reader->memory.offset,
			       "a round has over 64 MiB of memory data");
		reader->memory.cpu = found->cpu;
		return join(&reader->memory, found);
	default:
		return found->cpu == reader->memory.cpu ? end_memory(reader, true) : 0;
	}
}

int sp_read(FILE *file, size_t width, const struct sp_sink *sink, struct sp_outcome *outcome,
	    struct op_error *err)
{
	OP_AUTO(drop_reader) struct reader reader = { .width = width, .sink = sink };
	struct notification found;
	int rc = 0;

	begin(&reader, file);
	while (rc == 0 && next(&reader, &found))
		rc = take(&reader, &found);
	if (ferror(file))
		return op_fail_errno(err, "cannot read it");
	if (rc < 0 || end_memory(&reader, false) < 0)
		return op_nomem(err);
	if (reader.events.buf.size)
		damage(&reader, reader.events.offset, "the file ends within a thread event");
	*outcome = reader.outcome;
	return 0;
}

/* A bare stream has no magic of its own, so its first record must bear the header out. */
bool sp_recognise(const char *path, const void *head, size_t size)
{
	struct op_cursor in = op_cursor_over(head, size);
	const uint8_t *header = op_get_bytes(&in, SP_HEADER_SIZE);

	(void)path;
	if (header && is_link_header(header))
		return true;
	for (; header && is_notification(header); header = op_get_bytes(&in, SP_HEADER_SIZE)) {
		const uint64_t type = sp_load(header, 4);
		const size_t known = OP_MIN(OP_MIN(sp_load(header + 8, 4), in.left), (size_t)4);

		if (type > SP_END_OF_ROUND)
			return false;
		if (!known)
			continue;
		if (type == SP_STACKS)
			return sp_looks_like_sentinel(sp_load(in.at, known));
		if (type == SP_MEMORY)
			return memcmp(in.at, "Pool", known) == 0;
		return event_size(op_cursor_over(in.at, 1));
	}
	return false;
}
