/*
 * Filling a reader from memory, for counts that were added up elsewhere. The caller adds to the
 * reader's catalog, frames and losses itself, and adds no session.
 */
#ifndef LIBDB_HELD_H
#define LIBDB_HELD_H

#include "libdb/reader.h"

/* All give 0 or -ENOMEM. */

/* Begins a commit between two times of CLOCK_REALTIME. It has the losses added since the last. */
int opdb_hold_commit(struct opdb_reader *reader, uint64_t start, uint64_t end);

/* Says that the last commit had so many samples of @event, held or not. Image 0 must exist. */
int opdb_hold_total(struct opdb_reader *reader, uint32_t event, uint64_t samples);

/* Counts of one image and event are best added side by side. They follow their total. */
int opdb_hold_count(struct opdb_reader *reader, const struct opdb_count *count);

/* Call it before opdb_reader_load_names(). */
int opdb_hold_name(struct opdb_reader *reader, const struct opdb_name *name);

#endif
