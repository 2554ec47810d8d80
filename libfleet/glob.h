/* Globs as SQL conditions. They match bytes, as fnmatch() does for a report of one machine. */
#ifndef LIBFLEET_GLOB_H
#define LIBFLEET_GLOB_H

#include <opscope/buf.h>

/* A name always matches itself, and "[kernel]" matches nothing else. @column is SQL. */
void fleet_sql_glob(struct op_buf *sql, const char *column, const char *glob);

/* Holds at least where the glob matches the whole of a path, or its last part. */
void fleet_sql_path_glob(struct op_buf *sql, const char *column, const char *glob);

#endif
