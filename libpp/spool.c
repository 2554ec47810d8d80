/* The file is sorted runs, one after another, in this process's own layout. It has no name. */
#include "libpp/spool.h"

#include <fcntl.h>
#include <limits.h>

#include <opscope/file.h>

#define WORD sizeof(uint64_t)
#define HEAD_WORDS (sizeof(struct pp_record) / WORD)
#define RUN_WORDS ((size_t)2 << 20)
#define READ_WORDS 2048

struct pp_spool_entry {
	uint64_t time, rank;
	size_t at; /* in words */
};

struct run {
	uint64_t at, end;      /* of what is left of it in the file */
	uint64_t first, count; /* the part of the file that words holds */
	uint64_t words[READ_WORDS];
};

static const char *scratch_folder(void)
{
	const char *folder = getenv("TMPDIR");

	return folder && *folder ? folder : "/var/tmp";
}

static int fail_file(struct op_error *err)
{
	const int code = errno ?: EIO;

	return op_fail(err, code,
		       "cannot sort the spans in %s: %s; set TMPDIR to a folder with room",
		       scratch_folder(), strerror(code));
}

static FILE *open_scratch(void)
{
	char path[PATH_MAX];

	if (op_path(path, "%s/opscope-XXXXXX", scratch_folder()) < 0)
		return NULL;

	OP_AUTO_FD int fd = mkostemp(path, O_CLOEXEC);
	FILE *file = fd < 0 || unlink(path) < 0 ? NULL : fdopen(fd, "w");

	if (file)
		op_take_fd(&fd);
	return file;
}

static int compare_entries(const void *left, const void *right)
{
	const struct pp_spool_entry *a = left, *b = right;
	const int by_time = OP_COMPARE(a->time, b->time);

	return by_time ?: OP_COMPARE(a->rank, b->rank) ?: OP_COMPARE(a->at, b->at);
}

static const struct pp_record *record_at(const uint64_t *words)
{
	return (const void *)words;
}

static int spill(struct pp_spool *spool, struct op_error *err)
{
	const size_t nr_runs = spool->run_ends.count;
	const uint64_t end = (nr_runs ? spool->run_ends.at[nr_runs - 1] : 0) + spool->words.count;

	if (op_vec_push(&spool->run_ends, end) < 0)
		return op_nomem(err);
	if (!spool->file && !(spool->file = open_scratch()))
		return fail_file(err);
	op_vec_sort(&spool->entries, compare_entries);
	op_vec_each(entry, &spool->entries) {
		const struct pp_record *record = record_at(spool->words.at + entry->at);

		fwrite(record, WORD, HEAD_WORDS + record->nr_words, spool->file);
	}
	spool->words.count = spool->entries.count = 0;
	return fflush(spool->file) || ferror(spool->file) ? fail_file(err) : 0;
}

int pp_spool_add(struct pp_spool *spool, const struct pp_record *head, const void *words,
		 struct op_error *err)
{
	const size_t size = HEAD_WORDS + head->nr_words;

	if (spool->words.count + size > (spool->run_words ?: RUN_WORDS) && spool->words.count &&
	    spill(spool, err) < 0)
		return op_failure(err->code);

	const struct pp_spool_entry entry = { head->time, head->rank, spool->words.count };

	if (op_vec_reserve(&spool->words, size) < 0 || op_vec_push(&spool->entries, entry) < 0)
		return op_nomem(err);
	memcpy(spool->words.at + entry.at, head, sizeof(*head));
	memcpy(spool->words.at + entry.at + HEAD_WORDS, words, head->nr_words * WORD);
	spool->words.count += size;
	return 0;
}

static const struct pp_record *next_of(const struct run *run)
{
	return record_at(run->words + (run->at - run->first));
}

/* Makes sure that all of the next record is in memory. */
static int refill(struct run *run, FILE *file, struct op_error *err)
{
	if (run->first + run->count >= OP_MIN(run->at + HEAD_WORDS + PP_RECORD_WORDS, run->end))
		return 0;
	run->first = run->at;
	run->count = OP_MIN(run->end - run->at, READ_WORDS);

	const size_t size = (size_t)run->count * WORD;

	return op_read_at(fileno(file), run->words, size, run->at * WORD) == (ssize_t)size
		       ? 0
		       : fail_file(err);
}

static bool is_before(const struct run *a, const struct run *b)
{
	const struct pp_record *x = next_of(a), *y = next_of(b);
	const int order = OP_COMPARE(x->time, y->time) ?: OP_COMPARE(x->rank, y->rank);

	return (order ?: OP_COMPARE(a, b)) < 0;
}

static void sift_down(struct run **heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && is_before(heap[child + 1], heap[child]);
		if (!is_before(heap[child], heap[at]))
			break;

		struct run *parent = heap[at];

		heap[at] = heap[child];
		heap[child] = parent;
	}
}

static int merge(struct pp_spool *spool, int (*visit)(void *arg, const struct pp_record *record),
		 void *arg, struct op_error *err)
{
	size_t count = spool->run_ends.count;
	OP_AUTO_FREE struct run *runs = calloc(count, sizeof(*runs));
	OP_AUTO_FREE struct run **heap = calloc(count, sizeof(struct run *));

	if (!runs || !heap)
		return op_nomem(err);
	for (size_t i = 0; i < count; i++) {
		heap[i] = &runs[i];
		runs[i].at = i ? runs[i - 1].end : 0;
		runs[i].end = spool->run_ends.at[i];
		if (refill(&runs[i], spool->file, err) < 0)
			return op_failure(err->code);
	}
	for (size_t i = count / 2; i--;)
		sift_down(heap, count, i);
	while (count) {
		struct run *run = heap[0];
		const int rc = visit(arg, next_of(run));

		if (rc)
			return rc;
		run->at += HEAD_WORDS + next_of(run)->nr_words;
		if (run->at == run->end)
			heap[0] = heap[--count];
		else if (refill(run, spool->file, err) < 0)
			return op_failure(err->code);
		sift_down(heap, count, 0);
	}
	return 0;
}

int pp_spool_each(struct pp_spool *spool, int (*visit)(void *arg, const struct pp_record *record),
		  void *arg, struct op_error *err)
{
	if (spool->file) {
		if (spool->entries.count && spill(spool, err) < 0)
			return op_failure(err->code);
		return merge(spool, visit, arg, err);
	}
	op_vec_sort(&spool->entries, compare_entries);
	op_vec_each(entry, &spool->entries) {
		const int rc = visit(arg, record_at(spool->words.at + entry->at));

		if (rc)
			return rc;
	}
	return 0;
}

void pp_spool_free(struct pp_spool *spool)
{
	op_vec_free(&spool->words);
	op_vec_free(&spool->entries);
	op_vec_free(&spool->run_ends);
	if (spool->file)
		fclose(op_take(&spool->file));
}
