/* The part of the namer that asks opscope-inspect about files and the vdso. */
#ifndef DAEMON_NAMER_FILE_H
#define DAEMON_NAMER_FILE_H

#include <limits.h>

#include "daemon/child.h"
#include "daemon/namer.h"
#include "daemon/namer_question.h"

struct opd_file_namer {
	const struct op_log *log;
	const char *product; /* what a file that cannot be read is left without */
	char program[PATH_MAX];
	struct opd_child child;
	bool cannot_start; /* and we have said so */

	struct op_table culprits;  /* files that are not to be tried again */
	struct op_table too_large; /* files for which the child lacked memory */
	unsigned int timeout_ms;
	unsigned int stalls; /* in the recent past */
	uint64_t last_stall;
};

void opd_file_namer_init(struct opd_file_namer *namer, const struct op_log *log);
void opd_file_namer_free(struct opd_file_namer *namer);

int opd_file_identify(struct opd_file_namer *namer, const struct opd_binary *binary,
		      struct opd_identity *identity, struct op_error *err);
bool opd_file_lacks_symtab(struct opd_file_namer *namer, const struct opd_binary *binary);
int opd_file_lookup(struct opd_file_namer *namer, const struct opd_binary *binary,
		    struct opd_question *question, struct op_error *err);

/*
 * Adds a RULES reply about the first of @offsets, or more, to @rules; or nothing.
 * It is unchecked.
 */
int opd_file_rules(struct opd_file_namer *namer, const struct opd_binary *binary,
		   const uint64_t *offsets, size_t count, struct op_buf *rules,
		   struct op_error *err);

#endif
