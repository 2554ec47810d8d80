#include "daemon/feed.h"

/* Small enough that a record is still in the CPU's cache when its turn comes. */
#define CHUNK_SIZE ((size_t)256 << 10)

struct opd_chunk *opd_chunk_new(struct opd_chunks *pool, size_t size)
{
	struct opd_chunk *chunk = size == CHUNK_SIZE ? pool->spare : NULL;

	if (chunk)
		pool->spare = chunk->next_spare;
	else if (!(chunk = malloc(sizeof(*chunk) + size)))
		return NULL;
	*chunk = (struct opd_chunk){ .pool = pool, .refs = 1, .size = size };
	pool->bytes += sizeof(*chunk) + size;
	return chunk;
}

void opd_chunk_release(struct opd_chunk *chunk)
{
	if (!chunk || --chunk->refs)
		return;
	chunk->pool->bytes -= sizeof(*chunk) + chunk->size;
	if (chunk->size != CHUNK_SIZE) {
		free(chunk);
		return;
	}
	chunk->next_spare = chunk->pool->spare;
	chunk->pool->spare = chunk;
}

void opd_chunks_free(struct opd_chunks *pool)
{
	while (pool->spare) {
		struct opd_chunk *chunk = pool->spare;

		pool->spare = chunk->next_spare;
		free(chunk);
	}
}

static int begin_chunk(struct opd_feed *feed)
{
	struct opd_chunk *chunk = opd_chunk_new(feed->pool, CHUNK_SIZE);

	if (!chunk)
		return -ENOMEM;
	feed->end -= feed->start;
	if (feed->end)
		memcpy(chunk->bytes, opd_feed_at(feed), feed->end);
	opd_chunk_release(feed->chunk);
	feed->chunk = chunk;
	feed->start = 0;
	return 0;
}

int opd_feed_fill(struct opd_feed *feed, size_t size)
{
	if ((!feed->chunk || feed->start + size > CHUNK_SIZE) && begin_chunk(feed) < 0)
		return -ENOMEM;
	while (feed->end - feed->start < size) {
		ssize_t got =
			feed->read(feed, feed->chunk->bytes + feed->end, CHUNK_SIZE - feed->end);

		if (got <= 0)
			return (int)got;
		feed->end += (size_t)got;
	}
	return 1;
}

int opd_feed_skip(struct opd_feed *feed, uint64_t size)
{
	while (size) {
		int rc = opd_feed_need(feed, 1);

		if (rc <= 0)
			return rc;

		const size_t step = OP_MIN(size, feed->end - feed->start);

		feed->start += step;
		size -= step;
	}
	return 1;
}

void opd_feed_close(struct opd_feed *feed)
{
	opd_chunk_release(op_take(&feed->chunk));
	feed->start = feed->end = 0;
}
