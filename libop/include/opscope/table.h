/*
 * A hash table of fixed-size entries whose first bytes are the key.
 *
 * Entries lie in one array in the order of their arrival, so an entry's index can serve as its id
 * and walking the table is a linear scan. Keys are compared as bytes: give them no padding. Adding
 * an entry may move all the others.
 */
#ifndef OPSCOPE_TABLE_H
#define OPSCOPE_TABLE_H

#include <opscope/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct op_slot {
	uint32_t hash;
	uint32_t entry; /* index + 1; 0 is a free slot */
};

/* The hashed half of a table, with linear probing. struct op_pool has one too. */
struct op_index {
	struct op_slot *slots;
	uint32_t mask, used;
};

struct op_table {
	char *entries;
	uint32_t count, room;
	uint32_t key_size, entry_size;
	struct op_index index;
};

/* An empty table of @type, keyed by all that comes before @first_value, or by the whole. */
#define OP_MAP(type, first_value) OP_TABLE(offsetof(type, first_value), sizeof(type))
#define OP_SET(type) OP_TABLE(sizeof(type), sizeof(type))
#define OP_TABLE(key_size, entry_size) \
	((struct op_table){ NULL, 0, 0, key_size, entry_size, { NULL, 0, 0 } })

void *op_table_find(const struct op_table *table, const void *key);

/* Finds the entry, or adds it with a zeroed value. NULL when out of memory. */
void *op_table_get(struct op_table *table, const void *key);

/* Overlaps the cache misses of up to OP_TABLE_BATCH lookups, of keys @stride bytes apart. */
#define OP_TABLE_BATCH 32
void op_table_prefetch(const struct op_table *table, const void *keys, size_t count, size_t stride);

/* Adds a copy of @entry that no lookup will find, so its key may change. */
void *op_table_append(struct op_table *table, const void *entry);

/* The last entry takes the place, and so the index, of the one removed. */
void op_table_remove(struct op_table *table, void *entry);

/* Empties the table and keeps its memory. */
void op_table_clear(struct op_table *table);
void op_table_free(struct op_table *table);

static inline void *op_table_at(const struct op_table *table, uint32_t id)
{
	return table->entries + (size_t)id * table->entry_size;
}

static inline uint32_t op_table_id(const struct op_table *table, const void *entry)
{
	return (uint32_t)((size_t)((const char *)entry - table->entries) / table->entry_size);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): g++ warns of them around a name being declared. */
#define op_table_each(type, entry, table)                                            \
	for (__typeof__(type) *entry = (__typeof__(type) *)(void *)(table)->entries; \
	     (entry) && (void *)(entry) < op_table_at(table, (table)->count); (entry)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Differs from run to run, so that nobody can prepare colliding keys. Not for files. */
uint32_t op_hash(const void *bytes, size_t size);

/* Makes room for one more slot, keeping a quarter of them free. Returns 0 or -ENOMEM. */
int op_index_reserve(struct op_index *index);
void op_index_remove(struct op_index *index, const struct op_slot *slot);
void op_index_clear(struct op_index *index);

#ifdef __cplusplus
}
#endif

#endif
