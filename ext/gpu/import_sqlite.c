/*
 * SQLite is handed a private mapping of the file and never its name, so it takes no lock and makes
 * no journal. Views, triggers and virtual tables are off and computed columns are refused, which
 * leaves only our own queries. Those get steps in proportion to the file's size, as a join on ids
 * that repeat could otherwise run for ever.
 */
#include "import_sqlite.h"

#include <dlfcn.h>
#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "import_input.h"

#define MAX_TEXT (1 << 20)
#define STEPS_PER_CREDIT 1000
#define BYTES_PER_CREDIT 100
#define FREE_CREDIT 1000
/* For steps that are few but slow. A real trace takes about 10 ns a byte. */
#define NS_PER_BYTE 1000
#define FREE_TIME (5 * OP_SEC)

/* Places in the file's header. */
enum {
	PAGE_SIZE_AT = 16,
	WRITE_VERSION_AT = 18,
	READ_VERSION_AT = 19,
	NR_PAGES_AT = 28,
	HEADER_SIZE = 100,
};

static int load_sqlite(struct import_sqlite *sqlite, struct op_error *err)
{
	void *library = import_load_library("libsqlite3.so.0", "libsqlite3-0", err);
	bool is_whole = true;

	if (!library)
		return -ENOENT;
#define FIND(function) is_whole &= !!(sqlite->function = dlsym(library, "sqlite3_" #function));
	IMPORT_SQLITE_FUNCTIONS(FIND)
#undef FIND
	return is_whole ? 0 : op_fail(err, ENOTSUP, "SQLite is too old; install 3.36 or later");
}

static size_t page_size_of(const unsigned char *header)
{
	const size_t field = (size_t)header[PAGE_SIZE_AT] << 8 | header[PAGE_SIZE_AT + 1];

	return field > 1 ? field : 65536;
}

static size_t stated_size(const unsigned char *header)
{
	uint32_t nr_pages;

	memcpy(&nr_pages, header + NR_PAGES_AT, sizeof(nr_pages));
	return be32toh(nr_pages) * page_size_of(header);
}

/* SQLite would refuse all of a cut file. With blank pages for those lost, it reads up to them. */
static int map_file(struct import_sqlite *sqlite, const char *path, struct op_error *err)
{
	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, path, 0);
	const int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_NORESERVE;
	unsigned char header[HEADER_SIZE];
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return op_fail_errno(err, "cannot open it");
	if (op_read_at(fd, header, HEADER_SIZE, 0) != HEADER_SIZE ||
	    (size_t)st.st_size < page_size_of(header))
		return op_fail(err, EINVAL, "it is cut short; copy it again");

	const size_t present = (size_t)st.st_size - (size_t)st.st_size % page_size_of(header);
	const size_t size = OP_MAX(present, stated_size(header));
	void *image = mmap(NULL, size, access, flags | MAP_ANONYMOUS, -1, 0);

	if (image == MAP_FAILED)
		return op_fail_errno(err, "cannot map the %zu bytes that it claims to have", size);
	sqlite->image = image;
	sqlite->size = size;
	sqlite->is_cut = present < size;
	if (mmap(image, present, access, flags | MAP_FIXED, fd, 0) == MAP_FAILED)
		return op_fail_errno(err, "cannot map it");
	if (sqlite->is_cut)
		memset(sqlite->image + present, 0, page_size_of(header));
	/* Or SQLite would want a write-ahead log. */
	sqlite->image[WRITE_VERSION_AT] = sqlite->image[READ_VERSION_AT] = 1;
	sqlite->credit = FREE_CREDIT + present / BYTES_PER_CREDIT;
	sqlite->deadline = op_clock(CLOCK_THREAD_CPUTIME_ID) + FREE_TIME + present * NS_PER_BYTE;
	return 0;
}

static int spend_credit(void *arg)
{
	struct import_sqlite *sqlite = arg;

	if (op_clock(CLOCK_THREAD_CPUTIME_ID) > sqlite->deadline)
		sqlite->credit = 0;
	sqlite->credit -= !!sqlite->credit;
	return !sqlite->credit;
}

static int stop_at_row(void *arg, int nr_columns, char **values, char **names)
{
	(void)arg, (void)nr_columns, (void)values, (void)names;
	return 1;
}

int import_sqlite_fail(const struct import_sqlite *sqlite, struct op_error *err)
{
	if (!sqlite->credit)
		return op_fail(err, ELOOP,
			       "reading it takes far more work than its size warrants, so it is no "
			       "trace that rocprof wrote");
	return op_fail(err, EINVAL, "%s (%s); copy or record it again",
		       sqlite->is_cut ? "it is cut short" : "it is damaged or of an unknown layout",
		       sqlite->errmsg(sqlite->db));
}

int import_sqlite_open(struct import_sqlite *sqlite, const char *path, struct op_error *err)
{
	int rc = load_sqlite(sqlite, err) ?: map_file(sqlite, path, err);

	if (rc < 0)
		return rc;

	const sqlite3_int64 size = (sqlite3_int64)sqlite->size;

	if (sqlite->open_v2(":memory:", &sqlite->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
			    NULL) ||
	    sqlite->deserialize(sqlite->db, "main", sqlite->image, size, size,
				SQLITE_DESERIALIZE_READONLY) ||
	    sqlite->db_config(sqlite->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) ||
	    sqlite->db_config(sqlite->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL) ||
	    sqlite->db_config(sqlite->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL) ||
	    sqlite->db_config(sqlite->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL) ||
	    sqlite->drop_modules(sqlite->db, NULL))
		return import_sqlite_fail(sqlite, err);
	sqlite->limit(sqlite->db, SQLITE_LIMIT_LENGTH, MAX_TEXT);
	sqlite->progress_handler(sqlite->db, STEPS_PER_CREDIT, spend_credit, sqlite);
	rc = sqlite->exec(sqlite->db,
			  "PRAGMA cell_size_check = ON; SELECT 1 FROM sqlite_master t,"
			  " pragma_table_xinfo(t.name) c"
			  " WHERE t.type = 'table' AND t.rootpage > 0 AND c.hidden = 2",
			  stop_at_row, NULL, NULL);
	if (rc == SQLITE_ABORT)
		return op_fail(err, EINVAL,
			       "it has computed columns, which are not trusted; drop them");
	return rc ? import_sqlite_fail(sqlite, err) : 0;
}

void import_sqlite_close(struct import_sqlite *sqlite)
{
	if (sqlite->db)
		sqlite->close(sqlite->db);
	if (sqlite->image)
		munmap(sqlite->image, sqlite->size);
}
