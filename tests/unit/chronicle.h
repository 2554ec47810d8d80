/*
 * A history whose every sync is a known function of its number, so that any window of any
 * compaction of it can be checked.
 */
#ifndef TESTS_CHRONICLE_H
#define TESTS_CHRONICLE_H

#include "libdb/compact.h"
#include "libdb/reader.h"
#include "libdb/writer.h"

#define CHRONICLE_SESSION "data/samples/current"
#define CHRONICLE_START (20000 * OPDB_DAY)

struct chronicle {
	struct opdb_session_dir dir;
	struct opdb_writer *writer;
	struct opdb_budget budget;
	struct opdb_window window; /* the last one */
	uint64_t next_sync;
	uint64_t spans_a_sync;
};

/* Goes on from what is stored, without limits until its budget is changed. */
void chronicle_open(struct chronicle *chronicle);
void chronicle_close(struct chronicle *chronicle);

/* Fills @batch with the next sync. Once that is stored, count it in next_sync. */
void chronicle_fill(struct chronicle *chronicle, struct opdb_batch *batch, uint64_t length);

/* Seals if it is due, and commits. After a failure the same sync comes again. */
int chronicle_sync(struct chronicle *chronicle, uint64_t length);
int chronicle_compact(struct chronicle *chronicle);

struct chronicle_summary {
	uint64_t first_sync, end_sync, windows;
	uint64_t spans, dropped_spans;
	uint64_t oldest_span; /* its sync */
};

struct opdb_reader *chronicle_read(struct opdb_choice choice);
/* Checks every window, and that no sync is missing between them or there twice. Frees @reader. */
struct chronicle_summary chronicle_check(struct opdb_reader *reader);

static inline struct chronicle_summary chronicle_check_all(void)
{
	return chronicle_check(chronicle_read((struct opdb_choice){ 0 }));
}

#endif
