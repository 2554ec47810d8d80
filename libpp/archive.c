#include <fcntl.h>
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/excerpt.h"
#include "libpp/archive_state.h"
#include "libpp/archive_target.h"
#include "libpp/losses.h"

static void list_origin(const struct pp_archiving *archiving, const char *origin)
{
	if (!archiving->list)
		return;
	op_put_printable(archiving->list, origin);
	fputc('\n', archiving->list);
}

static int fail_to_write(const struct pp_archiving *archiving, const char *place, int code)
{
	return op_fail(archiving->err, code, "cannot write %.400s in %s: %s", place + 1,
		       archiving->options->output, strerror(code));
}

static int copy_content(int to, int from, uint64_t size)
{
	char bytes[64 << 10];

	for (uint64_t at = 0; at < size; at += sizeof(bytes)) {
		const ssize_t got = op_read_at(from, bytes, OP_MIN(sizeof(bytes), size - at), at);

		if (got < 0 || op_write_all(to, bytes, (size_t)got) < 0)
			return op_failure(errno);
	}
	return 0;
}

int pp_archive_put(struct pp_archiving *archiving, const char *place, const char *origin, int fd,
		   const void *bytes, const struct stat *st)
{
	if (!pp_stays_inside(place + 1) || op_pool_find(&archiving->taken, place) >= 0 ||
	    strcmp(place + 1, PP_ARCHIVE_LIST) == 0)
		return 0;
	if (op_pool_add(&archiving->taken, place) < 0)
		return op_nomem(archiving->err);
	list_origin(archiving, origin);
	if (archiving->list)
		return 1;

	OP_AUTO_FD int copy = pp_create_inside(archiving->fd, place + 1);

	/* What was a file at one time, or in one container, may be a folder in another. */
	if (copy == -EEXIST || copy == -ENOTDIR || copy == -ENAMETOOLONG)
		return 0;
	if (copy < 0)
		return fail_to_write(archiving, place, -copy);
	if ((fd < 0 ? op_write_all(copy, bytes, (size_t)st->st_size)
		    : copy_content(copy, fd, (uint64_t)st->st_size)) < 0 ||
	    futimens(copy, (struct timespec[]){ st->st_atim, st->st_mtim }) < 0)
		return fail_to_write(archiving, place, errno);
	return 1;
}

int pp_archive_copy(struct pp_archiving *archiving, const char *place, int fd)
{
	char link[PATH_MAX], origin[PATH_MAX];
	struct stat st;

	if (fstat(fd, &st) < 0 || op_path(link, "/proc/self/fd/%d", fd) < 0)
		return op_fail_errno(archiving->err, "cannot read %s", place);
	return pp_archive_put(archiving, place, realpath(link, origin) ?: place, fd, NULL, &st);
}

int pp_archive_session(struct pp_archiving *archiving, const char *dir, char place[PATH_MAX])
{
	char real[PATH_MAX];

	if (!realpath(dir, real))
		op_copy_text(real, sizeof(real), dir);

	/* A link is known by its own name, as it is in a report. */
	const char *name = op_basename(dir);

	if (name[0] == '.' || strchr(name, '/'))
		name = op_basename(real);
	op_path(place, PP_ARCHIVE_SAMPLES "/%s", name);
	if (op_pool_find(&archiving->taken, place) >= 0)
		return op_fail(archiving->err, EEXIST,
			       "two of the sessions are called '%s'; archive each by itself", name);
	list_origin(archiving, real);
	return op_pool_add(&archiving->taken, place) < 0 ? op_nomem(archiving->err) : 0;
}

/* A report leaves out the earlier runs of a net event, but another window may ask for them. */
static bool keeps_event(void *arg, uint32_t id)
{
	const struct pp_selection *selection = &((struct pp_archiving *)arg)->selection;
	const struct opdb_event *event = opdb_event(selection->catalog, id);

	return selection->event_of[id] != PP_NONE ||
	       (event->flags & OPDB_EVENT_NET &&
		pp_allows_event(selection, pp_text(selection, event->name)));
}

static bool keeps_count(void *arg, const struct opdb_count *count)
{
	struct pp_archiving *archiving = arg;
	const struct pp_selection *selection = &archiving->selection;
	const struct pp_spec *spec = &selection->options->spec;
	const struct opdb_context *context = opdb_context(selection->catalog, count->context);

	if (!pp_selects_code(selection, count) ||
	    !pp_spec_allows_id(spec, PP_TAG_TGID, context->tgid) ||
	    !pp_spec_allows_id(spec, PP_TAG_TID, context->tid) ||
	    !pp_spec_allows_id(spec, PP_TAG_CPU, context->cpu))
		return false;
	if (!pp_is_arc(selection, count))
		archiving->samples += count->samples;
	return true;
}

static int note_code(void *arg, uint32_t image, uint64_t offset)
{
	struct pp_archiving *archiving = arg;
	const struct pp_code_place place = { image, archiving->options->with_sources ? offset : 0 };

	return op_table_get(&archiving->places, &place) ? 0 : -ENOMEM;
}

int pp_archive_code(struct pp_archiving *archiving, uint32_t image, uint64_t offset)
{
	if (note_code(archiving, image, offset) < 0)
		return op_nomem(archiving->err);
	return pp_archive_image(archiving, image);
}

static bool is_narrowed(const struct pp_spec *spec)
{
	for (enum pp_tag tag = 0; tag < PP_NR_TAGS; tag++)
		if (pp_spec_has(spec, tag) && tag != PP_TAG_ARCHIVE && tag != PP_TAG_SESSION &&
		    tag != PP_TAG_SESSION_EXCLUDE && tag != PP_TAG_SINCE && tag != PP_TAG_UNTIL)
			return true;
	return spec->own_code_only;
}

static bool has_rows(const struct opdb_reader *reader)
{
	op_vec_each(extent, &reader->extents)
		if (extent->type == OPDB_BLOCK_ROWS)
			return true;
	return false;
}

static int copy_session(struct pp_archiving *archiving, uint32_t first, uint32_t end)
{
	const struct opdb_sieve sieve = { keeps_event, keeps_count, note_code, archiving };
	struct opdb_reader *reader = archiving->selection.reader;
	char place[PATH_MAX], journal[PATH_MAX];
	OP_AUTO_FD int fd = -1;

	if (pp_archive_session(archiving, opdb_session_of(reader, first), place) < 0)
		return op_failure(archiving->err->code);
	if (!archiving->list) {
		if (op_path(journal, "%s/" OPDB_JOURNAL, place + 1) == 0 &&
		    pp_make_parents(archiving->fd, journal) == 0)
			fd = openat(archiving->fd, place + 1, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (fd < 0)
			return fail_to_write(archiving, place, errno);
	}
	if (opdb_excerpt(reader, first, end, &sieve, fd, archiving->err) < 0)
		return op_fail_within(archiving->err, "cannot copy %s", op_basename(place));
	return 0;
}

static int copy_sessions(struct pp_archiving *archiving)
{
	const struct pp_selection *selection = &archiving->selection;
	const struct opdb_reader *reader = selection->reader;

	for (uint32_t first = 0, end; first < reader->commits.count; first = end) {
		const char *dir = opdb_session_of(reader, first);

		for (end = first + 1; end < reader->commits.count; end++)
			if (strcmp(dir, opdb_session_of(reader, end)) != 0)
				break;
		if (copy_session(archiving, first, end) < 0)
			return op_failure(archiving->err->code);
	}
	if (!archiving->places.count && !has_rows(reader))
		return pp_nothing_matches(selection, archiving->err);
	if (has_rows(reader) && is_narrowed(&selection->options->spec))
		op_notice(archiving->log,
			  "features' spans and gauges are copied whole; only --since and --until "
			  "narrow them");
	op_table_each(struct pp_code_place, place, &archiving->places)
		if (pp_archive_image(archiving, (uint32_t)place->image) < 0)
			return op_failure(archiving->err->code);
	return 0;
}

/* A log tells of all that was recorded, so it goes only with all of it. */
static int copy_logs(struct pp_archiving *archiving)
{
	static const char *const names[] = { "oprofiled.log", "operf.log" };
	const struct pp_selection *selection = &archiving->selection;
	char path[PATH_MAX], place[PATH_MAX];

	if (is_narrowed(&selection->options->spec) || pp_window_is_bounded(&selection->window))
		return 0;
	for (size_t i = 0; i < OP_COUNT_OF(names); i++) {
		if (op_path(path, "%s/../%s", selection->sessions.at[0], names[i]) < 0 ||
		    op_path(place, PP_ARCHIVE_SAMPLES "/%s", names[i]) < 0)
			continue;

		OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, path, O_NOFOLLOW);

		if (fd >= 0 && pp_archive_copy(archiving, place, fd) < 0)
			return op_failure(archiving->err->code);
	}
	return 0;
}

static int gather(struct pp_archiving *archiving)
{
	const struct pp_archive_options *options = archiving->options;
	struct pp_selection *selection = &archiving->selection;
	struct op_error *err = archiving->err;

	if ((options->as_oprofile ? pp_select : pp_select_with_rows)(
		    selection, &options->search.report, err) < 0 ||
	    pp_check_terms(selection, err) < 0 ||
	    opdb_reader_load_names(selection->reader, err) < 0 ||
	    opdb_reader_load_stacks(selection->reader, err) < 0 ||
	    pp_lines_init(&archiving->lines, selection, archiving->log, err) < 0)
		return op_failure(err->code);
	archiving->images = calloc(archiving->lines.binaries.count + 1, sizeof(*archiving->images));
	if (!archiving->images)
		return op_nomem(err);
	if ((options->as_oprofile ? pp_archive_as_oprofile : copy_sessions)(archiving) < 0 ||
	    copy_logs(archiving) < 0 ||
	    (options->with_sources && pp_archive_sources(archiving) < 0))
		return op_failure(err->code);
	pp_tell_notices(selection->catalog, archiving->log);
	op_vec_each(damage, &selection->reader->damage)
		op_notice(archiving->log, "%s %s; the archive has what could be read", damage->path,
			  damage->problem);
	if (archiving->nr_missing)
		op_notice(archiving->log,
			  "%zu %s left out, so the archive has no lines or instructions there",
			  archiving->nr_missing,
			  archiving->nr_missing == 1 ? "binary is" : "binaries are");
	return 0;
}

static void sum_up(const struct pp_archiving *archiving, const struct pp_target *target)
{
	char size[OP_SIZE_TEXT];

	op_notice(archiving->log,
		  "wrote %s, %s (samples: %" PRIu64
		  ", binaries: %zu, debug files: %zu, sources: %zu)",
		  target->name, op_format_size(size, target->bytes), archiving->samples,
		  archiving->nr_binaries, archiving->nr_debug_files, archiving->nr_sources);
}

static void free_archiving(struct pp_archiving *archiving)
{
	for (size_t i = 0; archiving->images && i < archiving->lines.binaries.count; i++)
		free(archiving->images[i].place);
	free(archiving->images);
	pp_lines_free(&archiving->lines);
	pp_selection_free(&archiving->selection);
	op_pool_free(&archiving->taken);
	op_table_free(&archiving->places);
}

int pp_archive(const struct pp_archive_options *options, FILE *out, const struct op_log *log,
	       struct op_error *err)
{
	OP_AUTO(pp_target_close) struct pp_target target = { .place = OP_NO_PLACE, .fd = -1 };
	OP_AUTO(free_archiving)
	struct pp_archiving archiving = {
		.options = options,
		.log = log,
		.err = err,
		.list = options->lists ? out : NULL,
		.fd = -1,
		.places = OP_SET(struct pp_code_place),
	};

	if (options->lists)
		return gather(&archiving);
	if (pp_target_open(&target, options->output, err) < 0)
		return op_failure(err->code);
	archiving.fd = target.fd;
	if (gather(&archiving) < 0 || pp_target_publish(&target, err) < 0)
		return op_failure(err->code);
	sum_up(&archiving, &target);
	return 0;
}
