/*
 * One stream of perf's records: a file's data section, a pipe, or one file of a directory.
 *
 * Each record begins with a struct perf_event_header. Two types are followed by a payload that
 * their size leaves out. Two others each hold a piece of one long zstd stream, which unpacks to
 * more records; any of those may lie across pieces.
 */
#ifndef DAEMON_PERF_INPUT_H
#define DAEMON_PERF_INPUT_H

#include <linux/perf_event.h>

#include <opscope/buf.h>

#include "daemon/feed.h"

/* The types that perf itself writes. */
enum {
	OPD_PERF_ATTR = 64,
	OPD_PERF_EVENT_TYPE = 65,
	OPD_PERF_TRACING_DATA = 66,
	OPD_PERF_BUILD_ID = 67,
	OPD_PERF_FINISHED_ROUND = 68,
	OPD_PERF_AUXTRACE = 71,
	OPD_PERF_EVENT_UPDATE = 78,
	OPD_PERF_FEATURE = 80,
	OPD_PERF_COMPRESSED = 81,
	OPD_PERF_COMPRESSED2 = 83,
	OPD_PERF_LAST_KNOWN = 84,
};

struct opd_perf_input {
	int fd;		 /* the caller's, and read from where it stands */
	uint64_t left;	 /* UINT64_MAX to read to its end */
	uint64_t offset; /* in the file, of what has not been read from it */
	bool is_swapped;

	struct opd_feed outer, inner;
	struct ZSTD_DCtx_s *unpacker;
	const uint8_t *packed; /* what is left of the current piece */
	size_t packed_size;
	uint64_t to_skip;
	bool is_cut; /* within a piece */
};

struct opd_perf_record {
	struct perf_event_header *header; /* aligned; only the header is in our byte order */
	struct opd_chunk *chunk;	  /* held for the caller */
};

/* Set the first four members, and zero the rest. It must not move afterwards. */
void opd_perf_input_open(struct opd_perf_input *input, struct opd_chunks *pool);
void opd_perf_input_close(struct opd_perf_input *input);

/* Gives 1, 0 at the end, -ENODATA if it is cut off, -EBADMSG if damaged, or another errno. */
int opd_perf_input_next(struct opd_perf_input *input, struct opd_perf_record *record);

/* Adds to @payload the first @limit bytes of what follows the last record, or what there is. */
void opd_perf_input_payload(struct opd_perf_input *input, struct op_buf *payload, size_t limit);

/* The offset in the file that it has reached. */
static inline uint64_t opd_perf_input_tell(const struct opd_perf_input *input)
{
	return input->offset - (input->outer.end - input->outer.start);
}

#endif
