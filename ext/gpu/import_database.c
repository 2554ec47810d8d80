/*
 * The databases of rocprofv3 (rocpd) and of rocprof. Each query titles its columns as a CSV would.
 *
 * rocpd's tables end in a suffix for each run, and its views only drop the suffix, so the tables
 * are read directly. An event's stack_id is the correlation, and its correlation_id the external
 * one.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/buf.h>
#include <opscope/file.h>
#include <opscope/pool.h>
#include <opscope/text.h>

#include "import_reader.h"

static bool is_sqlite(const char *path)
{
	static const char magic[] = "SQLite format 3";
	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, path, 0);
	char head[sizeof(magic)];

	return fd >= 0 && op_read_at(fd, head, sizeof(head), 0) == sizeof(head) &&
	       memcmp(head, magic, sizeof(magic)) == 0;
}

#ifdef HAVE_SQLITE
#include "import_sqlite.h"

#define MAX_TABLES 4096 /* a run has about 20 */
#define EVENT_TABLE "rocpd_event"

/* In a query, '@' stands for the run's suffix. */
struct query {
	const char *table;
	const char *sql;
};

#define PROCESS "coalesce(p.pid, r.pid) pid, p.command command"
#define JOIN_PROCESS " LEFT JOIN `rocpd_info_process@` p ON p.id = r.pid"
#define ORIGIN                                                             \
	PROCESS ", coalesce(t.tid, r.tid) tid, e.stack_id correlation_id," \
		" e.correlation_id external_id"
#define JOIN_THREAD JOIN_PROCESS " LEFT JOIN `rocpd_info_thread@` t ON t.id = r.tid"
#define JOIN_ORIGIN JOIN_THREAD " LEFT JOIN `rocpd_event@` e ON e.id = r.event_id"
#define SPAN ORIGIN ", r.start start_timestamp, r.end end_timestamp"
#define JOIN_NAME " LEFT JOIN `rocpd_string@` n ON n.id = r.name_id"
#define JOIN_CATEGORY " LEFT JOIN `rocpd_string@` c ON c.id = e.category_id"
#define CALL                                                                                    \
	"c.string domain, coalesce(CASE WHEN c.string LIKE 'MARKER%' AND json_valid(e.extdata)" \
	" THEN json_extract(e.extdata, '$.message') END, n.string) name"
#define KERNEL_NAME "coalesce(nullif(k.display_name, ''), k.kernel_name, '[unknown]') name"

static const struct query rocpd_queries[] = {
	{ "rocpd_region",
	  "SELECT " SPAN ", " CALL " FROM `rocpd_region@` r" JOIN_ORIGIN JOIN_NAME JOIN_CATEGORY },
	/* Whatever took no time is a sample on a track. */
	{ "rocpd_sample",
	  "SELECT " ORIGIN ", s.timestamp start_timestamp, s.timestamp end_timestamp, " CALL
	  " FROM `rocpd_sample@` s LEFT JOIN `rocpd_track@` r ON r.id = s.track_id" JOIN_THREAD
	  " LEFT JOIN `rocpd_event@` e ON e.id = s.event_id" JOIN_NAME JOIN_CATEGORY },
	{ "rocpd_kernel_dispatch",
	  "SELECT " SPAN ", 'KERNEL_DISPATCH' kind, " KERNEL_NAME
	  ", r.agent_id, r.queue_id, r.private_segment_size, r.group_segment_size,"
	  " grid_size_x, grid_size_y, grid_size_z,"
	  " workgroup_size_x, workgroup_size_y, workgroup_size_z"
	  " FROM `rocpd_kernel_dispatch@` r" JOIN_ORIGIN
	  " LEFT JOIN `rocpd_info_kernel_symbol@` k ON k.id = r.kernel_id" },
	{ "rocpd_memory_copy",
	  "SELECT " SPAN ", 'MEMORY_COPY' kind, n.string direction, r.size, r.queue_id,"
	  " r.dst_agent_id agent_id, r.src_agent_id source_agent_id"
	  " FROM `rocpd_memory_copy@` r" JOIN_ORIGIN JOIN_NAME },
	{ "rocpd_memory_allocate",
	  "SELECT " SPAN ", iif(r.level = 'SCRATCH', 'SCRATCH_MEMORY', 'MEMORY_ALLOCATION') kind,"
	  " r.type operation, r.size, r.agent_id, r.queue_id"
	  " FROM `rocpd_memory_allocate@` r" JOIN_ORIGIN },
	{ "rocpd_info_code_object",
	  "SELECT " PROCESS ", '" IMPORT_CODE_DOMAIN "' kind, '" GPU_CODE_LOAD "' operation,"
	  " r.uri name, r.id code_object_id, r.agent_id, r.load_base, r.load_size size"
	  " FROM `rocpd_info_code_object@` r" JOIN_PROCESS },
	{ "rocpd_kernel_dispatch",
	  "SELECT " PROCESS ", '" IMPORT_CODE_DOMAIN "' kind, '" GPU_CODE_SYMBOL "' operation,"
	  " r.display_name name, r.code_object_id, r.kernel_object load_base"
	  " FROM `rocpd_info_kernel_symbol@` r" JOIN_PROCESS
	  " WHERE r.id IN (SELECT kernel_id FROM `rocpd_kernel_dispatch@`)" },
};

/* The Index of a copy or an operation is that of its call. A dispatch's only counts dispatches. */
static const struct query v1_queries[] = {
	{ "HSA", "SELECT *, 'HSA_API' domain, `Index` correlation_id FROM HSA" },
	{ "HIP", "SELECT *, 'HIP_API' domain, `Index` correlation_id FROM HIP" },
	{ "rocTX", "SELECT *, 'MARKER_CORE_API' domain FROM rocTX" },
	{ "COPY", "SELECT *, 'MEMORY_COPY' kind, `Index` correlation_id FROM COPY" },
};

/* These are other views of the same kernels, so only the first that has rows is read. */
static const struct query v1_kernel_queries[] = {
	{ "KERN", "SELECT *, 'KERNEL_DISPATCH' kind FROM KERN" },
	{ "A", "SELECT *, 'KERNEL_DISPATCH' kind FROM A" },
	{ "OPS", "SELECT *, iif(Name LIKE '%<barrier packet>%', 'BARRIER', 'KERNEL_DISPATCH') kind,"
		 " `Index` correlation_id FROM OPS" },
};

struct copy_size {
	uint64_t pid, correlation;
	uint64_t bytes;
};

struct database {
	struct import_sqlite sqlite;
	struct op_pool tables;
	bool is_v1;
	struct op_table copy_sizes;
	struct gpu_import *import;
};

/* Which column holds each field, or -1. */
struct layout {
	int fields[IMPORT_NO_FIELD];
	int command, arguments;
};

static void close_database(struct database *database)
{
	import_sqlite_close(&database->sqlite);
	op_pool_free(&database->tables);
	op_table_free(&database->copy_sizes);
}

static int add_table(void *arg, int nr_columns, char **values, char **names)
{
	struct database *database = arg;

	(void)nr_columns, (void)names;
	database->is_v1 |= values[1] && *values[1] == '1';
	return op_pool_add(&database->tables, values[0] ?: "") < 0;
}

static int open_database(struct database *database, const char *path, struct op_error *err)
{
	struct import_sqlite *sqlite = &database->sqlite;

	if (import_sqlite_open(sqlite, path, err) < 0)
		return op_failure(err->code);
	if (sqlite->exec(
		    sqlite->db,
		    "SELECT name, sql LIKE '%BeginNs%' FROM sqlite_master WHERE type = 'table'",
		    add_table, database, NULL))
		return import_sqlite_fail(sqlite, err);
	return 0;
}

/* The suffix of the run whose events are in table @id, if they are. */
static const char *suffix_of(const struct database *database, uint32_t id)
{
	const char *name = op_pool_text(&database->tables, id);

	if (!op_starts_with(name, EVENT_TABLE) || strchr(name, '`'))
		return NULL;
	return name + strlen(EVENT_TABLE);
}

static bool has_table(const struct database *database, const char *stem, const char *suffix)
{
	for (uint32_t id = 1; id < op_pool_count(&database->tables); id++) {
		const char *name = op_pool_text(&database->tables, id);

		if (op_starts_with(name, stem) && strcmp(name + strlen(stem), suffix) == 0)
			return true;
	}
	return false;
}

/* One that cannot be opened is claimed, so that the user hears why. */
static bool is_trace(const char *path)
{
	OP_AUTO(close_database) struct database database = { 0 };
	struct op_error err;

	if (open_database(&database, path, &err) < 0 || database.is_v1)
		return true;
	for (uint32_t id = 1; id < op_pool_count(&database.tables); id++)
		if (suffix_of(&database, id))
			return true;
	return false;
}

static void find_layout(const struct import_sqlite *sqlite, sqlite3_stmt *rows,
			struct layout *layout)
{
	memset(layout, -1, sizeof(*layout));
	for (int column = 0; column < sqlite->column_count(rows); column++) {
		const char *title = sqlite->column_name(rows, column) ?: "";
		const enum import_field field = import_find_field(title);

		if (field != IMPORT_NO_FIELD)
			layout->fields[field] = column;
		else if (import_title_is(title, "command"))
			layout->command = column;
		else if (import_title_is(title, "args"))
			layout->arguments = column;
	}
}

static const char *text_at(const struct import_sqlite *sqlite, sqlite3_stmt *rows, int column)
{
	return column < 0 ? NULL : (const char *)sqlite->column_text(rows, column);
}

static uint64_t number_at(const struct import_sqlite *sqlite, sqlite3_stmt *rows, int column)
{
	uint64_t number;

	if (column >= 0 && sqlite->column_type(rows, column) == SQLITE_INTEGER) {
		const sqlite3_int64 value = sqlite->column_int64(rows, column);

		return value < 0 ? GPU_UNKNOWN : (uint64_t)value;
	}
	return op_parse_uint(text_at(sqlite, rows, column) ?: "", &number) ? number : GPU_UNKNOWN;
}

/* rocprof has a copy's size only among the arguments of its call. */
static const char *find_size_argument(const char *function, const char *arguments)
{
	static const char hip_label[] = "sizeBytes(";
	const char *at = strstr(arguments, hip_label);

	if (at)
		return at + strlen(hip_label);
	if (strcmp(function, "hsa_amd_memory_async_copy") != 0 &&
	    strcmp(function, "hsa_amd_memory_async_copy_on_engine") != 0)
		return NULL;
	at = arguments;
	for (int commas = 0; at && commas < 4; commas++)
		if ((at = strchr(at, ',')))
			at++;
	return at;
}

static int carry_copy_size(struct database *database, struct import_row *row, const char *arguments)
{
	const struct copy_size key = { row->numbers[IMPORT_PID], row->numbers[IMPORT_CORRELATION],
				       0 };
	const char *size = arguments && row->name ? find_size_argument(row->name, arguments) : NULL;
	struct copy_size *copy;

	if (size) {
		if (!(copy = op_table_get(&database->copy_sizes, &key)))
			return -ENOMEM;
		copy->bytes = strtoull(size, NULL, 10);
	} else if ((copy = op_table_find(&database->copy_sizes, &key))) {
		row->numbers[IMPORT_BYTES] = copy->bytes;
	}
	return 0;
}

static int take_row(struct database *database, sqlite3_stmt *rows, const struct layout *layout,
		    struct import_row *row)
{
	const struct import_sqlite *sqlite = &database->sqlite;

	for (enum import_field field = 0; field < IMPORT_NO_FIELD; field++)
		if (field < IMPORT_NR_NUMBERS)
			row->numbers[field] = number_at(sqlite, rows, layout->fields[field]);
		else
			import_row_set_text(row, field,
					    text_at(sqlite, rows, layout->fields[field]));
	row->app = text_at(sqlite, rows, layout->command);
	return carry_copy_size(database, row, text_at(sqlite, rows, layout->arguments));
}

static int prepare(const struct import_sqlite *sqlite, const char *pattern, const char *suffix,
		   sqlite3_stmt **rows)
{
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };

	do
		op_put_bytes(&sql, *pattern == '@' ? suffix : pattern,
			     *pattern == '@' ? strlen(suffix) : 1);
	while (*pattern++);
	if (sql.failed)
		return SQLITE_NOMEM;
	return sqlite->prepare_v2(sqlite->db, (const char *)sql.bytes, -1, rows, NULL);
}

/* Merely to name a view in a query has SQLite expand it, which can take for ever. */
static int check_joins(const struct database *database, const char *pattern, const char *suffix,
		       struct op_error *err)
{
	for (const char *at = strchr(pattern, '@'); at; at = strchr(at + 1, '@')) {
		const char *start = (const char *)memrchr(pattern, '`', (size_t)(at - pattern)) + 1;
		char stem[64];

		snprintf(stem, sizeof(stem), "%.*s", (int)(at - start), start);
		if (!has_table(database, stem, suffix))
			return op_fail(err, EINVAL,
				       "it has no table %s%s, and views are not run; give the "
				       "database as rocprofv3 wrote it",
				       stem, suffix);
	}
	return 0;
}

static int run_query(struct database *database, const struct query *query, const char *suffix,
		     struct op_error *err)
{
	const struct import_sqlite *sqlite = &database->sqlite;
	sqlite3_stmt *rows = NULL;
	struct layout layout;
	struct import_row row;
	char place[64];
	int rc = 0, status = SQLITE_DONE;

	if (!has_table(database, query->table, suffix))
		return 0;
	if (check_joins(database, query->sql, suffix, err) < 0)
		return op_failure(err->code);
	if (prepare(sqlite, query->sql, suffix, &rows))
		return import_sqlite_fail(sqlite, err);
	find_layout(sqlite, rows, &layout);
	snprintf(place, sizeof(place), "%s row", query->table);
	for (uint64_t number = 1; rc == 0 && (status = sqlite->step(rows)) == SQLITE_ROW; number++)
		rc = take_row(database, rows, &layout, &row) < 0
			     ? op_nomem(err)
			     : import_add_row(database->import, &row, place, number, err);
	if (status == SQLITE_CORRUPT)
		import_notice(database->import,
			      "table %s is cut short or damaged; what came before is imported",
			      query->table);
	else if (rc == 0 && status != SQLITE_DONE)
		rc = import_sqlite_fail(sqlite, err);
	sqlite->finalize(rows);
	return rc;
}

static int read_v1(struct database *database, struct op_error *err)
{
	const struct import_tally *tally = &database->import->tally;
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < OP_COUNT_OF(v1_queries); i++)
		rc = run_query(database, &v1_queries[i], "", err);

	const uint64_t before = tally->rows;

	for (size_t i = 0; rc == 0 && i < OP_COUNT_OF(v1_kernel_queries) && tally->rows == before;
	     i++)
		rc = run_query(database, &v1_kernel_queries[i], "", err);
	return rc;
}

static int read_rocpd(struct database *database, struct op_error *err)
{
	int rc = 0;

	for (uint32_t id = 1; id < op_pool_count(&database->tables); id++) {
		const char *suffix = suffix_of(database, id);

		for (size_t i = 0; rc == 0 && suffix && i < OP_COUNT_OF(rocpd_queries); i++)
			rc = run_query(database, &rocpd_queries[i], suffix, err);
	}
	return rc;
}

static void report_journals(struct gpu_import *import, const char *path)
{
	static const char *const suffixes[] = { "-wal", "-journal" };
	char journal[PATH_MAX];
	struct stat st;

	for (size_t i = 0; i < OP_COUNT_OF(suffixes); i++)
		if (op_path(journal, "%s%s", path, suffixes[i]) == 0 && stat(journal, &st) == 0 &&
		    st.st_size)
			import_notice(import,
				      "changes in %s are not read; once its writer has ended, run "
				      "VACUUM on it in sqlite3 and import it again",
				      journal);
}

int import_read_database(struct gpu_import *import, const char *path, struct op_error *err)
{
	OP_AUTO(close_database)
	struct database database = { .copy_sizes = OP_MAP(struct copy_size, bytes),
				     .import = import };

	report_journals(import, path);
	if (open_database(&database, path, err) < 0)
		return op_failure(err->code);
	if (op_pool_count(&database.tables) > MAX_TABLES + 1)
		return op_fail(err, E2BIG,
			       "it has over %d tables; give the databases that were merged into it",
			       MAX_TABLES);
	return database.is_v1 ? read_v1(&database, err) : read_rocpd(&database, err);
}
#else
static bool is_trace(const char *path)
{
	return op_ends_with(path, ".db") || op_ends_with(path, ".rocpd");
}

int import_read_database(struct gpu_import *import, const char *path, struct op_error *err)
{
	(void)import;
	(void)path;
	return op_fail(err, ENOTSUP,
		       "opscope was built without SQLite; install libsqlite3-dev and build it "
		       "again, or give the run's CSV files");
}
#endif

void import_sniff_database(struct import_file *file)
{
	if (is_sqlite(file->path) && is_trace(file->path))
		file->form = IMPORT_DATABASE;
}
