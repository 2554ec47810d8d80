#include "libdb/parts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/journal.h"

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
#define TIME_SIZE 32
#define MAX_LISTINGS 1000

static const char *const kinds[] = {
	[OPDB_SEALED] = OPDB_JOURNAL,
	[OPDB_SPAN_PACK] = "spans.pack",
	[OPDB_PACK] = "pack",
	[OPDB_DROPPED] = "dropped",
};

static const char *format_time(char text[TIME_SIZE], uint64_t seconds)
{
	struct tm tm;

	strftime(text, TIME_SIZE, TIME_FORMAT, gmtime_r(&(time_t){ (time_t)seconds }, &tm));
	return text;
}

const char *opdb_part_name(char name[NAME_MAX + 1], const struct opdb_history_part *part)
{
	const uint64_t to = OP_MIN(part->to, UINT64_MAX - OP_SEC) + OP_SEC - 1;
	char from_text[TIME_SIZE], to_text[TIME_SIZE];

	snprintf(name, NAME_MAX + 1,
		 "%s-%s.%" PRIu64 "-%" PRIu64 ".%016" PRIx64 ".%" PRIu64 ".%" PRIu64 "s.%s",
		 format_time(from_text, part->from / OP_SEC), format_time(to_text, to / OP_SEC),
		 part->first_sync, part->last_sync, part->session, part->revision,
		 part->grain / OP_SEC, kinds[part->kind]);
	return name;
}

/* These two step over the separator that follows. A name is checked whole afterwards. */
static uint64_t take_time(const char **text)
{
	struct tm tm = { 0 };
	const char *end = strptime(*text, TIME_FORMAT, &tm);

	*text = end && *end ? end + 1 : "";
	return end ? (uint64_t)timegm(&tm) * OP_SEC : 0;
}

static uint64_t take_number(const char **text, int base)
{
	char *end;
	const uint64_t number = strtoull(*text, &end, base);

	*text = *end ? end + 1 : end;
	return number;
}

static bool parse_name(const char *name, struct opdb_history_part *part)
{
	const char *rest = name;
	char expected[NAME_MAX + 1];

	*part = (struct opdb_history_part){ .from = take_time(&rest) };
	if (!*rest)
		return false;
	part->to = take_time(&rest);
	part->first_sync = take_number(&rest, 10);
	part->last_sync = take_number(&rest, 10);
	part->session = take_number(&rest, 16);
	part->revision = take_number(&rest, 10);
	part->grain = take_number(&rest, 10) * OP_SEC;
	for (; part->kind < OP_COUNT_OF(kinds); part->kind++)
		if (strcmp(name, opdb_part_name(expected, part)) == 0)
			return part->first_sync <= part->last_sync && part->from <= part->to;
	return false;
}

/* A part comes before all that it supersedes. */
static int compare_parts(const void *left, const void *right)
{
	const struct opdb_history_part *a = left, *b = right;

	if (a->session != b->session)
		return OP_COMPARE(a->session, b->session);
	if (a->first_sync != b->first_sync)
		return OP_COMPARE(a->first_sync, b->first_sync);
	if (a->last_sync != b->last_sync)
		return OP_COMPARE(b->last_sync, a->last_sync);
	if (a->revision != b->revision)
		return OP_COMPARE(b->revision, a->revision);
	/* We make no such twins, but readers and compaction must agree on which one stands. */
	return OP_COMPARE(a->from, b->from) ?: OP_COMPARE(a->to, b->to)
		       ?: OP_COMPARE(a->kind, b->kind) ?: OP_COMPARE(a->grain, b->grain);
}

int opdb_parts_list(struct opdb_parts *parts, int dir_fd)
{
	OP_AUTO_DIR DIR *names = op_open_dir(dir_fd, ".");
	const struct opdb_history_part *standing = NULL;
	struct opdb_history_part found;

	if (!names)
		return op_failure(errno);
	parts->count = 0;
	for (const char *name; errno = 0, (name = op_next_name(names));)
		if (parse_name(name, &found) && op_vec_push(parts, found) < 0)
			return -ENOMEM;
	if (errno)
		return op_failure(errno);
	op_vec_sort(parts, compare_parts);
	op_vec_each(part, parts) {
		part->is_superseded = standing && standing->session == part->session &&
				      standing->last_sync >= part->last_sync;
		if (!part->is_superseded)
			standing = part;
	}
	return 0;
}

bool opdb_parts_equal(const struct opdb_parts *a, const struct opdb_parts *b)
{
	size_t i = 0;

	while (i < a->count && i < b->count && compare_parts(&a->at[i], &b->at[i]) == 0)
		i++;
	return i == a->count && i == b->count;
}

int opdb_parts_list_steadily(struct opdb_parts *parts, int dir_fd)
{
	OP_AUTO_FREE struct opdb_parts again = { 0 };

	for (int tries = 0; tries < MAX_LISTINGS; tries++) {
		const int rc = opdb_parts_list(parts, dir_fd) ?: opdb_parts_list(&again, dir_fd);

		if (rc < 0 || opdb_parts_equal(parts, &again))
			return rc;
	}
	return -EAGAIN;
}

uint64_t opdb_parts_end(const struct opdb_parts *parts)
{
	uint64_t end = 0;

	op_vec_each(part, parts)
		end = OP_MAX(end, part->last_sync + 1);
	return end;
}

const char *opdb_data_file_name(char name[NAME_MAX + 1], const char *stem, uint64_t first_sync)
{
	if (!first_sync)
		return stem;
	snprintf(name, NAME_MAX + 1, "%.230s@%" PRIu64, stem, first_sync);
	return name;
}

/* Whether a journal points into a file of this name, and if so which. */
static bool is_data_file(const char *name, uint64_t *first_sync)
{
	char stem[NAME_MAX + 1];
	const size_t size = strcspn(name, "@");

	*first_sync = 0;
	snprintf(stem, sizeof(stem), "%.*s", (int)size, name);
	if (name[size] && !op_parse_uint(name + size + 1, first_sync))
		return false;
	return strcmp(stem, OPDB_STACKS_FILE) == 0 || strcmp(stem, OPDB_NAMES_FILE) == 0 ||
	       op_ends_with(stem, ".counts") || op_ends_with(stem, ".spans") ||
	       op_ends_with(stem, ".gauges");
}

static struct opdb_history_part *find_sealed(const struct opdb_parts *parts, uint64_t sync)
{
	op_vec_each(part, parts)
		if (part->kind == OPDB_SEALED && part->first_sync <= sync &&
		    sync <= part->last_sync)
			return part;
	return NULL;
}

static uint64_t size_of(int dir_fd, const char *name)
{
	struct stat st;

	return fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ? 0 : (uint64_t)st.st_size;
}

void opdb_parts_measure(struct opdb_parts *parts, int dir_fd, uint64_t *unsealed, uint64_t *logs)
{
	OP_AUTO_DIR DIR *names = op_open_dir(dir_fd, ".");
	char part_name[NAME_MAX + 1];
	uint64_t sync;

	*unsealed = size_of(dir_fd, OPDB_JOURNAL);
	*logs = 0;
	op_vec_each(part, parts)
		part->bytes = size_of(dir_fd, opdb_part_name(part_name, part));
	for (const char *name; names && (name = op_next_name(names));) {
		if (is_data_file(name, &sync)) {
			struct opdb_history_part *part = find_sealed(parts, sync);

			*(part ? &part->bytes : unsealed) += size_of(dir_fd, name);
		} else if (op_ends_with(name, ".log") || op_ends_with(name, ".log.1")) {
			*logs += size_of(dir_fd, name);
		}
	}
}

static int remove_file(int dir_fd, const char *name)
{
	return unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT ? op_failure(errno) : 0;
}

/* A journal that was copied under another name, or from another session, has the same files. */
static bool is_needed(const struct opdb_parts *parts, uint64_t sync)
{
	op_vec_each(part, parts)
		if (part->kind == OPDB_SEALED && !part->is_superseded && part->first_sync <= sync &&
		    sync <= part->last_sync)
			return true;
	return false;
}

/* A reader opens data files as it needs them, and holds a lock on their journal meanwhile. */
static int remove_sealed(const struct opdb_parts *parts, const struct opdb_history_part *part,
			 int dir_fd, const char *journal)
{
	OP_AUTO_FD int fd = op_open_regular(dir_fd, journal, O_NOFOLLOW);
	OP_AUTO_DIR DIR *names = op_open_dir(dir_fd, ".");
	uint64_t sync;

	if (fd < 0 || !names)
		return fd < 0 ? fd : op_failure(errno);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return 0;
	for (const char *name; (name = op_next_name(names));)
		if (is_data_file(name, &sync) && part->first_sync <= sync &&
		    sync <= part->last_sync && !is_needed(parts, sync) &&
		    remove_file(dir_fd, name) < 0)
			return op_failure(errno);
	return remove_file(dir_fd, journal);
}

int opdb_parts_sweep(const struct opdb_parts *parts, int dir_fd)
{
	char name[NAME_MAX + 1];
	bool is_flushed = false;
	int result = 0;

	op_vec_each(part, parts) {
		if (!part->is_superseded)
			continue;
		/* What took its place must outlast a power cut first. */
		if (!is_flushed && fsync(dir_fd) < 0 && errno != EINVAL)
			return op_failure(errno);
		is_flushed = true;
		opdb_part_name(name, part);

		const int rc = part->kind == OPDB_SEALED ? remove_sealed(parts, part, dir_fd, name)
							 : remove_file(dir_fd, name);

		result = result ?: rc;
	}
	return result;
}
