#include "libpp/sessions.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/journal.h"
#include "libdb/session.h"
#include "libop/control.h"
#include "libop/moment.h"
#include "libpp/oprofile.h"

struct search {
	struct opdb_reader *reader;
	const struct pp_spec *spec;
	struct pp_list *paths;
	char samples[PATH_MAX];
	struct pp_list known; /* the sessions in samples, sorted */
};

static bool has_entry(const char *folder, const char *name)
{
	char path[PATH_MAX];

	return op_path(path, "%s/%s", folder, name) == 0 && access(path, F_OK) == 0;
}

static int find_samples(const struct pp_spec *spec, char *samples)
{
	char daemon_dir[PATH_MAX];
	struct op_error no_home;
	const char *dir = OPDB_LOCAL_DIR;

	if (pp_spec_has(spec, PP_TAG_ARCHIVE))
		return op_path(samples, "%s%s/samples", spec->values[PP_TAG_ARCHIVE].at[0],
			       OPDB_SYSTEM_DIR);
	if (spec->session_dir)
		dir = spec->session_dir;
	else if (access(OPDB_LOCAL_DIR, F_OK) == 0)
		dir = OPDB_LOCAL_DIR;
	else if (opdb_daemon_dir(daemon_dir, &no_home) == 0 && access(daemon_dir, F_OK) == 0)
		dir = daemon_dir;
	else if (access(OPDB_SYSTEM_DIR, F_OK) == 0)
		dir = OPDB_SYSTEM_DIR;
	return op_path(samples, "%s/samples", dir);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int list_known(struct search *search, struct op_error *err)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, search->samples);

	for (const char *name; dir && (name = op_next_name(dir));) {
		OP_AUTO_FD int fd = openat(dirfd(dir), name, O_PATH | O_DIRECTORY | O_CLOEXEC);

		if (fd >= 0 && name[0] != '.' && pp_list_add(&search->known, name, err) < 0)
			return op_failure(err->code);
	}
	op_vec_sort(&search->known, by_name);
	return 0;
}

static bool is_path(const char *name)
{
	return name[0] == '/' || name[0] == '.';
}

static int not_found(const struct search *search, const char *name, struct op_error *err)
{
	const char *dir = search->spec->session_dir;
	struct pp_mention others = { 0 };

	if (is_path(name))
		return op_fail(err, ENOENT,
			       "%s is not a session; name a folder such as %s/samples/%s", name,
			       OPDB_LOCAL_DIR, OPDB_CURRENT);
	if (strcmp(name, OPDB_CURRENT) == 0 && has_entry(search->samples, "../" OP_CONTROL_SOCKET))
		return op_fail(
			err, ENOENT,
			"no samples in %s/%s yet; 'opcontrol --dump' has a running collector "
			"store them",
			search->samples, name);
	if (dir && (has_entry(dir, OPDB_JOURNAL) || pp_is_oprofile_session(dir)))
		return op_fail(err, ENOENT,
			       "%s is one session, not a session directory; write session:%s%s",
			       dir, is_path(dir) ? "" : "./", dir);
	op_vec_each(known, &search->known)
		if (strcmp(*known, name) != 0)
			pp_mention(&others, *known);
	if (others.text[0])
		return op_fail(err, ENOENT,
			       "no samples in session '%s' of %s; choose with session:NAME from %s",
			       name, search->samples, others.text);
	return op_fail(err, ENOENT,
		       "no samples in %s/%s; record some with 'operf COMMAND' or 'opcontrol "
		       "--start', or give --session-dir",
		       search->samples, name);
}

static int cannot_read(const struct search *search, const char *name, const char *path,
		       struct op_error *err)
{
	if (err->code == EACCES)
		return op_fail(err, EACCES,
			       "no permission to read %s; a session is private to whoever recorded "
			       "it, so run as that user or give another --session-dir",
			       path);
	if (err->code != ENOENT && err->code != ENOTDIR)
		return op_failure(err->code);
	return not_found(search, name, err);
}

static int add_oprofile(const struct search *search, const char *path, struct op_error *err)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;

	opdb_batch_init(&batch);
	return pp_oprofile_read(&batch, path, search->spec, err)
		       ?: opdb_reader_add_batch(search->reader, &batch, path, err);
}

static int add_session(struct search *search, const char *name, struct op_error *err)
{
	char path[PATH_MAX], real[PATH_MAX];
	int rc;

	if (pp_spec_names(search->spec, PP_TAG_SESSION_EXCLUDE, name))
		return 0;
	if (!is_path(name))
		rc = op_path(path, "%s/%s", search->samples, name);
	else
		rc = op_path(path,
			     has_entry(name, "samples/" OPDB_CURRENT) ? "%s/samples/%s" : "%s",
			     name, OPDB_CURRENT);
	if (rc < 0)
		return op_fail_errno(err, "cannot open session %s", name);
	if (!realpath(path, real))
		op_copy_text(real, sizeof(real), path);
	if (pp_list_has(search->paths, real))
		return 0;

	/* A collector that takes over OProfile's directory adds to its session. */
	const bool is_oprofiles = pp_is_oprofile_session(path);
	const bool is_ours = opdb_reader_add(search->reader, path, err) == 0;

	if (!is_ours && !(is_oprofiles && err->code == ENOENT))
		return cannot_read(search, name, path, err);
	if (is_oprofiles && add_oprofile(search, path, err) < 0 &&
	    !(is_ours && err->code == ENOENT))
		return op_failure(err->code);
	return pp_list_add(search->paths, real, err);
}

static int add_matches(struct search *search, const char *glob, struct op_error *err)
{
	bool matched = false;

	if (is_path(glob) || !strpbrk(glob, "*?[") || pp_list_has(&search->known, glob))
		return add_session(search, glob, err);
	op_vec_each(name, &search->known) {
		if (fnmatch(glob, *name, 0) != 0)
			continue;
		matched = true;
		if (add_session(search, *name, err) < 0 && err->code != ENOENT)
			return op_failure(err->code);
	}
	return matched ? 0 : not_found(search, glob, err);
}

static int add_all(struct search *search, struct op_error *err)
{
	const struct pp_list *wanted = &search->spec->values[PP_TAG_SESSION];

	if (find_samples(search->spec, search->samples) < 0)
		return op_fail_errno(err, "cannot open the session directory");
	if (list_known(search, err) < 0 ||
	    (!wanted->count && add_session(search, OPDB_CURRENT, err) < 0))
		return op_failure(err->code);
	op_vec_each(glob, wanted)
		if (add_matches(search, *glob, err) < 0)
			return op_failure(err->code);
	if (!search->paths->count)
		return op_fail(err, ENOENT,
			       "no session of %s is left to read; name more with session:, or "
			       "fewer with session-exclude:",
			       search->samples);
	return 0;
}

/* When a session directory's current session was last stored, or 0. */
static uint64_t stored_at(const char *dir)
{
	char path[PATH_MAX];
	struct stat status;

	if (op_path(path, "%s/samples/%s/%s", dir, OPDB_CURRENT, OPDB_JOURNAL) < 0 ||
	    stat(path, &status) < 0)
		return 0;
	return op_ns_of(status.st_mtim);
}

void pp_sessions_note_hidden(const struct pp_spec *spec, const struct op_log *log)
{
	char dir[PATH_MAX];
	struct op_error no_home;

	if (spec->session_dir || pp_spec_has(spec, PP_TAG_ARCHIVE) ||
	    pp_spec_has(spec, PP_TAG_SESSION) || opdb_daemon_dir(dir, &no_home) < 0)
		return;

	uint64_t local = stored_at(OPDB_LOCAL_DIR);

	if (local && stored_at(dir) > local)
		op_notice(log,
			  "reading ./%s; for the daemon's newer samples, give --session-dir=%s",
			  OPDB_LOCAL_DIR, dir);
}

int pp_sessions_open(struct opdb_reader *reader, const struct pp_spec *spec, struct pp_list *paths,
		     struct op_error *err)
{
	struct search search = { .reader = reader, .spec = spec, .paths = paths };
	int rc = add_all(&search, err);

	pp_list_free(&search.known);
	return rc;
}
