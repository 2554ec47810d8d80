/* Finding the sessions that a profile spec names. */
#ifndef LIBPP_SESSIONS_H
#define LIBPP_SESSIONS_H

#include "libdb/reader.h"
#include "libop/log.h"
#include "libpp/spec.h"

/* Adds each of them to @reader, once, and its real path to @paths. Fails if there is none. */
int pp_sessions_open(struct opdb_reader *reader, const struct pp_spec *spec, struct pp_list *paths,
		     struct op_error *err);

/* Says so if an older run of operf in this folder is read in place of the daemon's samples. */
void pp_sessions_note_hidden(const struct pp_spec *spec, const struct op_log *log);

#endif
