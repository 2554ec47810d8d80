#include <opscope/pool.h>

#define CHUNK_SIZE ((size_t)16 << 10)

struct op_pool_chunk {
	struct op_pool_chunk *next;
	size_t used, size;
	char bytes[];
};

static const char *keep(struct op_pool *pool, const char *text, size_t size)
{
	struct op_pool_chunk *chunk = pool->chunks;

	if (!chunk || chunk->size - chunk->used <= size) {
		size_t room = OP_MAX(CHUNK_SIZE, size + 1);

		chunk = malloc(sizeof(*chunk) + room);
		if (!chunk)
			return NULL;
		*chunk = (struct op_pool_chunk){ .next = pool->chunks, .size = room };
		pool->chunks = chunk;
	}

	char *copy = memcpy(chunk->bytes + chunk->used, text, size);

	copy[size] = '\0';
	chunk->used += size + 1;
	pool->bytes += size + 1;
	return copy;
}

/* The slot that has the text, or the free one where it would go. */
static struct op_slot *find_slot(const struct op_pool *pool, const char *text, size_t size,
				 uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		struct op_slot *slot = &pool->index.slots[at & pool->index.mask];
		const char *known = slot->hash == hash ? op_pool_text(pool, slot->entry) : "";

		if (!slot->entry || (strncmp(known, text, size) == 0 && !known[size]))
			return slot;
	}
}

int op_pool_find(const struct op_pool *pool, const char *text)
{
	const size_t size = strlen(text);

	if (!size)
		return 0;
	if (!pool->texts.count)
		return -ENOENT;

	const uint32_t id = find_slot(pool, text, size, op_hash(text, size))->entry;

	return id ? (int)id : -ENOENT;
}

int op_pool_add_n(struct op_pool *pool, const char *text, size_t size)
{
	if (!size)
		return 0;
	if (op_index_reserve(&pool->index) < 0)
		return -ENOMEM;

	uint32_t hash = op_hash(text, size);
	struct op_slot *slot = find_slot(pool, text, size, hash);

	if (slot->entry)
		return (int)slot->entry;

	const char *copy = keep(pool, text, size);

	if (!copy || op_vec_push(&pool->texts, copy) < 0)
		return -ENOMEM;
	*slot = (struct op_slot){ hash, (uint32_t)pool->texts.count };
	pool->index.used++;
	return (int)slot->entry;
}

int op_pool_add(struct op_pool *pool, const char *text)
{
	return op_pool_add_n(pool, text, strlen(text));
}

void op_pool_clear(struct op_pool *pool)
{
	while (pool->chunks) {
		struct op_pool_chunk *chunk = pool->chunks;

		pool->chunks = chunk->next;
		free(chunk);
	}
	pool->texts.count = pool->bytes = 0;
	op_index_clear(&pool->index);
}

void op_pool_free(struct op_pool *pool)
{
	op_pool_clear(pool);
	op_vec_free(&pool->texts);
	free(pool->index.slots);
	*pool = (struct op_pool){ 0 };
}
