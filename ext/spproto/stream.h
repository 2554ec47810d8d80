/* A captured stream, as notifications and as the whole records that they add up to. */
#ifndef EXT_SPPROTO_STREAM_H
#define EXT_SPPROTO_STREAM_H

#include <opscope/error.h>

#include "wire.h"

struct sp_event {
	uint8_t type; /* enum sp_event_type */
	uint32_t cpu, pid, tid;
	uint64_t ticks, queue;
	uint64_t frequency, seconds, nanoseconds;
	const char *name;
};

/* Each handler may be NULL. They give 0 or -ENOMEM. */
struct sp_sink {
	void *arg;
	int (*stack)(void *arg, uint32_t cpu, const uint64_t *addresses, size_t depth,
		     bool is_full);
	int (*event)(void *arg, const struct sp_event *event);
	/* Its pools and their tags, all there: read them with the two functions below. */
	int (*snapshot)(void *arg, struct op_cursor pools);
};

struct sp_pool sp_get_pool(struct op_cursor *in);
struct sp_tag sp_get_tag(struct op_cursor *in, uint32_t *name);

struct sp_outcome {
	uint64_t records;
	const char *damage; /* NULL if there is none */
	uint64_t offset;    /* of the damage */
};

bool sp_recognise(const char *path, const void *head, size_t size);

/* 4 or 8, by the first stack samples. */
size_t sp_find_width(FILE *file);

/* Reads @file from its start, up to any damage, which is no failure. */
int sp_read(FILE *file, size_t width, const struct sp_sink *sink, struct sp_outcome *outcome,
	    struct op_error *err);

#endif
