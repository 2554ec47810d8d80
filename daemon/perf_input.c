#include "daemon/perf_input.h"

#include <byteswap.h>
#include <zstd.h>

#include <opscope/error.h>

/* No real type is near this. Beyond it we are not looking at a record at all. */
#define IMPOSSIBLE_TYPE 4096

static ssize_t read_file(struct opd_feed *feed, void *bytes, size_t room)
{
	struct opd_perf_input *input = op_container_of(feed, struct opd_perf_input, outer);
	ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, bytes, OP_MIN(room, input->left)));

	if (got < 0)
		return op_failure(errno);
	if (input->left != UINT64_MAX)
		input->left -= (uint64_t)got;
	input->offset += (uint64_t)got;
	return got;
}

static ssize_t read_packed(struct opd_feed *feed, void *bytes, size_t room)
{
	struct opd_perf_input *input = op_container_of(feed, struct opd_perf_input, inner);
	ZSTD_inBuffer in = { input->packed, input->packed_size, 0 };
	ZSTD_outBuffer out = { bytes, room, 0 };

	do
		if (ZSTD_isError(ZSTD_decompressStream(input->unpacker, &out, &in)))
			return -EBADMSG;
	while (!out.pos && in.pos < in.size);
	input->packed += in.pos;
	input->packed_size -= in.pos;
	return (ssize_t)out.pos;
}

void opd_perf_input_open(struct opd_perf_input *input, struct opd_chunks *pool)
{
	input->outer = (struct opd_feed){ .pool = pool, .read = read_file };
	input->inner = (struct opd_feed){ .pool = pool, .read = read_packed };
}

void opd_perf_input_close(struct opd_perf_input *input)
{
	opd_feed_close(&input->outer);
	opd_feed_close(&input->inner);
	ZSTD_freeDCtx(op_take(&input->unpacker));
}

/* Brings the feed's next record together, and gives as opd_feed_need() does. */
static int need_record(struct opd_feed *feed, bool is_swapped, struct perf_event_header *header)
{
	int rc = opd_feed_need(feed, sizeof(*header));

	if (rc <= 0)
		return rc;
	memcpy(header, opd_feed_at(feed), sizeof(*header));
	if (is_swapped)
		*header =
			(struct perf_event_header){ bswap_32(header->type), bswap_16(header->misc),
						    bswap_16(header->size) };
	if (header->size < sizeof(*header) || !header->type || header->type >= IMPOSSIBLE_TYPE)
		return -EBADMSG;
	return opd_feed_need(feed, header->size);
}

static int take_record(struct opd_feed *feed, const struct perf_event_header *header,
		       struct opd_perf_record *record)
{
	uint8_t *bytes = opd_feed_at(feed);

	feed->start += header->size;
	if ((uintptr_t)bytes % sizeof(uint64_t) == 0) {
		record->chunk = feed->chunk;
		record->chunk->refs++;
	} else if ((record->chunk = opd_chunk_new(feed->pool, header->size))) {
		bytes = memcpy(record->chunk->bytes, bytes, header->size);
	} else {
		return -ENOMEM;
	}
	record->header = memcpy(bytes, header, sizeof(*header));
	return 1;
}

/* The number that begins the body of the record at hand, or 0. */
static uint64_t first_number(const struct opd_perf_input *input,
			     const struct perf_event_header *header, size_t width)
{
	const uint8_t *body = opd_feed_at(&input->outer) + sizeof(*header);
	uint64_t wide;
	uint32_t narrow;

	if (header->size < sizeof(*header) + width)
		return 0;
	if (width == sizeof(narrow)) {
		memcpy(&narrow, body, width);
		return input->is_swapped ? bswap_32(narrow) : narrow;
	}
	memcpy(&wide, body, width);
	return input->is_swapped ? bswap_64(wide) : wide;
}

/* The piece stays in the outer feed's chunk, which is not read again until it is used up. */
static int take_piece(struct opd_perf_input *input, const struct perf_event_header *header)
{
	const size_t lead =
		sizeof(*header) + (header->type == OPD_PERF_COMPRESSED2 ? sizeof(uint64_t) : 0);

	if (header->size < lead)
		return -EBADMSG;
	input->packed = opd_feed_at(&input->outer) + lead;
	input->packed_size = header->size - lead;
	if (header->type == OPD_PERF_COMPRESSED2)
		input->packed_size =
			OP_MIN(input->packed_size, first_number(input, header, sizeof(uint64_t)));
	input->outer.start += header->size;
	return input->unpacker || (input->unpacker = ZSTD_createDCtx()) ? 0 : -ENOMEM;
}

static bool is_piece(const struct perf_event_header *header)
{
	return header->type == OPD_PERF_COMPRESSED || header->type == OPD_PERF_COMPRESSED2;
}

/* A piece may unpack to thousands of records, so what there is of a last one is worth having. */
static bool shorten_piece(struct opd_perf_input *input, struct perf_event_header *header)
{
	const size_t size = input->outer.end - input->outer.start;

	if (size <= sizeof(*header) + sizeof(uint64_t) || !is_piece(header))
		return false;
	header->size = (uint16_t)size;
	input->is_cut = true;
	return true;
}

static bool has_leftovers(const struct opd_perf_input *input)
{
	return input->outer.end > input->outer.start || input->inner.end > input->inner.start ||
	       (input->left && input->left != UINT64_MAX) || input->is_cut;
}

int opd_perf_input_next(struct opd_perf_input *input, struct opd_perf_record *record)
{
	struct perf_event_header header = { 0 };

	for (;;) {
		int rc = input->unpacker ? need_record(&input->inner, input->is_swapped, &header)
					 : 0;

		if (rc)
			return rc < 0 ? rc : take_record(&input->inner, &header, record);
		rc = opd_feed_skip(&input->outer, input->to_skip);
		if (rc <= 0)
			return rc ?: -ENODATA;
		input->to_skip = 0;
		rc = need_record(&input->outer, input->is_swapped, &header);
		if (rc < 0 || (!rc && !shorten_piece(input, &header)))
			return rc ?: has_leftovers(input) ? -ENODATA : 0;
		if (header.type == OPD_PERF_AUXTRACE)
			input->to_skip = first_number(input, &header, sizeof(uint64_t));
		else if (header.type == OPD_PERF_TRACING_DATA)
			input->to_skip =
				(first_number(input, &header, sizeof(uint32_t)) + 7) & ~UINT64_C(7);
		if (!is_piece(&header))
			return take_record(&input->outer, &header, record);
		rc = take_piece(input, &header);
		if (rc < 0)
			return rc;
	}
}

/* Whatever goes wrong here is met again when the rest is skipped. */
void opd_perf_input_payload(struct opd_perf_input *input, struct op_buf *payload, size_t limit)
{
	struct opd_feed *feed = &input->outer;

	while (input->to_skip && limit && opd_feed_need(feed, 1) > 0) {
		const size_t size = OP_MIN(OP_MIN(input->to_skip, limit), feed->end - feed->start);

		op_put_bytes(payload, opd_feed_at(feed), size);
		feed->start += size;
		input->to_skip -= size;
		limit -= size;
	}
}
