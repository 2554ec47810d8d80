/*
 * A set of strings, each kept once and known by a small id. Id 0 is always "", and the others
 * count up from 1. A zeroed pool is empty. The text never moves until the pool is cleared.
 */
#ifndef OPSCOPE_POOL_H
#define OPSCOPE_POOL_H

#include <opscope/table.h>
#include <opscope/vec.h>

#ifdef __cplusplus
extern "C" {
#endif

struct op_pool {
	OP_VEC(const char *) texts; /* of ids 1 and up */
	struct op_pool_chunk *chunks;
	struct op_index index;
	size_t bytes; /* of text */
};

/* These give the id, or -ENOMEM. @size bytes of @text must hold no NUL. */
int op_pool_add(struct op_pool *pool, const char *text);
int op_pool_add_n(struct op_pool *pool, const char *text, size_t size);
/* The id of a text that is there already, or -ENOENT. */
int op_pool_find(const struct op_pool *pool, const char *text);

static inline const char *op_pool_text(const struct op_pool *pool, uint32_t id)
{
	return id ? pool->texts.at[id - 1] : "";
}

/* One more than the highest id. */
static inline uint32_t op_pool_count(const struct op_pool *pool)
{
	return (uint32_t)pool->texts.count + 1;
}

void op_pool_clear(struct op_pool *pool);
void op_pool_free(struct op_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
