/* An SQLite database from anywhere: it is never written, and none of its own SQL is run. */
#ifndef EXT_GPU_IMPORT_SQLITE_H
#define EXT_GPU_IMPORT_SQLITE_H

#include <sqlite3.h>

#include <opscope/base.h>
#include <opscope/error.h>

#define IMPORT_SQLITE_FUNCTIONS(each)                                                              \
	each(open_v2) each(close) each(deserialize) each(db_config) each(drop_modules) each(limit) \
		each(progress_handler) each(errmsg) each(exec) each(prepare_v2) each(step)         \
			each(finalize) each(column_count) each(column_name) each(column_type)      \
				each(column_int64) each(column_text)

struct import_sqlite {
#define DECLARE(function) __typeof__(sqlite3_##function) *(function);
	IMPORT_SQLITE_FUNCTIONS(DECLARE)
#undef DECLARE
	sqlite3 *db;
	unsigned char *image;
	size_t size;
	uint64_t credit;   /* what work the queries may still do */
	uint64_t deadline; /* in CPU time */
	bool is_cut;
};

/* Close it either way. */
int import_sqlite_open(struct import_sqlite *sqlite, const char *path, struct op_error *err);
void import_sqlite_close(struct import_sqlite *sqlite);

/* Explains why the last call failed. */
int import_sqlite_fail(const struct import_sqlite *sqlite, struct op_error *err);

#endif
