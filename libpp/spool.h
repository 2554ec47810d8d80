/* Sorts more records than fit in memory, through a temporary file. */
#ifndef LIBPP_SPOOL_H
#define LIBPP_SPOOL_H

#include <opscope/error.h>
#include <opscope/vec.h>

#define PP_RECORD_WORDS 128 /* at most */

/* Records come out by time, and then by rank. */
struct pp_record {
	uint64_t time, rank;
	uint32_t tag, nr_words; /* the tag and the words are the caller's */
	uint64_t words[];
};

/* A zeroed one is empty. */
struct pp_spool {
	size_t run_words; /* how much it holds in memory; 0 for 16 MB */
	OP_VEC(uint64_t) words;
	OP_VEC(struct pp_spool_entry) entries;
	OP_VEC(uint64_t) run_ends; /* in the file, in words */
	FILE *file;
};

int pp_spool_add(struct pp_spool *spool, const struct pp_record *head, const void *words,
		 struct op_error *err);

/* Any number of times. Stops at, and returns, the first non-zero result of @visit. */
int pp_spool_each(struct pp_spool *spool, int (*visit)(void *arg, const struct pp_record *record),
		  void *arg, struct op_error *err);
void pp_spool_free(struct pp_spool *spool);

#endif
