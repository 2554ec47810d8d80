/*
 * OProfile's sessions, turned into batches.
 * Reports read those from memory; opimport stores them.
 */
#ifndef LIBPP_OPROFILE_H
#define LIBPP_OPROFILE_H

#include <opscope/error.h>

#include "libdb/batch.h"
#include "libpp/spec.h"

/* Whether @dir is one session, such as samples/current, that has OProfile's folders. */
bool pp_is_oprofile_session(const char *dir);

/*
 * Fills @batch, which is empty, naming its code from the binaries that @spec leads to. What is
 * missing, changed or damaged is left out and told in OPDB_NOTICE facts. Fails with ENOENT if there
 * are no sample files, and with EBADMSG if none can be read.
 */
int pp_oprofile_read(struct opdb_batch *batch, const char *dir, const struct pp_spec *spec,
		     struct op_error *err);

/* Sets what the headers of version 0x13 said of an event, if it was read from such files. */
void pp_oprofile_code(const struct opdb_catalog *catalog, const char *event, uint32_t *cpu_type,
		      uint32_t *code);

#endif
