/*
 * What a commit adds to the catalog is stored as, in uints:
 *
 *	first id, count, and that many texts		the strings
 *	number of parts
 *	first id, count, width, count * width values	for each part
 *
 * The values are an entry's members in order. A reader ignores parts and members beyond its own,
 * and takes those that are absent as 0. First ids let it go on past a commit that is damaged.
 */
#include "libdb/catalog.h"

/* Those of many epochs. It bounds what forged first ids can make us allocate. */
#define MAX_SKIPPED_IDS (UINT64_C(1) << 22)

union entry {
	struct opdb_image image;
	struct opdb_event event;
	struct opdb_context context;
	struct opdb_table table;
	struct opdb_fact fact;
};

/* One letter a member: 's' is a string, 'w' a 32-bit word and 'q' a 64-bit one. */
static const struct {
	const char *members;
	uint32_t size;
} layouts[OPDB_NR_PARTS] = {
	[OPDB_IMAGES] = { "wsssq", sizeof(struct opdb_image) },
	[OPDB_EVENTS] = { "ssssswq", sizeof(struct opdb_event) },
	[OPDB_CONTEXTS] = { "ssswww", sizeof(struct opdb_context) },
	[OPDB_TABLES] = { "wssss", sizeof(struct opdb_table) },
	[OPDB_FACTS] = { "ss", sizeof(struct opdb_fact) },
};

_Static_assert(sizeof(struct opdb_image) == 24 && sizeof(struct opdb_event) == 32 &&
		       sizeof(struct opdb_context) == 24 && sizeof(struct opdb_table) == 20,
	       "entries are as the layouts say, without padding");

#define MAX_MEMBERS 8

static size_t unpack_entry(enum opdb_part part, const char *entry, uint64_t values[MAX_MEMBERS])
{
	size_t count = 0;

	for (const char *member = layouts[part].members; *member; member++, count++) {
		uint32_t word;

		if (*member == 'q') {
			memcpy(&values[count], entry, sizeof(*values));
			entry += sizeof(*values);
			continue;
		}
		memcpy(&word, entry, sizeof(word));
		entry += sizeof(word);
		values[count] = word;
	}
	return count;
}

/*
 * Adds an entry of another catalog to @to.
 * Gives its id, -ENOMEM, or -ENOENT if a string is lost.
 */
static int add_foreign(struct opdb_catalog *to, const struct opdb_translation *translation,
		       enum opdb_part part, const uint64_t values[MAX_MEMBERS])
{
	union entry entry;
	char *at = (char *)&entry;

	for (const char *member = layouts[part].members; *member; member++, values++) {
		uint32_t word = (uint32_t)*values;

		if (*member == 'q') {
			at = mempcpy(at, values, sizeof(*values));
			continue;
		}
		if (*member == 's') {
			word = opdb_translate(&translation->strings, *values);
			if (word == OPDB_MISSING)
				return -ENOENT;
		}
		at = mempcpy(at, &word, sizeof(word));
	}
	return opdb_catalog_add(to, part, &entry);
}

static int adopt_entry(struct opdb_catalog *to, struct opdb_translation *translation,
		       enum opdb_part part, const uint64_t values[MAX_MEMBERS])
{
	int id = add_foreign(to, translation, part, values);

	if (id == -ENOENT)
		return op_vec_push(&translation->parts[part], OPDB_MISSING);
	return id < 0 ? id : op_vec_push(&translation->parts[part], (uint32_t)id);
}

static int adopt_string(struct opdb_catalog *to, struct opdb_translation *translation,
			const char *text, size_t size)
{
	int id = op_pool_add_n(&to->strings, text, size);

	return id < 0 ? id : op_vec_push(&translation->strings, (uint32_t)id);
}

void opdb_catalog_init(struct opdb_catalog *catalog)
{
	*catalog = (struct opdb_catalog){ 0 };
	for (size_t part = 0; part < OPDB_NR_PARTS; part++)
		catalog->parts[part].key_size = catalog->parts[part].entry_size =
			layouts[part].size;
}

void opdb_catalog_clear(struct opdb_catalog *catalog)
{
	op_pool_clear(&catalog->strings);
	for (size_t part = 0; part < OPDB_NR_PARTS; part++)
		op_table_clear(&catalog->parts[part]);
}

void opdb_catalog_free(struct opdb_catalog *catalog)
{
	op_pool_free(&catalog->strings);
	for (size_t part = 0; part < OPDB_NR_PARTS; part++)
		op_table_free(&catalog->parts[part]);
}

int opdb_catalog_add(struct opdb_catalog *catalog, enum opdb_part part, const void *entry)
{
	const void *kept = op_table_get(&catalog->parts[part], entry);

	return kept ? (int)op_table_id(&catalog->parts[part], kept) : -ENOMEM;
}

int opdb_catalog_append(struct opdb_catalog *catalog, enum opdb_part part, const void *entry)
{
	const void *kept = op_table_append(&catalog->parts[part], entry);

	return kept ? (int)op_table_id(&catalog->parts[part], kept) : -ENOMEM;
}

const char *opdb_fact(const struct opdb_catalog *catalog, const char *key)
{
	const char *value = NULL;

	op_table_each(const struct opdb_fact, fact, &catalog->parts[OPDB_FACTS])
		if (strcmp(opdb_text(catalog, fact->key), key) == 0)
			value = opdb_text(catalog, fact->value);
	return value;
}

static int fill(struct opdb_ids *ids, uint64_t count, uint32_t id)
{
	while (ids->count < count)
		if (op_vec_push(ids, id) < 0)
			return -ENOMEM;
	return 0;
}

int opdb_ids_skip(struct opdb_ids *ids, uint64_t next, uint32_t id, uint64_t *nr_skipped)
{
	if (next < ids->count || next - ids->count > MAX_SKIPPED_IDS - *nr_skipped)
		return -EBADMSG;
	*nr_skipped += next - ids->count;
	return fill(ids, next, id);
}

uint32_t *opdb_ids_slot(struct opdb_ids *ids, size_t id)
{
	return id < ids->count || fill(ids, id + 1, OPDB_MISSING) == 0 ? &ids->at[id] : NULL;
}

void opdb_translation_clear(struct opdb_translation *translation)
{
	translation->strings.count = 0;
	for (size_t part = 0; part < OPDB_NR_PARTS; part++)
		translation->parts[part].count = 0;
}

void opdb_translation_free(struct opdb_translation *translation)
{
	op_vec_free(&translation->strings);
	for (size_t part = 0; part < OPDB_NR_PARTS; part++)
		op_vec_free(&translation->parts[part]);
}

int opdb_catalog_import(struct opdb_catalog *to, const struct opdb_catalog *from,
			struct opdb_translation *translation)
{
	while (translation->strings.count < op_pool_count(&from->strings)) {
		const char *text = opdb_text(from, (uint32_t)translation->strings.count);

		if (adopt_string(to, translation, text, strlen(text)) < 0)
			return -ENOMEM;
	}
	for (enum opdb_part part = 0; part < OPDB_NR_PARTS; part++) {
		const struct op_table *entries = &from->parts[part];

		for (size_t id = translation->parts[part].count; id < entries->count; id++) {
			uint64_t values[MAX_MEMBERS] = { 0 };

			unpack_entry(part, op_table_at(entries, (uint32_t)id), values);
			if (adopt_entry(to, translation, part, values) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

int opdb_catalog_copy_string(struct opdb_catalog *to, const struct opdb_catalog *from,
			     struct opdb_translation *translation, uint32_t id)
{
	uint32_t *slot = opdb_ids_slot(&translation->strings, id);

	if (!slot || *slot != OPDB_MISSING)
		return slot ? (int)*slot : -ENOMEM;

	const int added = op_pool_add(&to->strings, opdb_text(from, id));

	if (added >= 0)
		*slot = (uint32_t)added;
	return added;
}

int opdb_catalog_copy(struct opdb_catalog *to, const struct opdb_catalog *from,
		      struct opdb_translation *translation, enum opdb_part part, uint32_t id)
{
	uint32_t *slot = opdb_ids_slot(&translation->parts[part], id);

	if (!slot || *slot != OPDB_MISSING)
		return slot ? (int)*slot : -ENOMEM;

	uint64_t values[MAX_MEMBERS] = { 0 };
	const size_t width = unpack_entry(part, op_table_at(&from->parts[part], id), values);

	for (size_t i = 0; i < width; i++)
		if (layouts[part].members[i] == 's' &&
		    opdb_catalog_copy_string(to, from, translation, (uint32_t)values[i]) < 0)
			return -ENOMEM;

	const int added = add_foreign(to, translation, part, values);

	if (added >= 0)
		*slot = (uint32_t)added;
	return added;
}

void opdb_catalog_encode(const struct opdb_catalog *catalog, struct opdb_mark *mark,
			 struct op_buf *out)
{
	op_put_uint(out, mark->strings);
	op_put_uint(out, op_pool_count(&catalog->strings) - mark->strings);
	while (mark->strings < op_pool_count(&catalog->strings))
		op_put_text(out, opdb_text(catalog, mark->strings++));

	op_put_uint(out, OPDB_NR_PARTS);
	for (enum opdb_part part = 0; part < OPDB_NR_PARTS; part++) {
		const struct op_table *entries = &catalog->parts[part];

		op_put_uint(out, mark->parts[part]);
		op_put_uint(out, entries->count - mark->parts[part]);
		op_put_uint(out, strlen(layouts[part].members));
		while (mark->parts[part] < entries->count) {
			uint64_t values[MAX_MEMBERS];
			size_t width = unpack_entry(part, op_table_at(entries, mark->parts[part]++),
						    values);

			for (size_t i = 0; i < width; i++)
				op_put_uint(out, values[i]);
		}
	}
}

static int decode_strings(struct opdb_catalog *to, struct opdb_translation *translation,
			  struct op_cursor *in)
{
	uint64_t first = op_get_uint(in), count = op_get_uint(in);
	int rc = first && !translation->strings.count ? adopt_string(to, translation, "", 0) : 0;

	if (rc == 0)
		rc = opdb_ids_skip(&translation->strings, first, OPDB_MISSING, &to->nr_skipped_ids);
	for (; rc == 0 && count && !in->failed; count--) {
		size_t size;
		const char *text = op_get_text(in, &size);

		rc = adopt_string(to, translation, text, size);
	}
	return rc;
}

static int decode_part(struct opdb_catalog *to, struct opdb_translation *translation, uint64_t part,
		       struct op_cursor *in)
{
	uint64_t first = op_get_uint(in), count = op_get_uint(in), width = op_get_uint(in);
	bool known = part < OPDB_NR_PARTS;
	int rc = known ? opdb_ids_skip(&translation->parts[part], first, OPDB_MISSING,
				       &to->nr_skipped_ids)
		       : 0;

	for (; rc == 0 && count && width; count--) {
		uint64_t values[MAX_MEMBERS] = { 0 };

		op_get_record(in, width, values, MAX_MEMBERS);
		if (in->failed)
			break;
		if (known)
			rc = adopt_entry(to, translation, (enum opdb_part)part, values);
	}
	return rc;
}

int opdb_catalog_decode(struct opdb_catalog *to, struct opdb_translation *translation,
			struct op_cursor *in)
{
	int rc = decode_strings(to, translation, in);
	uint64_t nr_parts = op_get_uint(in);

	for (uint64_t part = 0; rc == 0 && part < nr_parts && !in->failed; part++)
		rc = decode_part(to, translation, part, in);
	return rc == 0 && in->failed ? -EBADMSG : rc;
}

const char *opdb_format_id(char text[16], uint32_t id)
{
	snprintf(text, 16, "%u", id);
	return id == OPDB_ALL ? "all" : text;
}
