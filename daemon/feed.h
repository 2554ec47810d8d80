/*
 * Bytes from a file, a pipe or a decompressor, in chunks. A record is read once and then stays
 * where it is for as long as anyone holds its chunk, so putting records in order copies none of
 * them.
 */
#ifndef DAEMON_FEED_H
#define DAEMON_FEED_H

#include <opscope/base.h>

/* The chunks of one recording. A zeroed one is empty. */
struct opd_chunks {
	size_t bytes; /* in use */
	struct opd_chunk *spare;
};

struct opd_chunk {
	struct opd_chunks *pool;
	struct opd_chunk *next_spare;
	size_t refs, size;
	uint8_t bytes[];
};

/* NULL for want of memory. */
struct opd_chunk *opd_chunk_new(struct opd_chunks *pool, size_t size);
void opd_chunk_release(struct opd_chunk *chunk);
void opd_chunks_free(struct opd_chunks *pool);

/* Set the first two members, and zero the rest. */
struct opd_feed {
	struct opd_chunks *pool;
	/* Gives the size read, 0 if there is no more for now, or a negative errno. */
	ssize_t (*read)(struct opd_feed *feed, void *bytes, size_t room);

	struct opd_chunk *chunk;
	size_t start, end; /* of what is unread in it */
};

/* Brings @size bytes, at most 64 KiB, together. Gives 1, 0 if there are fewer, or -errno. */
int opd_feed_fill(struct opd_feed *feed, size_t size);

static inline int opd_feed_need(struct opd_feed *feed, size_t size)
{
	return feed->end - feed->start >= size ? 1 : opd_feed_fill(feed, size);
}

static inline uint8_t *opd_feed_at(const struct opd_feed *feed)
{
	return feed->chunk->bytes + feed->start;
}

/* Gives the same as opd_feed_need(). */
int opd_feed_skip(struct opd_feed *feed, uint64_t size);
void opd_feed_close(struct opd_feed *feed);

#endif
