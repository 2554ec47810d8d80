#include "libpp/pairing.h"

#include <ctype.h>
#include <inttypes.h>

#include <opscope/buf.h>
#include <opscope/file.h>
#include <opscope/text.h>

#include "libpp/demangle.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define RUST_HASH 16 /* digits */

enum form {
	SAME_PLACE,
	SAME_NAME,
	UNNUMBERED, /* f.isra, libz.so.1 */
	SAME_PIECE, /* f or f.cold, libz.so */
	LAST_RESORT,
	NR_FORMS
};

struct entry {
	struct pp_candidate *candidate;
	uint32_t key;
};

struct pairer {
	struct pp_candidates *candidates;
	void (*put_key)(struct pairer *pairer, const struct pp_candidate *candidate,
			enum form form);
	struct op_buf key; /* empty if the candidate has no such form */
	struct op_pool keys;
	struct pp_demangler demangler;
	OP_VEC(struct entry) entries;
};

static void drop_pairer(struct pairer *pairer)
{
	op_buf_free(&pairer->key);
	op_pool_free(&pairer->keys);
	pp_demangler_free(&pairer->demangler);
	op_vec_free(&pairer->entries);
}

static void put(struct op_buf *key, const char *text)
{
	op_put_bytes(key, text, strlen(text));
}

/* The length of a version at @at, which is not the start of a name: "-2.31", ".6", "3.11". */
static size_t version_length(const char *at)
{
	const bool is_set_off = strchr("-.", *at);
	size_t size = is_set_off;

	if (*at == '-' && strspn(at + 1, HEX) == RUST_HASH)
		return 1 + RUST_HASH;
	if (!isdigit((unsigned char)at[size]))
		return 0;
	size += strspn(at + size, DIGITS);

	const size_t first = size;

	while (at[size] == '.' && isdigit((unsigned char)at[size + 1]))
		size += 1 + strspn(at + size + 1, DIGITS);
	return is_set_off || size > first ? size : 0;
}

static void put_unversioned(struct op_buf *key, const char *name, bool keep_major)
{
	for (const char *at = name; *at;) {
		const size_t size = at == name ? 0 : version_length(at);

		if (!size || keep_major)
			op_put_bytes(key, at, size ? 1 + strspn(at + 1, DIGITS) : 1);
		at += size ?: 1;
	}
}

static void put_path_key(struct pairer *pairer, const struct pp_candidate *candidate,
			 enum form form)
{
	const char *name = op_basename(candidate->name);

	if (candidate->is_exact && form != SAME_PLACE && form != LAST_RESORT)
		return;
	if (form == SAME_PLACE || form == SAME_NAME)
		put(&pairer->key, form == SAME_PLACE ? candidate->name : name);
	else if (form != LAST_RESORT)
		put_unversioned(&pairer->key, name, form == UNNUMBERED);
	else if (candidate->is_sole_app)
		put(&pairer->key, "/");
}

static const struct suffix {
	const char *text;
	bool is_piece; /* of a function, where the others are copies of the whole */
} suffixes[] = {
	{ ".cold", true },    { ".part", true },	{ ".isra", false },
	{ ".llvm", false },   { ".constprop", false },	{ ".lto_priv", false },
	{ ".__uniq", false }, { ".localalias", false }, { ".specialized", false },
};

static const struct suffix *suffix_at(const char *at)
{
	for (size_t i = 0; *at == '.' && i < OP_COUNT_OF(suffixes); i++)
		if (op_starts_with(at, suffixes[i].text) &&
		    strchr(".", at[strlen(suffixes[i].text)]))
			return &suffixes[i];
	return NULL;
}

/* Where the compiler's suffixes begin, or the end. A nested function is "f.0". */
static const char *find_suffixes(const char *name)
{
	const char *at = name + (*name != '\0');

	while (*at && !suffix_at(at) && !(*at == '.' && !at[strspn(at, "." DIGITS)]))
		at++;
	return at;
}

/* Demangling drops Rust's hashes, of either scheme. Perf maps have them in plain text. */
static void put_stem(struct pairer *pairer, const char *name, size_t size)
{
	OP_AUTO_FREE char *stem = strndup(name, size);
	const size_t hash = strlen("::h") + RUST_HASH;

	if (!stem) {
		pairer->key.failed = true;
		return;
	}

	const char *plain = pp_demangle(&pairer->demangler, PP_DEMANGLE_NORMAL, stem);

	size = strlen(plain);
	if (size > hash && op_starts_with(plain + size - hash, "::h") &&
	    strspn(plain + size - RUST_HASH, HEX) == RUST_HASH)
		size -= hash;
	op_put_bytes(&pairer->key, plain, size);
}

static void put_function_key(struct pairer *pairer, const struct pp_candidate *candidate,
			     enum form form)
{
	char place[sizeof("0123456789abcdef ")];

	if (form == SAME_PLACE) {
		snprintf(place, sizeof(place), "%" PRIx64 " ", candidate->offset);
		put(&pairer->key, place);
	}
	if (form == SAME_PLACE || form == SAME_NAME) {
		put(&pairer->key, candidate->name);
		return;
	}

	const char *at = find_suffixes(candidate->name);

	put_stem(pairer, candidate->name, (size_t)(at - candidate->name));
	for (; *at && form != LAST_RESORT; at++) {
		const struct suffix *suffix = suffix_at(at);

		if (suffix && (form == UNNUMBERED || suffix->is_piece))
			put(&pairer->key, suffix->text);
	}
}

static bool is_taken(const struct entry *entry)
{
	return entry->candidate->partner != PP_NONE;
}

static int compare_keys(const struct entry *x, const struct entry *y)
{
	return OP_COMPARE(x->candidate->group, y->candidate->group) ?: OP_COMPARE(x->key, y->key);
}

static int compare_entries(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;

	return compare_keys(x, y) ?: OP_COMPARE(is_taken(x), is_taken(y))
		       ?: OP_COMPARE(x->candidate->side, y->candidate->side)
		       ?: OP_COMPARE(x->candidate->offset, y->candidate->offset)
		       ?: OP_COMPARE(x->candidate, y->candidate);
}

static int heaviest_first(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;

	return OP_COMPARE(y->candidate->weight, x->candidate->weight) ?: compare_entries(a, b);
}

/*
 * Pairs entries that have one key. Static functions of one name keep their order in a rebuild.
 * Among other rivals, like weights are paired, which invents the least change.
 */
static void pair_run(const struct pairer *pairer, struct entry *run, size_t count, enum form form)
{
	size_t left[PP_NR_SIDES] = { 0 };

	for (size_t i = 0; i < count; i++)
		left[run[i].candidate->side] += !is_taken(&run[i]);
	/* Beside an f that has its partner, f.cold is not f.part.0. */
	if (form == LAST_RESORT && left[PP_OLD] + left[PP_NEW] < count)
		return;

	struct entry *others = run + left[PP_OLD];

	if (form != SAME_NAME || left[PP_OLD] != left[PP_NEW] || !run->candidate->offset) {
		qsort(run, left[PP_OLD], sizeof(*run), heaviest_first);
		qsort(others, left[PP_NEW], sizeof(*run), heaviest_first);
	}
	for (size_t i = 0; i < OP_MIN(left[PP_OLD], left[PP_NEW]); i++) {
		struct pp_candidate *x = run[i].candidate, *y = others[i].candidate;

		x->partner = (uint32_t)(y - pairer->candidates->at);
		y->partner = (uint32_t)(x - pairer->candidates->at);
		x->is_guess = y->is_guess = left[PP_OLD] > 1 || left[PP_NEW] > 1;
	}
}

static int list_entries(struct pairer *pairer, enum form form)
{
	pairer->entries.count = 0;
	op_pool_clear(&pairer->keys);
	op_vec_each(candidate, pairer->candidates) {
		if (candidate->partner != PP_NONE && form != LAST_RESORT)
			continue;
		op_buf_clear(&pairer->key);
		pairer->put_key(pairer, candidate, form);
		if (pairer->key.failed)
			return -ENOMEM;
		if (!pairer->key.size)
			continue;

		const int key = op_pool_add_n(&pairer->keys, (const char *)pairer->key.bytes,
					      pairer->key.size);

		if (key < 0 ||
		    op_vec_push(&pairer->entries, (struct entry){ candidate, (uint32_t)key }) < 0)
			return -ENOMEM;
	}
	op_vec_sort(&pairer->entries, compare_entries);
	return 0;
}

static int pair(struct pairer *pairer)
{
	op_vec_each(candidate, pairer->candidates)
		candidate->partner = PP_NONE;
	for (enum form form = 0; form < NR_FORMS; form++) {
		if (list_entries(pairer, form) < 0)
			return -ENOMEM;

		struct entry *entries = pairer->entries.at;

		for (size_t first = 0, end = 0; first < pairer->entries.count; first = end) {
			while (end < pairer->entries.count &&
			       compare_keys(&entries[first], &entries[end]) == 0)
				end++;
			pair_run(pairer, entries + first, end - first, form);
		}
	}
	return 0;
}

int pp_pair_paths(struct pp_candidates *candidates)
{
	OP_AUTO(drop_pairer) struct pairer pairer = { candidates, .put_key = put_path_key };

	return pair(&pairer);
}

int pp_pair_functions(struct pp_candidates *candidates)
{
	OP_AUTO(drop_pairer) struct pairer pairer = { candidates, .put_key = put_function_key };

	return pair(&pairer);
}
