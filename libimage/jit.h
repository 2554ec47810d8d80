/*
 * What a JIT compiler has written about its code: a perf map or a jitdump, read as it grows.
 *
 * Unlike a binary, such a file is read in the collector itself. Both formats are flat, so nothing
 * in one points anywhere, and no number in one sizes an allocation. They pass once through a window
 * of fixed size. Names stay in the file until they are wanted.
 */
#ifndef LIBIMAGE_JIT_H
#define LIBIMAGE_JIT_H

#include <opscope/table.h>
#include <opscope/vec.h>

#define OPIMG_JIT_MAX_NAME 16000
#define OPIMG_JIT_MAX_CODES (512U << 10)

enum opimg_jit_format {
	OPIMG_JIT_MAP,
	OPIMG_JIT_DUMP
};

/* Times are by CLOCK_MONOTONIC. */
struct opimg_jit_code {
	uint64_t start;

	uint64_t since, until;
	uint64_t name_at; /* in the file */
	uint32_t name_size, name_hash;
	uint32_t size;
	uint32_t order; /* a later entry hides an earlier one */
};

struct opimg_jit_file {
	int fd;
	enum opimg_jit_format format;
	struct op_table codes;		       /* by start */
	OP_VEC(struct opimg_jit_code) retired; /* moved, unloaded or overwritten */
	uint32_t changes;		       /* goes up with every entry */
	const char *fault;		       /* the first thing found wrong, or NULL */
	uint64_t fault_at;		       /* its offset */

	uint64_t position;    /* all before it has been read */
	uint64_t fingerprint; /* of that part, to notice when it is written anew */
	uint64_t mtime;	      /* by the wall clock, as of then */
	uint64_t last_read;
	uint64_t horizon; /* code that was retired before this is of no more interest */
	bool is_in_long_line, is_swapped, has_own_clock;
};

/* What reading may still use. One is shared by all the files of a sync. */
struct opimg_jit_budget {
	size_t bytes, codes;
};

/* Takes @fd over. */
void opimg_jit_init(struct opimg_jit_file *file, int fd, enum opimg_jit_format format);
void opimg_jit_free(struct opimg_jit_file *file);

/* Passes over what a map holds now, which an earlier process left there. */
void opimg_jit_disown(struct opimg_jit_file *file);

/* Reads what is new. With @is_final its writer has gone, so a last line needs no line end. */
void opimg_jit_read(struct opimg_jit_file *file, bool is_final, struct opimg_jit_budget *budget);

/* Promises that no later query is about a time before @horizon. */
void opimg_jit_forget(struct opimg_jit_file *file, uint64_t horizon);

static inline size_t opimg_jit_count(const struct opimg_jit_file *file)
{
	return file->codes.count + file->retired.count;
}

/* What was at an address, at some time in [from, to]? */
struct opimg_jit_query {
	uint64_t address, from, to;
	size_t tag; /* the caller's */

	/* The answer, or NULL. It lasts until the file is next read. */
	const struct opimg_jit_file *file;
	const struct opimg_jit_code *code;
};

struct opimg_jit_terms {
	bool may_be_late; /* an entry written afterwards will do, if there is no other */
	uint64_t time;	  /* unless it is 0, all queries are about this time instead of their own */
};

/* Answers those of @queries, which are sorted by address, that have no answer yet. */
void opimg_jit_find(const struct opimg_jit_file *file, struct opimg_jit_query *queries,
		    size_t count, struct opimg_jit_terms terms);

/* False if the file no longer holds it. */
bool opimg_jit_name(const struct opimg_jit_file *file, const struct opimg_jit_code *code,
		    char name[OPIMG_JIT_MAX_NAME + 1]);

#endif
