/* Snapshots, as rows of the mem tables. They carry no time, but are taken once a second. */
#include <inttypes.h>

#include "import.h"

#define MAX_TAGS (1U << 20)
#define TAG_TEXT sizeof("0x12345678")

struct known_tag {
	uint32_t pool, name;

	struct sp_tag last;
};

int sp_memory_open(struct sp_memory *memory, struct sp_import *import, uint64_t time,
		   struct op_error *err)
{
	struct opd_host *host = import->host;

	*memory = (struct sp_memory){ .import = import,
				      .run = op_clock(CLOCK_REALTIME),
				      .time = time,
				      .tags = OP_MAP(struct known_tag, last) };
	if (import->has_mem_tables)
		return 0;
	if ((import->pool_table = host->declare_table(host, &mem_pools_table, err)) < 0 ||
	    (import->tag_table = host->declare_table(host, &mem_tags_table, err)) < 0)
		return op_failure(err->code);
	import->has_mem_tables = true;
	return 0;
}

void sp_memory_free(struct sp_memory *memory)
{
	op_table_free(&memory->tags);
}

/* A counter that falls has begun again, as after a restart of the target. */
static uint64_t growth(uint64_t before, uint64_t now)
{
	return now < before ? now : now - before;
}

/* Up to four characters of ASCII, or else the number. */
static void spell_tag(char text[TAG_TEXT], uint32_t name)
{
	size_t size = 0;
	uint32_t rest = name;

	for (; (uint8_t)rest >= ' ' && (uint8_t)rest <= '~'; rest >>= 8)
		text[size++] = (char)rest;
	text[size] = '\0';
	if (rest || !size)
		snprintf(text, TAG_TEXT, "0x%08" PRIx32, name);
}

static void store_pool(struct sp_memory *memory, const struct sp_pool *pool)
{
	struct opd_host *host = memory->import->host;
	struct sp_pool *last = &memory->pools[pool->kind];
	const union opd_value row[MEM_NR_POOL_FIELDS] = {
		[MEM_POOL_RUN].u = memory->run,
		[MEM_POOL_NAME].text = sp_pool_names[pool->kind],
		[MEM_POOL_BASIS].text = MEM_EXACT,
		[MEM_POOL_SIZE].u = pool->size,
		[MEM_POOL_FREE].u = pool->free,
		[MEM_POOL_ACTIVE_BYTES].u = pool->size - OP_MIN(pool->free, pool->size),
		[MEM_POOL_PEAK_BYTES].u = OPD_NO_VALUE.u,
		[MEM_POOL_ALLOCATIONS].u = growth(last->allocations, pool->allocations),
		[MEM_POOL_FREES].u = growth(last->frees, pool->frees),
		[MEM_POOL_FAILURES].u = growth(last->failures, pool->failures),
	};

	host->emit_gauge(host, memory->import->pool_table, memory->time, row);
	*last = *pool;
}

static void emit_tag(struct sp_memory *memory, const struct known_tag *known,
		     const struct sp_tag *tag)
{
	struct opd_host *host = memory->import->host;
	char text[TAG_TEXT];
	const union opd_value row[MEM_NR_TAG_FIELDS] = {
		[MEM_TAG_RUN].u = memory->run,
		[MEM_TAG_POOL].text = sp_pool_names[known->pool],
		[MEM_TAG_TEXT].text = text,
		[MEM_TAG_BASIS].text = MEM_EXACT,
		[MEM_TAG_LARGEST].u = tag->largest,
		[MEM_TAG_ACTIVE_BYTES].u = tag->bytes,
		[MEM_TAG_PEAK_BYTES].u = tag->peak_bytes,
		[MEM_TAG_ACTIVE_COUNT].u = tag->count,
		[MEM_TAG_PEAK_COUNT].u = tag->peak_count,
		[MEM_TAG_LIFETIME_BYTES].u =
			growth(known->last.lifetime_bytes, tag->lifetime_bytes),
	};

	spell_tag(text, known->name);
	host->emit_gauge(host, memory->import->tag_table, memory->time, row);
}

static int store_tag(struct sp_memory *memory, uint32_t pool, struct op_cursor *in)
{
	struct known_tag key = { .pool = pool };
	const struct sp_tag tag = sp_get_tag(in, &key.name);
	struct known_tag *known = op_table_find(&memory->tags, &key);

	if (known && memcmp(&known->last, &tag, sizeof(tag)) == 0)
		return 0;
	if (!known && memory->tags.count == MAX_TAGS) {
		memory->import->host->lose(memory->import->host, SP_PAST_LIMIT, 1);
		return 0;
	}
	if (!known && !(known = op_table_get(&memory->tags, &key)))
		return -ENOMEM;
	emit_tag(memory, known, &tag);
	known->last = tag;
	return 0;
}

int sp_memory_add(struct sp_memory *memory, struct op_cursor pools)
{
	while (pools.left) {
		const struct sp_pool pool = sp_get_pool(&pools);

		store_pool(memory, &pool);
		for (uint32_t i = 0; i < pool.nr_tags; i++)
			if (store_tag(memory, pool.kind, &pools) < 0)
				return -ENOMEM;
	}
	memory->time += OP_SEC;
	return 0;
}
