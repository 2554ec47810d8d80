/*
 * The catalog: everything that counts, spans and gauges refer to by number.
 *
 * Each part is a set of fixed-size entries, and an entry's id is its place in the set. Members
 * called "string" are ids in the catalog's own pool, where 0 is "". A batch, a session's current
 * epoch and a reader each have a catalog; opdb_catalog_import() translates between them.
 */
#ifndef LIBDB_CATALOG_H
#define LIBDB_CATALOG_H

#include <opscope/buf.h>
#include <opscope/pool.h>
#include <opscope/table.h>

/* In place of a tgid, tid, CPU or event: not separated by it. */
#define OPDB_ALL UINT32_MAX

enum opdb_image_kind {
	OPDB_IMAGE_FILE,   /* offsets are file offsets */
	OPDB_IMAGE_KERNEL, /* "[kernel]"; offsets are from _stext */
	OPDB_IMAGE_MODULE, /* "[name]"; offsets are from its load address */
	OPDB_IMAGE_VDSO,   /* "[vdso]"; offsets are from its start */
	OPDB_IMAGE_ANON,   /* "[anon]"; offsets are addresses */
	OPDB_IMAGE_NONE,   /* "[unknown]", or code known by name alone */
	OPDB_IMAGE_MARKER, /* a frame that is no code: "[truncated]" */
};

#define OPDB_ANON "[anon]"
#define OPDB_UNKNOWN "[unknown]"
#define OPDB_IDLE "[idle]"
#define OPDB_TRUNCATED "[truncated]"

struct opdb_image {
	uint32_t kind;
	uint32_t path;	   /* string */
	uint32_t build_id; /* string, in hex */
	uint32_t digest;   /* string: tells images apart where the build-id cannot */
	uint64_t size;
};

enum {
	OPDB_EVENT_RATE = 1, /* period is samples a second */
	OPDB_EVENT_KERNEL = 2,
	OPDB_EVENT_USER = 4,
	OPDB_EVENT_DETAIL = 8, /* text reports leave it out unless it is asked for */
	OPDB_EVENT_MEAN = 16,  /* its weight for each sample is worth showing */
	OPDB_EVENT_NET = 32,   /* weights are signed changes; a higher period starts afresh */
	OPDB_EVENT_ARCS = 64,  /* its counts are no samples, but pairs of a caller and a callee */
};

/* The description of an event that came from a perf.data. */
#define OPDB_IMPORTED "Recorded by perf"
#define OPDB_BY_OPROFILE "Recorded by OProfile"

struct opdb_event {
	uint32_t name, mask, unit, description, feature; /* strings */
	uint32_t flags;
	uint64_t period; /* 0 if it has none */
};

/* Who was running. */
struct opdb_context {
	uint32_t app;	 /* string: the program's path, or "[kernel]", "[idle]", "[unknown]" */
	uint32_t thread; /* string: its name, if separated by thread */
	uint32_t cgroup; /* string: its path, or "" if that is not known */
	uint32_t tgid, tid, cpu;
};

/* A kind of span or gauge. */
struct opdb_table {
	uint32_t kind;			     /* enum opd_table_kind */
	uint32_t name, description, feature; /* strings */
	uint32_t fields;		     /* string: see libdb/rows.h */
};

/* Something known about the recording: "cpu", "mhz", "kernel", "host". */
struct opdb_fact {
	uint32_t key, value; /* strings */
};

/* The key of facts that every report repeats. There may be many. */
#define OPDB_NOTICE "notice"

enum opdb_part {
	OPDB_IMAGES,
	OPDB_EVENTS,
	OPDB_CONTEXTS,
	OPDB_TABLES,
	OPDB_FACTS,
	OPDB_NR_PARTS
};

struct opdb_catalog {
	struct op_pool strings;
	struct op_table parts[OPDB_NR_PARTS];
	uint64_t nr_skipped_ids; /* in all that was decoded into it, for opdb_ids_skip() */
};

void opdb_catalog_init(struct opdb_catalog *catalog);
void opdb_catalog_clear(struct opdb_catalog *catalog);
void opdb_catalog_free(struct opdb_catalog *catalog);

/* These give the entry's id, or -ENOMEM. One that was appended is not shared and may be changed. */
int opdb_catalog_add(struct opdb_catalog *catalog, enum opdb_part part, const void *entry);
int opdb_catalog_append(struct opdb_catalog *catalog, enum opdb_part part, const void *entry);

static inline uint32_t opdb_count_of(const struct opdb_catalog *catalog, enum opdb_part part)
{
	return catalog->parts[part].count;
}

static inline const char *opdb_text(const struct opdb_catalog *catalog, uint32_t string)
{
	return op_pool_text(&catalog->strings, string);
}

static inline struct opdb_image *opdb_image(const struct opdb_catalog *catalog, uint32_t id)
{
	return op_table_at(&catalog->parts[OPDB_IMAGES], id);
}

static inline struct opdb_event *opdb_event(const struct opdb_catalog *catalog, uint32_t id)
{
	return op_table_at(&catalog->parts[OPDB_EVENTS], id);
}

static inline struct opdb_context *opdb_context(const struct opdb_catalog *catalog, uint32_t id)
{
	return op_table_at(&catalog->parts[OPDB_CONTEXTS], id);
}

static inline struct opdb_table *opdb_table(const struct opdb_catalog *catalog, uint32_t id)
{
	return op_table_at(&catalog->parts[OPDB_TABLES], id);
}

/* The newest value recorded under @key, or NULL. */
const char *opdb_fact(const struct opdb_catalog *catalog, const char *key);

struct opdb_ids {
	uint32_t *at;
	size_t count, room;
};

/* In a translation: an id whose definition was lost to damage. */
#define OPDB_MISSING (UINT32_MAX - 1)

static inline uint32_t opdb_translate(const struct opdb_ids *ids, uint64_t id)
{
	return id < ids->count ? ids->at[id] : OPDB_MISSING;
}

/*
 * Maps the ids that went with a damaged block, those before @next, to @id. Each takes memory and no
 * room in a file, so they are added up in *nr_skipped. Returns 0, -ENOMEM or -EBADMSG.
 */
int opdb_ids_skip(struct opdb_ids *ids, uint64_t next, uint32_t id, uint64_t *nr_skipped);

/* Where @id's translation goes, which is OPDB_MISSING at first. NULL when out of memory. */
uint32_t *opdb_ids_slot(struct opdb_ids *ids, size_t id);

/* For each id in one catalog, the id of the same thing in another. A zeroed one is empty. */
struct opdb_translation {
	struct opdb_ids strings;
	struct opdb_ids parts[OPDB_NR_PARTS];
};

void opdb_translation_clear(struct opdb_translation *translation);
void opdb_translation_free(struct opdb_translation *translation);

/* Adds to @to what @from has beyond the ids that @translation covers. Returns 0 or -ENOMEM. */
int opdb_catalog_import(struct opdb_catalog *to, const struct opdb_catalog *from,
			struct opdb_translation *translation);

/* These add one thing alone, unless @translation has it. They give its id in @to, or -ENOMEM. */
int opdb_catalog_copy_string(struct opdb_catalog *to, const struct opdb_catalog *from,
			     struct opdb_translation *translation, uint32_t id);
int opdb_catalog_copy(struct opdb_catalog *to, const struct opdb_catalog *from,
		      struct opdb_translation *translation, enum opdb_part part, uint32_t id);

/* How much of a catalog has been written out. */
struct opdb_mark {
	uint32_t strings;
	uint32_t parts[OPDB_NR_PARTS];
};

/* Writes the entries after @mark, and moves @mark past them. */
void opdb_catalog_encode(const struct opdb_catalog *catalog, struct opdb_mark *mark,
			 struct op_buf *out);

/* Reads what opdb_catalog_encode() wrote into @to. Returns 0, -ENOMEM or -EBADMSG. */
int opdb_catalog_decode(struct opdb_catalog *to, struct opdb_translation *translation,
			struct op_cursor *in);

/* A process, thread or CPU as OProfile writes it: its number, or "all". */
const char *opdb_format_id(char text[16], uint32_t id);

#endif
