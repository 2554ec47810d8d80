/*
 * The lines that are read, each as words with any blanks between:
 *
 *	slabinfo	NAME active_objs num_objs objsize objperslab pagesperslab : ...
 *	vmallocinfo	START-END size [CALLER+0x1/0x2 [[MODULE]]] [pages=N] flags...
 *	allocinfo	bytes calls FILE:LINE [[MODULE]] func:NAME ...
 *	meminfo		KEY: N kB
 *
 * Headings and further words are passed over. Any other line is counted as bad, and costs only
 * itself. Lines with the same tag add up.
 */
#include "proc.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "tables.h"

#define MAX_FILE ((size_t)256 << 20)
#define MAX_WORDS 24
#define TAG_SIZE 256

const struct mem_proc_names mem_proc_names[MEM_NR_PROC_POOLS] = {
	[MEM_SLAB] = { "slab", "/proc/slabinfo" },
	[MEM_VMALLOC] = { "vmalloc", "/proc/vmallocinfo" },
	[MEM_ALLOCINFO] = { "allocinfo", "/proc/allocinfo" },
};

struct words {
	char *at[MAX_WORDS];
	size_t count;
};

struct meminfo {
	uint64_t slab, reclaimable, unreclaimable, vmalloc;
};

/* The next line that has words and is no heading. */
static bool next_words(struct op_lines *lines, struct words *words)
{
	for (char *line; (line = op_next_line(lines));) {
		if (strcasestr(line, " version:"))
			continue;
		for (words->count = 0; line && words->count < MAX_WORDS;) {
			words->at[words->count] = strsep(&line, " \t");
			words->count += *words->at[words->count] != '\0';
		}
		if (words->count && *words->at[0] != '#')
			return true;
	}
	return false;
}

static bool parse_decimal(const char *word, uint64_t *value)
{
	char *end;

	*value = strtoull(word, &end, 10);
	return isdigit((unsigned char)*word) && !*end && *value < OPD_NO_VALUE.u;
}

/* What follows @prefix in the first word that begins so, or NULL. */
static const char *find_word(const struct words *words, const char *prefix)
{
	for (size_t i = 0; i < words->count; i++)
		if (strncasecmp(words->at[i], prefix, strlen(prefix)) == 0)
			return words->at[i] + strlen(prefix);
	return NULL;
}

static void hold(struct mem_pool_reading *pool, const char *tag, struct mem_amount amount,
		 uint64_t largest)
{
	if (!amount.bytes && !amount.count)
		return;
	if (pool->holdings.count >= MEM_MAX_TAGS && op_pool_find(&pool->tags, tag) < 0)
		tag = MEM_OVERFLOW;

	const int id = op_vec_reserve(&pool->holdings, 1) < 0 ? -1 : op_pool_add(&pool->tags, tag);

	if (id <= 0) {
		pool->nr_bad_lines++;
		return;
	}
	if ((size_t)id > pool->holdings.count)
		pool->holdings.at[pool->holdings.count++] = (struct mem_holding){ 0 };

	struct mem_holding *holding = &pool->holdings.at[id - 1];

	holding->amount.bytes += amount.bytes;
	holding->amount.count += amount.count;
	holding->largest = OP_MAX(holding->largest, largest);
}

/* A cache's name may have blanks, so the numbers are found from the colon that follows them. */
static bool take_cache(struct mem_pool_reading *pool, const struct words *words)
{
	const size_t nr_numbers = 5;
	size_t end = 0, used = 0;
	uint64_t count, size, bytes;
	char tag[TAG_SIZE] = "";

	while (end < words->count && strcmp(words->at[end], ":") != 0)
		end++;
	if (end <= nr_numbers || !parse_decimal(words->at[end - nr_numbers], &count) ||
	    !parse_decimal(words->at[end - nr_numbers + 2], &size) ||
	    __builtin_mul_overflow(count, size, &bytes))
		return false;
	for (size_t i = 0; i < end - nr_numbers && used < sizeof(tag); i++)
		used += (size_t)snprintf(tag + used, sizeof(tag) - used, "%s%s", i ? " " : "",
					 words->at[i]);
	hold(pool, tag, (struct mem_amount){ bytes, count }, size);
	return true;
}

/* An area without pages of its own, as from ioremap() or vmap(), takes addresses but no memory. */
static bool take_area(struct mem_pool_reading *pool, const struct words *words)
{
	const char *pages = find_word(words, "pages="), *module = find_word(words, "[");
	uint64_t size;
	char tag[TAG_SIZE] = "[unknown]";

	if (words->count < 2 || !strchr(words->at[0], '-') || !parse_decimal(words->at[1], &size))
		return false;
	if (!pages)
		return true;
	if (words->count < 3 || !parse_decimal(pages, &size) ||
	    __builtin_mul_overflow(size, (uint64_t)sysconf(_SC_PAGESIZE), &size))
		return false;
	if (!strchr(words->at[2], '='))
		snprintf(tag, sizeof(tag), "%.*s%s%s", (int)strcspn(words->at[2], "+"),
			 words->at[2], module ? " [" : "", module ? module : "");
	hold(pool, tag, (struct mem_amount){ size, 1 }, size);
	return true;
}

/* The kernel adds up its CPUs' counters without a lock, so a small sum can come out below zero. */
static bool take_alloc_tag(struct mem_pool_reading *pool, const struct words *words)
{
	const char *function = find_word(words, "func:"), *module = find_word(words, "[");
	const bool is_negative = *words->at[0] == '-';
	struct mem_amount amount;
	char tag[TAG_SIZE];

	if (words->count < 3 || !parse_decimal(words->at[0] + is_negative, &amount.bytes))
		return false;
	if (is_negative || !amount.bytes)
		return true;
	if (!parse_decimal(words->at[1], &amount.count))
		return false;
	snprintf(tag, sizeof(tag), "%s%s%s%s%s", function ? function : "", function ? " " : "",
		 words->at[2], module ? " [" : "", module ? module : "");
	hold(pool, tag, amount, 0);
	return true;
}

static void read_pool(struct mem_reading *reading, enum mem_proc_pool which,
		      bool (*take)(struct mem_pool_reading *pool, const struct words *words))
{
	struct mem_pool_reading *pool = &reading->pools[which];
	OP_AUTO_FREE char *text = NULL;
	struct op_error err;
	struct words words;

	pool->size = pool->unused = OPD_NO_VALUE.u;
	if (op_read_file(AT_FDCWD, mem_proc_names[which].path, MAX_FILE, &text, &err) < 0) {
		pool->error = err.code;
		return;
	}
	for (struct op_lines lines = { .rest = text }; next_words(&lines, &words);)
		pool->nr_bad_lines += !take(pool, &words);
	if (!pool->holdings.count)
		pool->error = ENODATA;
}

static struct meminfo read_meminfo(void)
{
	const uint64_t none = OPD_NO_VALUE.u;
	struct meminfo info = { none, none, none, none };
	OP_AUTO_FREE char *text = NULL;
	struct op_error err;
	struct words words;
	uint64_t kb;

	if (op_read_file(AT_FDCWD, "/proc/meminfo", MAX_FILE, &text, &err) < 0)
		return info;
	for (struct op_lines lines = { .rest = text }; next_words(&lines, &words);) {
		if (words.count < 2 || !parse_decimal(words.at[1], &kb) || kb > none >> 10)
			continue;
		if (strcasecmp(words.at[0], "Slab:") == 0)
			info.slab = kb << 10;
		else if (strcasecmp(words.at[0], "SReclaimable:") == 0)
			info.reclaimable = kb << 10;
		else if (strcasecmp(words.at[0], "SUnreclaim:") == 0)
			info.unreclaimable = kb << 10;
		else if (strcasecmp(words.at[0], "VmallocUsed:") == 0)
			info.vmalloc = kb << 10;
	}
	return info;
}

static void hold_total(struct mem_pool_reading *pool, const char *tag, uint64_t bytes)
{
	if (pool->error && bytes != OPD_NO_VALUE.u)
		hold(pool, tag, (struct mem_amount){ .bytes = bytes }, 0);
}

static void add_meminfo(struct mem_pool_reading *slab, struct mem_pool_reading *vmalloc)
{
	const struct meminfo info = read_meminfo();

	slab->size = info.slab;
	vmalloc->size = info.vmalloc;
	hold_total(slab, "[reclaimable caches]", info.reclaimable);
	hold_total(slab, "[unreclaimable caches]", info.unreclaimable);
	hold_total(vmalloc, "[all callers]", info.vmalloc);
	if (slab->error || slab->size == OPD_NO_VALUE.u)
		return;
	slab->unused = slab->size;
	op_vec_each(holding, &slab->holdings)
		slab->unused -= OP_MIN(slab->unused, holding->amount.bytes);
}

void mem_reading_take(struct mem_reading *reading)
{
	*reading = (struct mem_reading){ .time = op_now() };
	read_pool(reading, MEM_SLAB, take_cache);
	read_pool(reading, MEM_VMALLOC, take_area);
	read_pool(reading, MEM_ALLOCINFO, take_alloc_tag);
	add_meminfo(&reading->pools[MEM_SLAB], &reading->pools[MEM_VMALLOC]);
}

void mem_reading_free(struct mem_reading *reading)
{
	for (size_t i = 0; i < MEM_NR_PROC_POOLS; i++) {
		op_pool_free(&reading->pools[i].tags);
		op_vec_free(&reading->pools[i].holdings);
	}
}
