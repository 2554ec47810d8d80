#include "daemon/ksymbols.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/record.h"
#include <opscope/text.h>

#define SIZE_BITS 24
#define MAX_SIZE (UINT64_C(1) << SIZE_BITS)
#define MAX_LOADED 65536
#define MAX_DEPARTED 16384
#define MAX_SAMPLED 8192 /* in one era */

struct record {
	struct perf_event_header header;
	uint64_t address;
	uint32_t size;
	uint16_t type, flags;
};

void opd_ksymbols_init(struct opd_ksymbols *ksymbols)
{
	const struct op_table empty = OP_MAP(struct opd_ksymbol, size);

	*ksymbols = (struct opd_ksymbols){ .era = 1, .sampled = { empty, empty } };
	pthread_mutex_init(&ksymbols->lock, NULL);
}

static void clear_sampled(struct op_table *sampled)
{
	op_table_each(struct opd_ksymbol, code, sampled)
		free(code->name);
	op_table_clear(sampled);
}

void opd_ksymbols_doubt(struct opd_ksymbols *ksymbols)
{
	op_vec_each(loaded, &ksymbols->loaded)
		free(loaded->code.name);
	op_vec_free(&ksymbols->loaded);
	pthread_mutex_lock(&ksymbols->lock);
	op_vec_each(code, &ksymbols->departed)
		free(code->name);
	op_vec_free(&ksymbols->departed);
	pthread_mutex_unlock(&ksymbols->lock);
}

void opd_ksymbols_free(struct opd_ksymbols *ksymbols)
{
	opd_ksymbols_doubt(ksymbols);
	for (size_t i = 0; i < OP_COUNT_OF(ksymbols->sampled); i++) {
		clear_sampled(&ksymbols->sampled[i]);
		op_table_free(&ksymbols->sampled[i]);
	}
	pthread_mutex_destroy(&ksymbols->lock);
}

/* The index of the first loaded code that ends above @address. */
static size_t search(const struct opd_ksymbols *ksymbols, uint64_t address)
{
	size_t low = 0, high = ksymbols->loaded.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		const struct opd_ksymbol *code = &ksymbols->loaded.at[middle].code;

		if (code->start + code->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Removes whatever overlaps @code. False if nothing does. */
static bool unload(struct opd_ksymbols *ksymbols, const struct opd_ksymbol *code)
{
	struct opd_loaded_ksymbol *at = ksymbols->loaded.at;
	const size_t first = search(ksymbols, code->start), count = ksymbols->loaded.count;
	size_t end = first;

	while (end < count && at[end].code.start < code->start + code->size)
		free(at[end++].code.name);
	if (end == first)
		return false;
	memmove(at + first, at + end, (count - end) * sizeof(*at));
	ksymbols->loaded.count -= end - first;
	return true;
}

static int load(struct opd_ksymbols *ksymbols, struct opd_ksymbol code, const char *name)
{
	const uint64_t hash = XXH3_64bits_withSeed(name, strlen(name), code.size);
	const size_t index = search(ksymbols, code.start);

	if (ksymbols->loaded.count >= MAX_LOADED)
		return 0;
	if (op_vec_reserve(&ksymbols->loaded, 1) < 0 || !(code.name = strdup(name)))
		return -ENOMEM;

	struct opd_loaded_ksymbol *at = ksymbols->loaded.at + index;

	memmove(at + 1, at, (ksymbols->loaded.count++ - index) * sizeof(*at));
	*at = (struct opd_loaded_ksymbol){
		.code = code, .offset = UINT64_C(1) << 62 | (hash >> 2 & ~(MAX_SIZE - 1))
	};
	return 0;
}

static int depart(struct opd_ksymbols *ksymbols, struct opd_ksymbol code, const char *name)
{
	int rc = -ENOMEM;

	if (ksymbols->departed.count >= MAX_DEPARTED)
		return 0;
	pthread_mutex_lock(&ksymbols->lock);
	if (op_vec_reserve(&ksymbols->departed, 1) == 0 && (code.name = strdup(name))) {
		ksymbols->departed.at[ksymbols->departed.count++] = code;
		rc = 0;
	}
	pthread_mutex_unlock(&ksymbols->lock);
	return rc;
}

int opd_ksymbols_record(struct opd_ksymbols *ksymbols, const struct perf_event_header *header)
{
	const struct record *record = (const void *)header;
	const char *name = opd_record_text(header, sizeof(*record));

	if (!name || record->address > UINT64_MAX - record->size)
		return -EBADMSG;
	if (!name[0] || !record->size || record->size > MAX_SIZE)
		return 0;

	const struct opd_ksymbol code = { .start = record->address, .size = record->size };
	const bool was_known = unload(ksymbols, &code);

	if (!(record->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
		return load(ksymbols, code, name);
	return was_known ? 0 : depart(ksymbols, code, name);
}

/* Names outlast their code by at least one era, which is far longer than a sync takes. */
static void enter_sampled(struct opd_ksymbols *ksymbols, struct opd_loaded_ksymbol *loaded)
{
	pthread_mutex_lock(&ksymbols->lock);
	if (ksymbols->sampled[ksymbols->era % 2].count >= MAX_SAMPLED)
		clear_sampled(&ksymbols->sampled[++ksymbols->era % 2]);

	struct opd_ksymbol *code =
		op_table_get(&ksymbols->sampled[ksymbols->era % 2], &loaded->offset);

	if (code && !code->name) {
		code->size = loaded->code.size;
		code->name = strdup(loaded->code.name);
	}
	if (code && code->name)
		loaded->era = ksymbols->era;
	pthread_mutex_unlock(&ksymbols->lock);
}

bool opd_ksymbols_place(struct opd_ksymbols *ksymbols, uint64_t address, uint64_t *offset)
{
	const size_t index = search(ksymbols, address);

	if (index == ksymbols->loaded.count || ksymbols->loaded.at[index].code.start > address)
		return false;

	struct opd_loaded_ksymbol *loaded = &ksymbols->loaded.at[index];

	if (loaded->era != ksymbols->era)
		enter_sampled(ksymbols, loaded);
	*offset = loaded->offset + (address - loaded->code.start);
	return true;
}

static bool describe(const struct opd_ksymbol *code, uint64_t place, struct opd_ksymbol_name *name)
{
	if (!code || !code->name || place - code->start >= code->size)
		return false;
	name->before = place - code->start;
	name->size = code->size;
	op_copy_text(name->text, sizeof(name->text), code->name);
	return true;
}

bool opd_ksymbols_name(struct opd_ksymbols *ksymbols, uint64_t offset,
		       struct opd_ksymbol_name *name)
{
	const uint64_t start = offset & ~(MAX_SIZE - 1);
	bool found = false;

	pthread_mutex_lock(&ksymbols->lock);
	for (size_t i = 0; !found && i < OP_COUNT_OF(ksymbols->sampled); i++)
		found = describe(op_table_find(&ksymbols->sampled[i], &start), offset, name);
	pthread_mutex_unlock(&ksymbols->lock);
	return found;
}

bool opd_ksymbols_name_departed(struct opd_ksymbols *ksymbols, uint64_t address,
				struct opd_ksymbol_name *name)
{
	bool found = false;

	pthread_mutex_lock(&ksymbols->lock);
	for (size_t i = 0; !found && i < ksymbols->departed.count; i++)
		found = describe(&ksymbols->departed.at[i], address, name);
	pthread_mutex_unlock(&ksymbols->lock);
	return found;
}
