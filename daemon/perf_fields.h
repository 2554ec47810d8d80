/* What perf_header.c and perf_features.c share: reading numbers in the producer's byte order. */
#ifndef DAEMON_PERF_FIELDS_H
#define DAEMON_PERF_FIELDS_H

#include <byteswap.h>

#include <opscope/buf.h>

#include "daemon/perf_header.h"

struct opd_perf_id {
	uint64_t id;

	struct opd_perf_event *event;
};

struct opd_perf_build_id {
	uint64_t path_hash;

	const char *path, *hex;
};

/* These give 0 past the end. */
static inline uint64_t opd_perf_get64(const struct opd_perf_header *header, struct op_cursor *in)
{
	const void *bytes = op_get_bytes(in, sizeof(uint64_t));
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, sizeof(value));
	return header->is_swapped ? bswap_64(value) : value;
}

static inline uint32_t opd_perf_get32(const struct opd_perf_header *header, struct op_cursor *in)
{
	const void *bytes = op_get_bytes(in, sizeof(uint32_t));
	uint32_t value = 0;

	if (bytes)
		memcpy(&value, bytes, sizeof(value));
	return header->is_swapped ? bswap_32(value) : value;
}

/* Keeps the text in the next @size bytes. NULL if it is empty, or there is no memory for it. */
const char *opd_perf_get_text(struct opd_perf_header *header, struct op_cursor *in, size_t size);

bool opd_perf_wants_feature(uint64_t number);
/* These return 0 or -ENOMEM. */
int opd_perf_read_feature(struct opd_perf_header *header, uint64_t number, struct op_cursor in);
int opd_perf_read_build_id(struct opd_perf_header *header, uint16_t misc, struct op_cursor body);

#endif
