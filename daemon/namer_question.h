/* A call of opd_namer_lookup(), as the parts of the namer work through it. */
#ifndef DAEMON_NAMER_QUESTION_H
#define DAEMON_NAMER_QUESTION_H

#include <opscope/base.h>

#include "libdb/data.h"

struct opd_question {
	const uint64_t *offsets; /* those that no range has covered yet */
	size_t count;
	uint64_t floor; /* where the last range ended */
	int (*found)(void *arg, const struct opdb_name *name);
	void *arg;
};

static inline bool opd_name_covers(const struct opdb_name *name, uint64_t offset)
{
	return offset >= name->start && offset - name->start < name->size;
}

/* Passes on a range that covers the first offset, and gives the result of that. */
static inline int opd_question_answer(struct opd_question *question, const struct opdb_name *name)
{
	while (question->count && opd_name_covers(name, question->offsets[0])) {
		question->offsets++;
		question->count--;
	}
	question->floor = name->start + name->size;
	return question->found(question->arg, name);
}

/* What stands for the link address where that is not known. */
static inline uint64_t opd_bare_address(uint64_t offset)
{
	return opdb_is_data(offset) ? offset - OPDB_DATA : offset;
}

/* Answers for the first offset with a gap of one byte, which hides nothing that comes later. */
static inline int opd_question_pass(struct opd_question *question)
{
	uint64_t offset = question->offsets[0];
	struct opdb_name gap = { .kind = OPDB_NAME_GAP,
				 .start = offset,
				 .size = 1,
				 .address = opd_bare_address(offset),
				 .text = "" };

	return opd_question_answer(question, &gap);
}

#endif
