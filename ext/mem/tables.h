/*
 * What the mem feature stores: three gauges. A pool is an allocator, a tag is who takes memory from
 * it, and a stack is one way in which a tag was called.
 *
 *  - The rows of one snapshot have the same time, and snapshots are written in order. One need hold
 *    only the rows that changed: a level stands until the next row with the same keys.
 *  - "run" tells one stretch of watching from another, such as two attachments or two files. Any
 *    number will do. Once a pool has a row of a later run, the earlier run's blocks are not active.
 *  - "id" tells apart rows whose other keys could come out equal in the store. It may be 0.
 *  - A level that the source cannot know is OPD_NO_VALUE. Such a delta is 0, and "basis" says so.
 *  - What a process holds when it ends leaves the active levels and is added to "left".
 */
#ifndef EXT_MEM_TABLES_H
#define EXT_MEM_TABLES_H

#include <opscope/ext.h>

/* The values of "basis". */
#define MEM_EXACT "exact"     /* every call was seen */
#define MEM_SAMPLED "sampled" /* estimated from some of the calls */
#define MEM_POLLED "polled"   /* levels read now and then: no deltas, and peaks are at least that */

/* The tag, and the pool, of all that there was no room for. */
#define MEM_OVERFLOW "[overflow]"

enum mem_pool_field {
	MEM_POOL_RUN,
	MEM_POOL_ID,
	MEM_POOL_NAME,
	MEM_POOL_SITE, /* the program that it belongs to, or 0 */
	MEM_POOL_BASIS,
	MEM_POOL_SIZE,
	MEM_POOL_FREE,
	MEM_POOL_ACTIVE_BYTES,
	MEM_POOL_PEAK_BYTES,
	MEM_POOL_ALLOCATIONS,
	MEM_POOL_FREES,
	MEM_POOL_FAILURES,
	MEM_NR_POOL_FIELDS
};

static const struct opd_field mem_pool_fields[MEM_NR_POOL_FIELDS] = {
	[MEM_POOL_RUN] = { "run", OPD_UINT, NULL },
	[MEM_POOL_ID] = { "id", OPD_UINT, NULL },
	[MEM_POOL_NAME] = { "pool", OPD_TEXT, NULL },
	[MEM_POOL_SITE] = { "site", OPD_SITE, NULL },
	[MEM_POOL_BASIS] = { "basis", OPD_TEXT, NULL },
	[MEM_POOL_SIZE] = { "size", OPD_UINT, "bytes" },
	[MEM_POOL_FREE] = { "free", OPD_UINT, "bytes" },
	[MEM_POOL_ACTIVE_BYTES] = { "active_bytes", OPD_UINT, "bytes" },
	[MEM_POOL_PEAK_BYTES] = { "peak_bytes", OPD_UINT, "bytes" },
	[MEM_POOL_ALLOCATIONS] = { "allocations", OPD_UINT, NULL },
	[MEM_POOL_FREES] = { "frees", OPD_UINT, NULL },
	[MEM_POOL_FAILURES] = { "failures", OPD_UINT, NULL },
};

static const struct opd_role mem_pool_roles[] = {
	{ OPD_ROLE_NAME, "{pool} of {site}|{pool}" },
	{ OPD_ROLE_LEVEL, "active_bytes" },
	{ OPD_ROLE_ERA, "run" },
	{ 0 },
};

static const struct opd_table mem_pools_table = {
	.size = sizeof(mem_pools_table),
	.kind = OPD_GAUGES,
	.name = "mem-pools",
	.description = "Snapshots of memory pools",
	.fields = mem_pool_fields,
	.nr_fields = MEM_NR_POOL_FIELDS,
	.keys = (1U << MEM_POOL_BASIS) - 1,
	.deltas = 1U << MEM_POOL_ALLOCATIONS | 1U << MEM_POOL_FREES | 1U << MEM_POOL_FAILURES,
	.roles = mem_pool_roles,
};

/* Of tags and of stacks. */
enum mem_tag_field {
	MEM_TAG_RUN,
	MEM_TAG_ID,
	MEM_TAG_POOL,
	MEM_TAG_TEXT, /* "" if the site names it */
	MEM_TAG_SITE, /* a function's first instruction, a call, a whole stack, or 0 */
	MEM_TAG_BASIS,
	MEM_TAG_LARGEST,
	MEM_TAG_ACTIVE_BYTES,
	MEM_TAG_PEAK_BYTES,
	MEM_TAG_ACTIVE_COUNT,
	MEM_TAG_PEAK_COUNT,
	MEM_TAG_LIFETIME_BYTES,
	MEM_TAG_LIFETIME_COUNT,
	MEM_TAG_LEFT_BYTES,
	MEM_TAG_LEFT_COUNT,
	MEM_NR_TAG_FIELDS
};

static const struct opd_field mem_tag_fields[MEM_NR_TAG_FIELDS] = {
	[MEM_TAG_RUN] = { "run", OPD_UINT, NULL },
	[MEM_TAG_ID] = { "id", OPD_UINT, NULL },
	[MEM_TAG_POOL] = { "pool", OPD_TEXT, NULL },
	[MEM_TAG_TEXT] = { "tag", OPD_TEXT, NULL },
	[MEM_TAG_SITE] = { "site", OPD_SITE, NULL },
	[MEM_TAG_BASIS] = { "basis", OPD_TEXT, NULL },
	[MEM_TAG_LARGEST] = { "largest", OPD_UINT, "bytes" },
	[MEM_TAG_ACTIVE_BYTES] = { "active_bytes", OPD_UINT, "bytes" },
	[MEM_TAG_PEAK_BYTES] = { "peak_bytes", OPD_UINT, "bytes" },
	[MEM_TAG_ACTIVE_COUNT] = { "active_count", OPD_UINT, NULL },
	[MEM_TAG_PEAK_COUNT] = { "peak_count", OPD_UINT, NULL },
	[MEM_TAG_LIFETIME_BYTES] = { "lifetime_bytes", OPD_UINT, "bytes" },
	[MEM_TAG_LIFETIME_COUNT] = { "lifetime_count", OPD_UINT, NULL },
	[MEM_TAG_LEFT_BYTES] = { "left_bytes", OPD_UINT, "bytes" },
	[MEM_TAG_LEFT_COUNT] = { "left_count", OPD_UINT, NULL },
};

#define MEM_TAG_KEYS ((1U << MEM_TAG_BASIS) - 1)
#define MEM_TAG_DELTAS ((1U << MEM_NR_TAG_FIELDS) - (1U << MEM_TAG_LIFETIME_BYTES))

static const struct opd_table mem_tags_table = {
	.size = sizeof(mem_tags_table),
	.kind = OPD_GAUGES,
	.name = "mem-tags",
	.description = "Snapshots of the memory that each tag holds",
	.fields = mem_tag_fields,
	.nr_fields = MEM_NR_TAG_FIELDS,
	.keys = MEM_TAG_KEYS,
	.deltas = MEM_TAG_DELTAS,
};

/* A source without stacks leaves this out. Leaks are then looked for among its tags. */
static const struct opd_table mem_stacks_table = {
	.size = sizeof(mem_stacks_table),
	.kind = OPD_GAUGES,
	.name = "mem-stacks",
	.description = "Snapshots of the memory that each call stack holds",
	.fields = mem_tag_fields,
	.nr_fields = MEM_NR_TAG_FIELDS,
	.keys = MEM_TAG_KEYS,
	.deltas = MEM_TAG_DELTAS,
};

#endif
