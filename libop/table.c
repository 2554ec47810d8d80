#include <opscope/table.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_ENTRIES (UINT32_C(1) << 30)

uint32_t op_hash(const void *bytes, size_t size)
{
	/* Address-space randomisation provides the seed. */
	return (uint32_t)XXH3_64bits_withSeed(bytes, size, (uintptr_t)op_hash);
}

int op_index_reserve(struct op_index *index)
{
	if (index->slots && index->used < index->mask - index->mask / 4)
		return 0;
	if (index->used >= MAX_ENTRIES)
		return -ENOMEM;

	uint32_t mask = index->slots ? index->mask * 2 + 1 : 15;
	struct op_slot *slots = calloc((size_t)mask + 1, sizeof(*slots));

	if (!slots)
		return -ENOMEM;
	for (uint32_t i = 0; index->slots && i <= index->mask; i++) {
		uint32_t at = index->slots[i].hash & mask;

		if (!index->slots[i].entry)
			continue;
		while (slots[at].entry)
			at = (at + 1) & mask;
		slots[at] = index->slots[i];
	}
	free(index->slots);
	index->slots = slots;
	index->mask = mask;
	return 0;
}

void op_index_clear(struct op_index *index)
{
	if (index->used)
		memset(index->slots, 0, ((size_t)index->mask + 1) * sizeof(*index->slots));
	index->used = 0;
}

/* A key has mostly just been put together, and memcmp's wide loads would wait for those stores. */
static bool is_same_key(const char *a, const char *b, size_t size)
{
	size_t at = 0;

	for (; at + sizeof(uint32_t) <= size; at += sizeof(uint32_t))
		if (memcmp(a + at, b + at, sizeof(uint32_t)) != 0)
			return false;
	return at == size || memcmp(a + at, b + at, size - at) == 0;
}

/* The slot that holds @key, or the free one where it belongs. */
static struct op_slot *probe(const struct op_table *table, const void *key, uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		struct op_slot *slot = &table->index.slots[at & table->index.mask];

		if (!slot->entry)
			return slot;
		if (slot->hash == hash &&
		    is_same_key(op_table_at(table, slot->entry - 1), key, table->key_size))
			return slot;
	}
}

void *op_table_find(const struct op_table *table, const void *key)
{
	if (!table->index.used)
		return NULL;

	const struct op_slot *slot = probe(table, key, op_hash(key, table->key_size));

	return slot->entry ? op_table_at(table, slot->entry - 1) : NULL;
}

void op_table_prefetch(const struct op_table *table, const void *keys, size_t count, size_t stride)
{
	const struct op_slot *slots[OP_TABLE_BATCH];

	count = table->index.used ? OP_MIN(count, OP_TABLE_BATCH) : 0;
	for (size_t i = 0; i < count; i++) {
		const uint32_t hash = op_hash((const char *)keys + i * stride, table->key_size);

		slots[i] = &table->index.slots[hash & table->index.mask];
		__builtin_prefetch(slots[i]);
	}
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(op_table_at(table, slots[i]->entry - (slots[i]->entry != 0)));
}

static void *add_entry(struct op_table *table, const void *bytes, size_t size)
{
	if (table->count == table->room) {
		uint32_t room = table->room + table->room / 2 + 8;
		char *entries = room > MAX_ENTRIES
					? NULL
					: reallocarray(table->entries, room, table->entry_size);

		if (!entries)
			return NULL;
		table->entries = entries;
		table->room = room;
	}

	char *entry = op_table_at(table, table->count++);

	memcpy(entry, bytes, size);
	memset(entry + size, 0, table->entry_size - size);
	return entry;
}

void *op_table_get(struct op_table *table, const void *key)
{
	if (op_index_reserve(&table->index) < 0)
		return NULL;

	uint32_t hash = op_hash(key, table->key_size);
	struct op_slot *slot = probe(table, key, hash);

	if (slot->entry)
		return op_table_at(table, slot->entry - 1);

	void *entry = add_entry(table, key, table->key_size);

	if (entry) {
		*slot = (struct op_slot){ hash, table->count };
		table->index.used++;
	}
	return entry;
}

void *op_table_append(struct op_table *table, const void *entry)
{
	return add_entry(table, entry, table->entry_size);
}

/* NULL for an entry that was appended. */
static struct op_slot *slot_of(const struct op_table *table, const void *entry)
{
	if (!table->index.used)
		return NULL;

	struct op_slot *slot = probe(table, entry, op_hash(entry, table->key_size));

	return slot->entry == op_table_id(table, entry) + 1 ? slot : NULL;
}

/* Shifts later slots back over the hole, so that probing needs no tombstones. */
void op_index_remove(struct op_index *index, const struct op_slot *slot)
{
	const uint32_t mask = index->mask;
	uint32_t hole = (uint32_t)(slot - index->slots);

	for (uint32_t at = (hole + 1) & mask; index->slots[at].entry; at = (at + 1) & mask) {
		if (((at - index->slots[at].hash) & mask) >= ((at - hole) & mask)) {
			index->slots[hole] = index->slots[at];
			hole = at;
		}
	}
	index->slots[hole].entry = 0;
	index->used--;
}

void op_table_remove(struct op_table *table, void *entry)
{
	const void *last = op_table_at(table, table->count - 1);
	struct op_slot *slot = slot_of(table, entry);

	if (slot)
		op_index_remove(&table->index, slot);
	if (entry != last) {
		slot = slot_of(table, last);
		if (slot)
			slot->entry = op_table_id(table, entry) + 1;
		memcpy(entry, last, table->entry_size);
	}
	table->count--;
}

void op_table_clear(struct op_table *table)
{
	op_index_clear(&table->index);
	table->count = 0;
}

void op_table_free(struct op_table *table)
{
	free(table->entries);
	free(table->index.slots);
	*table = (struct op_table){ .key_size = table->key_size, .entry_size = table->entry_size };
}
