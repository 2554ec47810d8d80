#include "libpp/annotate_files.h"

#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libimage/debuginfod.h"
#include "libimage/elf.h"
#include "libop/memory_stream.h"

#define MAX_NOTICES 5

/* libiberty has this, but does not install its header. */
void *md5_buffer(const char *bytes, size_t size, void *digest);

/* From worst to best. The best file that is found is shown. */
enum verdict {
	MISSING,
	FORBIDDEN,
	PRIVATE,
	NOT_REGULAR,
	TOO_LARGE,
	WIDE_TEXT,
	CHANGED,
	SHORTER,
	NEWER,
	SOUND,
};

#define FIND_IT "name the folder that has it with --search-dirs"
#define REBUILD "rebuild and profile again, or name the old sources with --search-dirs"

static const struct {
	const char *problem, *remedy;
} verdicts[] = {
	[MISSING] = { "is missing", FIND_IT },
	[FORBIDDEN] = { "cannot be read", "check its permissions, or " FIND_IT },
	[PRIVATE] = { "is left out: it is private, and another user's binary names it",
		      "to show it, " FIND_IT },
	[NOT_REGULAR] = { "is not a regular file", FIND_IT },
	[TOO_LARGE] = { "is larger than 256 MiB", "use --assembly" },
	[WIDE_TEXT] = { "is in UTF-16", "convert it to UTF-8" },
	[CHANGED] = { "has changed since the build: its checksum differs", REBUILD },
	[SHORTER] = { "has changed since the build: it ends before lines that have code", REBUILD },
	[NEWER] = { "is newer than the binary, so its lines may have moved", REBUILD },
	[SOUND] = { NULL, NULL },
};

struct hunt {
	const struct pp_annotate_options *options;
	const struct pp_binary *binary;
	struct pp_source_file *source;
	uint8_t md5[OPIMG_MD5_SIZE];
	bool has_md5;

	enum verdict verdict;
	char *bytes;
	size_t size;
};

void pp_sources_init(struct pp_sources *sources, const struct pp_annotate_options *options,
		     struct pp_lines *lines)
{
	*sources = (struct pp_sources){ options, lines,
					.table = OP_MAP(struct pp_source_file, offset) };
}

void pp_sources_free(struct pp_sources *sources)
{
	op_table_each(struct pp_source_file, source, &sources->table) {
		free(source->text);
		free(source->bytes);
		op_vec_free(&source->lines);
	}
	op_table_free(&sources->table);
}

int pp_sources_note(struct pp_sources *sources, const struct pp_place *place, uint32_t image,
		    uint64_t offset)
{
	struct pp_source_file *source = op_table_get(&sources->table, &place->file);

	if (!source)
		return -ENOMEM;
	if (!source->last_line) {
		source->image = image;
		source->offset = offset;
	}
	source->last_line = OP_MAX(source->last_line, place->line);
	return (int)op_table_id(&sources->table, source);
}

static bool is_newer(const struct stat *source, const struct pp_binary *binary)
{
	struct stat built;

	return binary->path && stat(binary->path, &built) == 0 && source->st_mtime > built.st_mtime;
}

static enum verdict judge(const struct hunt *hunt, const char *bytes, size_t size,
			  const struct stat *st)
{
	uint32_t md5[OPIMG_MD5_SIZE / sizeof(uint32_t)];

	if (op_starts_with(bytes, "\xff\xfe") || op_starts_with(bytes, "\xfe\xff"))
		return WIDE_TEXT;
	if (!hunt->has_md5)
		return is_newer(st, hunt->binary) ? NEWER : SOUND;
	return memcmp(md5_buffer(bytes, size, md5), hunt->md5, sizeof(md5)) == 0 ? SOUND : CHANGED;
}

static bool is_in_search_dirs(const struct hunt *hunt, const char *path)
{
	char real[PATH_MAX];

	op_vec_each(folder, &hunt->options->search_dirs)
		if (realpath(*folder, real) && op_starts_with(path, real) &&
		    path[strlen(real)] == '/')
			return true;
	return false;
}

/* @access is S_IROTH or S_IXOTH. */
static bool lets_in(const struct stat *file, const struct stat *binary, mode_t access)
{
	return file->st_uid == binary->st_uid ||
	       (file->st_mode & (file->st_gid == binary->st_gid ? access << 3 : access));
}

/*
 * Debug data can name any file, so another user's binary gets only those that its owner may read.
 */
static bool may_show(const struct hunt *hunt, int fd)
{
	char own[PATH_MAX], path[PATH_MAX];
	struct stat binary, st;

	if (fstat(hunt->binary->file->fd, &binary) < 0 || binary.st_uid == 0 ||
	    binary.st_uid == geteuid())
		return true;
	if (op_path(own, "/proc/self/fd/%d", fd) < 0 || !realpath(own, path))
		return false;
	if (is_in_search_dirs(hunt, path))
		return true;
	if (fstat(fd, &st) < 0 || !lets_in(&st, &binary, S_IROTH))
		return false;
	for (char *slash; (slash = strrchr(path, '/')) != path;) {
		*slash = '\0';
		if (stat(path, &st) < 0 || !lets_in(&st, &binary, S_IXOTH))
			return false;
	}
	return true;
}

/* Reads no more than the file claims to hold: some files in /proc are regular and never end. */
static enum verdict read_file(const struct hunt *hunt, int fd, struct stat *st, char **bytes,
			      size_t *size)
{
	if (fd == -EINVAL)
		return NOT_REGULAR;
	if (fd < 0)
		return fd == -EACCES ? FORBIDDEN : MISSING;
	if (fstat(fd, st) < 0)
		return FORBIDDEN;
	if (st->st_size > PP_MAX_SOURCE_SIZE)
		return TOO_LARGE;
	*bytes = calloc(1, (size_t)st->st_size + 1);

	const ssize_t got = *bytes ? op_read_at(fd, *bytes, (size_t)st->st_size, 0) : -1;

	if (got < 0)
		return FORBIDDEN;
	*size = (size_t)got;
	return judge(hunt, *bytes, *size, st);
}

/*
 * Takes @taken.
 * True if the search is over: only a checksum can tell that a later file is better.
 */
static bool try_fd(struct hunt *hunt, int taken, bool is_fetched)
{
	OP_AUTO_FD int fd = taken;
	OP_AUTO_FREE char *bytes = NULL;
	struct stat st = { 0 };
	size_t size = 0;
	enum verdict verdict = fd >= 0 && !is_fetched && !may_show(hunt, fd)
				       ? PRIVATE
				       : read_file(hunt, fd, &st, &bytes, &size);

	if (is_fetched && verdict <= NOT_REGULAR)
		return false;
	if (is_fetched && verdict == NEWER)
		verdict = SOUND;
	if (verdict > hunt->verdict) {
		free(hunt->bytes);
		hunt->bytes = op_take(&bytes);
		hunt->size = size;
		hunt->verdict = verdict;
		hunt->source->stat = st;
	}
	return verdict >= NEWER;
}

static bool try_path(struct hunt *hunt, const char *folder, const char *name)
{
	char path[PATH_MAX];

	return folder && op_path(path, "%s%s%s", folder, *folder ? "/" : "", name) == 0 &&
	       try_fd(hunt, op_open_regular(AT_FDCWD, path, 0), false);
}

static bool try_search_dirs(struct hunt *hunt, const char *name)
{
	op_vec_each(folder, &hunt->options->search_dirs)
		if (try_path(hunt, *folder, name))
			return true;
	return false;
}

static bool try_base_dirs(struct hunt *hunt, const char *path)
{
	op_vec_each(base, &hunt->options->base_dirs) {
		size_t size = strlen(*base);

		while (size && (*base)[size - 1] == '/')
			size--;
		if (strncmp(path, *base, size) == 0 && path[size] == '/' &&
		    try_search_dirs(hunt, path + size + 1))
			return true;
	}
	return false;
}

static void search_folders(struct hunt *hunt, const char *path)
{
	const struct pp_spec *spec = &hunt->options->report.spec;

	if (try_base_dirs(hunt, path) || try_search_dirs(hunt, path) ||
	    try_path(hunt, pp_spec_archive(spec), path) || try_path(hunt, spec->root, path) ||
	    try_path(hunt, "", path))
		return;
	/* A tree that has moved is found without --base-dirs, by ever shorter ends of the path. */
	for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));)
		if (try_search_dirs(hunt, slash + 1))
			return;
}

static void search(struct hunt *hunt)
{
	const char *path = hunt->source->path, *build_id = hunt->binary->file->build_id;
	struct op_error ignored;

	search_folders(hunt, path);
	if (hunt->verdict != SOUND && path[0] == '/' && *build_id && opimg_debuginfod_is_set())
		try_fd(hunt, opimg_debuginfod_fetch(OPIMG_FETCH_SOURCE, build_id, path, &ignored),
		       true);
}

/* Tabs and line ends stay, and page breaks go. Spoils @bytes, which have a NUL after them. */
static void put_harmless(FILE *out, char *bytes, size_t size)
{
	for (char *at = bytes, *end = bytes + size; at < end; at++) {
		const size_t run = strcspn(at, "\t\n\r\f");
		const char stop = at[run];

		at[run] = '\0';
		op_put_printable(out, at);
		at += run;
		if (!stop && at < end)
			fputs("\\x00", out);
		else if (stop && stop != '\f')
			fputc(stop, out);
	}
}

static int split_lines(struct pp_source_file *source, char *bytes, size_t size)
{
	size_t text_size;
	FILE *out = op_open_memory(&source->text, &text_size);

	if (!out)
		return -ENOMEM;
	put_harmless(out, bytes, size);
	if (fclose(out) != 0)
		return -ENOMEM;

	struct op_lines lines = { .rest = source->text };

	for (const char *line; (line = op_next_line(&lines));)
		if (op_vec_push(&source->lines, line) < 0)
			return -ENOMEM;
	return 0;
}

static void report(struct pp_sources *sources, struct pp_source_file *source, enum verdict verdict)
{
	const struct op_log *log = sources->lines->binaries.log;

	source->problem = verdicts[verdict].problem;
	if (source->problem && (log->topics || ++sources->nr_problems <= MAX_NOTICES))
		op_notice(log, "source %s %s; %s", source->path, source->problem,
			  verdicts[verdict].remedy);
}

int pp_source_load(struct pp_sources *sources, struct pp_source_file *source)
{
	struct pp_binary *binary = pp_binary_of(&sources->lines->binaries, source->image);
	struct hunt hunt = { .options = sources->options, .binary = binary, .source = source };
	struct pp_place place;
	uint64_t address;
	int rc = 0;

	if (source->sought)
		return 0;
	source->sought = true;
	if (pp_lines_find(sources->lines, source->image, source->offset, &place) < 0)
		return -ENOMEM;
	hunt.has_md5 = place.file == source->path &&
		       pp_binary_address(binary, source->offset, &address) &&
		       opimg_line_md5(binary->lines, address, hunt.md5);
	search(&hunt);
	source->stat.st_size = (off_t)hunt.size;
	if (hunt.verdict >= CHANGED && sources->keeps_bytes)
		source->bytes = op_take(&hunt.bytes);
	else if (hunt.verdict >= CHANGED)
		rc = split_lines(source, hunt.bytes, hunt.size);
	free(hunt.bytes);
	if (hunt.verdict >= NEWER && !hunt.has_md5 && source->text &&
	    source->lines.count < source->last_line)
		hunt.verdict = SHORTER;
	report(sources, source, hunt.verdict);
	return rc;
}

void pp_sources_sum_up(const struct pp_sources *sources)
{
	if (sources->nr_problems > MAX_NOTICES)
		op_notice(sources->lines->binaries.log,
			  "%u more sources are missing or have changed; --verbose=all lists them",
			  sources->nr_problems - MAX_NOTICES);
}
