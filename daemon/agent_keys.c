#include "daemon/agent_keys.h"

#include "daemon/host_sites.h"

#define ENTRY_BYTES 48 /* with its share of an index */

struct body {
	uint64_t key, type;

	uint32_t first, nr_words;
};

struct known_site {
	uint64_t key;
	uint32_t tid; /* 0 unless threads are separated */

	uint32_t site; /* held */
};

static struct opd_key_generation empty_generation(void)
{
	return (struct opd_key_generation){ .bodies = OP_MAP(struct body, first),
					    .sites = OP_MAP(struct known_site, site) };
}

void opd_agent_keys_init(struct opd_agent_keys *keys, struct opd_feature *feature,
			 struct opd_process *process)
{
	*keys = (struct opd_agent_keys){ feature, opd_process_hold(process),
					 opd_image_hold(process->app), empty_generation(),
					 empty_generation() };
}

void opd_agent_keys_age(struct opd_agent_keys *keys)
{
	op_table_each(struct known_site, known, &keys->older.sites)
		opd_host_release_site(&keys->feature->host, known->site);
	op_table_free(&keys->older.sites);
	op_table_free(&keys->older.bodies);
	op_vec_free(&keys->older.words);
	keys->older = keys->newer;
	keys->newer = empty_generation();
}

void opd_agent_keys_free(struct opd_agent_keys *keys)
{
	opd_agent_keys_age(keys);
	opd_agent_keys_age(keys);
	opd_image_release(keys->app);
	opd_process_release(keys->process);
}

static bool separates_threads(const struct opd_agent_keys *keys)
{
	return keys->feature->all->tally->settings->separate_thread;
}

/* @words are the flags and then the addresses. */
static uint32_t add_site(struct opd_agent_keys *keys, struct known_site wanted,
			 const uint64_t *words, size_t nr_words)
{
	struct known_site *known = op_table_get(&keys->newer.sites, &wanted);
	const struct opd_stack stack = {
		.pid = keys->process->pid,
		.tid = wanted.tid,
		.time = keys->feature->all->time,
		.addresses = words + 1,
		.depth = nr_words - 1,
		.flags = words[0] ? OPD_STACK_TRUNCATED : 0,
	};
	const enum opdb_cut cut =
		words[0] & OPA_STACK_NO_RULES ? OPDB_CUT_NO_RULES : OPDB_CUT_DEPTH;

	if (known && !known->site) {
		const size_t before = keys->feature->sites.bytes;

		known->site = opd_feature_hold_stack(keys->feature, keys->process, &stack, cut);
		/* Its new frames count too, or one agent's deep stacks could use up all sites. */
		keys->newer.bytes +=
			ENTRY_BYTES + OP_MAX(keys->feature->sites.bytes, before) - before;
	}
	return known ? known->site : 0;
}

static void keep_body(struct opd_key_generation *generation, const struct opd_agent_record *record)
{
	const struct body wanted = { .key = record->body[0], .type = record->type };
	const size_t nr_words = record->size / sizeof(uint64_t) - 1;

	if (op_vec_reserve(&generation->words, nr_words) < 0)
		return;

	struct body *body = op_table_get(&generation->bodies, &wanted);

	if (!body || body->nr_words)
		return;
	body->first = (uint32_t)generation->words.count;
	body->nr_words = (uint32_t)nr_words;
	memcpy(generation->words.at + body->first, record->body + 1, nr_words * sizeof(uint64_t));
	generation->words.count += nr_words;
	generation->bytes += ENTRY_BYTES + record->size;
}

bool opd_agent_keys_define(struct opd_agent_keys *keys, const struct opd_agent_record *record)
{
	if (record->type > OPA_STACK || record->size < 2 * sizeof(uint64_t) || !record->body[0] ||
	    (record->type == OPA_TEXT &&
	     !memchr(record->body + 1, 0, record->size - sizeof(uint64_t))))
		return false;
	if (record->type == OPA_STACK && !separates_threads(keys))
		add_site(keys, (struct known_site){ .key = record->body[0] }, record->body + 1,
			 record->size / sizeof(uint64_t) - 1);
	else
		keep_body(&keys->newer, record);
	return true;
}

static const uint64_t *find_body(const struct opd_agent_keys *keys, uint64_t key, uint64_t type,
				 size_t *nr_words)
{
	const struct opd_key_generation *generation = &keys->newer;
	const struct body wanted = { .key = key, .type = type };
	const struct body *body = op_table_find(&generation->bodies, &wanted);

	if (!body) {
		generation = &keys->older;
		body = op_table_find(&generation->bodies, &wanted);
	}
	*nr_words = body ? body->nr_words : 0;
	return body ? generation->words.at + body->first : NULL;
}

const char *opd_agent_keys_text(const struct opd_agent_keys *keys, uint64_t key)
{
	size_t nr_words;

	return key ? (const char *)find_body(keys, key, OPA_TEXT, &nr_words) : NULL;
}

uint32_t opd_agent_keys_site(struct opd_agent_keys *keys, uint64_t key, uint32_t tid)
{
	static const uint64_t no_stack[] = { 0 };
	const struct known_site wanted = { .key = key, .tid = separates_threads(keys) ? tid : 0 };
	const struct known_site *known = op_table_find(&keys->newer.sites, &wanted)
						 ?: op_table_find(&keys->older.sites, &wanted);
	size_t nr_words;

	if (known)
		return known->site;

	const uint64_t *words = find_body(keys, key, OPA_STACK, &nr_words);

	if (words)
		return add_site(keys, wanted, words, nr_words);
	return add_site(keys, (struct known_site){ .tid = wanted.tid }, no_stack, 1);
}
