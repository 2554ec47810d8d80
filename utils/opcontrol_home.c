#include "utils/opcontrol_home.h"

#include <pwd.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/session.h"

#define SESSION_LINK "session-dir"
#define SETTINGS_LINK "settings-dir"
#define WAY_BACK "; 'opcontrol --session-dir=%s' goes back to the default"

static bool is_own(const char *path)
{
	struct stat st;

	return path && *path == '/' && stat(path, &st) == 0 && st.st_uid == geteuid();
}

static void read_link(char *target, const char *folder, const char *name)
{
	char path[PATH_MAX];
	ssize_t size = is_own(folder) && op_path(path, "%s/%s", folder, name) == 0
			       ? readlink(path, target, PATH_MAX - 1)
			       : 0;

	target[OP_MAX(size, 0)] = '\0';
}

static bool find_file(char *path, const char *folder, const char *name)
{
	if (op_path(path, "%s/%s", folder, name) == 0 && access(path, F_OK) == 0)
		return true;
	*path = '\0';
	return false;
}

void home_read(struct home *home)
{
	const char *folder = getenv("HOME"), *state = getenv("XDG_STATE_HOME");

	*home = (struct home){ 0 };
	/* sudo may leave the caller's variables, whose files root must neither obey nor write. */
	if (!is_own(folder)) {
		const struct passwd *user = getpwuid(geteuid());

		folder = user ? user->pw_dir : NULL;
		state = is_own(state) ? state : NULL;
	}
	if (!is_own(folder))
		folder = NULL;
	if (folder && !find_file(home->old_settings, folder, ".oprofile/daemonrc_new"))
		find_file(home->old_settings, folder, ".oprofile/daemonrc");
	if (state && *state == '/'
		    ? op_path(home->state, "%s/opcontrol", state) < 0
		    : !folder || op_path(home->state, "%s/.local/state/opcontrol", folder) < 0)
		*home->state = '\0';
	read_link(home->session_dir, home->state, SESSION_LINK);
	read_link(home->settings_dir, home->state, SETTINGS_LINK);
}

static bool is_same_dir(const char *one, const char *other)
{
	char a[PATH_MAX], b[PATH_MAX];

	return strcmp(realpath(one, a) ?: one, realpath(other, b) ?: other) == 0;
}

int home_choose_dir(const struct home *home, char *dir, const struct op_log *log,
		    struct op_error *err)
{
	char usual[PATH_MAX];

	op_copy_text(dir, PATH_MAX, home->session_dir);
	if (!*dir && *home->old_settings &&
	    op_settings_read_session_dir(home->old_settings, dir, err) < 0)
		return op_failure(err->code);
	if (!*dir)
		return opdb_daemon_dir(dir, err);
	if (opdb_daemon_dir(usual, err) < 0)
		op_notice(log, "using --session-dir=%s", dir);
	else if (is_same_dir(dir, usual))
		return 0;
	else if (*home->session_dir)
		op_notice(log, "using the remembered --session-dir=%s" WAY_BACK, dir, usual);
	else
		op_notice(log, "using --session-dir=%s, which %s names" WAY_BACK, dir,
			  home->old_settings, usual);
	return 0;
}

/* What cannot be looked at counts as there, so that loading it says why. */
static bool has_settings(const char *dir)
{
	char path[PATH_MAX];

	return find_file(path, dir, OP_SETTINGS_FILE) || errno != ENOENT;
}

int home_load_settings(const struct home *home, struct op_settings *settings, const char *dir,
		       const struct op_log *log, struct op_error *err)
{
	char lent[PATH_MAX];
	const char *inherited =
		*home->settings_dir && find_file(lent, home->settings_dir, OP_SETTINGS_FILE)
			? lent
			: home->old_settings;

	if (!*inherited || has_settings(dir))
		return op_settings_load(settings, dir, log, err);
	op_notice(log, "%s has no settings yet; taking those of %s", dir, inherited);
	return op_settings_load_file(settings, inherited, log, err);
}

static int write_link(const char *folder, const char *name, const char *target)
{
	char path[PATH_MAX], draft[PATH_MAX];

	if (op_path(path, "%s/%s", folder, name) < 0 || op_path(draft, "%s.%d", path, getpid()) < 0)
		return -1;
	unlink(draft);
	return symlink(target, draft) ?: rename(draft, path);
}

/* Nobody should learn only from a later call that this one has moved it. */
static void tell_of_move(const struct home *home, const char *dir, const struct op_log *log)
{
	char before[PATH_MAX];
	struct op_error err;

	if (home_choose_dir(home, before, &(struct op_log){ 0 }, &err) < 0 ||
	    !is_same_dir(before, dir))
		op_notice(log, "from now on, calls that name no --session-dir use %s", dir);
}

int home_remember(const struct home *home, const char *dir, bool lends_settings,
		  const struct op_log *log, struct op_error *err)
{
	char real[PATH_MAX];

	if (!*home->state)
		return op_fail(err, ENOENT, "HOME is no folder of this user's");
	if (op_make_dirs(home->state, 0700, err) < 0)
		return op_failure(err->code);
	if (!is_own(home->state))
		return op_fail(err, EPERM, "%s is another user's", home->state);

	/* Only a directory that the user has not named can be missing, and that one is absolute. */
	const char *target = realpath(dir, real) ?: dir;

	if (write_link(home->state, SESSION_LINK, target) < 0 ||
	    (lends_settings && write_link(home->state, SETTINGS_LINK, target) < 0))
		return op_fail_errno(err, "cannot write in %s", home->state);
	tell_of_move(home, target, log);
	return 0;
}
