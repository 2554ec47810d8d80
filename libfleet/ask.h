/* Asking a fleet a question, and getting the answer as a reader. */
#ifndef LIBFLEET_ASK_H
#define LIBFLEET_ASK_H

#include "libdb/reader.h"
#include "libfleet/client.h"
#include "libfleet/question.h"

/* What a reader has no place for. A zeroed one is empty, and both lists are the caller's. */
struct fleet_answer {
	struct opdb_ids hosts;	/* strings, each once; none if no window matched */
	struct opdb_ids groups; /* by context: a string, the host or the label's value */
	size_t nr_counts;
	double seconds; /* the lengths of all windows, added up */
};

/* @reader is new. It gets a commit for each set of events that were recorded together. */
int fleet_ask(struct fleet_client *client, const struct fleet_question *question,
	      struct opdb_reader *reader, struct fleet_answer *answer, struct op_error *err);

void fleet_answer_free(struct fleet_answer *answer);

#endif
