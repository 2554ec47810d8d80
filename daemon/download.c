/* opscope-download: fetches debug files for the daemon, without privileges. It parses none. */
#include "daemon/download.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "daemon/jail.h"
#include "daemon/message.h"
#include "libimage/debuginfod.h"
#include "libimage/image.h"

#define NR_THREADS 4
#define SYSTEM_CACHE "/var/cache"
#define VAULT "opscope-debuginfod"
#define CACHE "files"
#define MAX_SECONDS "600"

struct desk {
	pthread_mutex_t receiving, sending;
	const struct op_error *unfit; /* if set, every request fails for this reason */
};

/*
 * Root's own cache is trusted by root's debugger, so nobody must not write to it. Ours belongs to
 * nobody, and lies in a folder that only root can enter. We go in first, and so are the only one of
 * nobody's processes that can reach it.
 */
static int enter_private_cache(struct op_error *err)
{
	const char *base = getenv("DEBUGINFOD_CACHE_PATH");
	char path[PATH_MAX];
	struct stat st;

	if (op_path(path, "%s/" VAULT, base && *base ? base : SYSTEM_CACHE) < 0)
		return op_fail_errno(err, "cannot use DEBUGINFOD_CACHE_PATH");
	if (op_make_dirs(path, 0700, err) < 0)
		return op_fail_within(err, "set DEBUGINFOD_CACHE_PATH to another folder");

	OP_AUTO_FD int vault = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (vault < 0 || fstat(vault, &st) < 0 || st.st_uid != 0 || (st.st_mode & 077))
		return op_fail(err, EPERM, "%s is not a folder of root's alone; remove it", path);
	if ((mkdirat(vault, CACHE, 0700) < 0 && errno != EEXIST) || fchdir(vault) < 0 ||
	    chdir(CACHE) < 0 || opd_jail_give(".") < 0 ||
	    setenv("DEBUGINFOD_CACHE_PATH", ".", 1) < 0)
		return op_fail_errno(err, "cannot use %s/" CACHE, path);
	return 0;
}

/* False when the daemon has gone. */
static bool receive(struct desk *desk, char *build_id, size_t room)
{
	OP_AUTO(opd_message_free) struct opd_message request = { 0 };
	size_t size = 0;

	pthread_mutex_lock(&desk->receiving);

	const int rc = opd_message_receive(&request, STDIN_FILENO, false);

	pthread_mutex_unlock(&desk->receiving);
	if (rc < 0)
		return false;

	struct op_cursor in = opd_message_read(&request);
	const char *text = op_get_text(&in, &size);

	snprintf(build_id, room, "%.*s", text ? (int)size : 0, text ?: "");
	return true;
}

static void answer(struct desk *desk, const char *build_id)
{
	OP_AUTO(opd_message_free) struct opd_message reply = { .type = OPD_DOWNLOAD_FAILED };
	struct op_error err = desk->unfit ? *desk->unfit : (struct op_error){ 0 };
	OP_AUTO_FD int fd = -1;

	if (!desk->unfit)
		fd = opimg_debuginfod_fetch(OPIMG_FETCH_DEBUGINFO, build_id, NULL, &err);
	if (fd >= 0) {
		reply.type = OPD_DOWNLOAD_FOUND;
		reply.fds[reply.nr_fds++] = fd;
	} else if (!desk->unfit && fd == -ENOENT) {
		reply.type = OPD_DOWNLOAD_MISSING;
	}
	op_put_text(&reply.body, build_id);
	op_put_text(&reply.body, err.text);
	pthread_mutex_lock(&desk->sending);
	opd_message_send(&reply, STDIN_FILENO);
	pthread_mutex_unlock(&desk->sending);
}

static void *serve(void *desk)
{
	char build_id[2 * OPIMG_MAX_BUILD_ID + 1];

	while (receive(desk, build_id, sizeof(build_id)))
		answer(desk, build_id);
	return NULL;
}

/*
 * libdebuginfod would remember a cancelled download as a miss, and never clears away one that was
 * cut short. So we remove its temporary files, BUILD-ID/debuginfo.XXXXXX, and leave it no time.
 */
static void remove_partial_files(void)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, "/proc/self/fd");
	char path[PATH_MAX];

	for (const char *name; dir && (name = op_next_name(dir));) {
		const ssize_t size = readlinkat(dirfd(dir), name, path, sizeof(path) - 1);

		path[OP_MAX(size, 0)] = '\0';
		if (fnmatch("/*/debuginfo.??????", path, 0) != 0 || unlink(path) == 0)
			continue;

		/* Root's cache can only be reached from inside. */
		const char *folder = memrchr(path, '/', (size_t)(strrchr(path, '/') - path));

		unlink(folder + 1);
	}
}

int main(void)
{
	struct desk desk = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, NULL };
	struct pollfd socket = { .fd = STDIN_FILENO, .events = POLLRDHUP };
	pthread_t thread;
	size_t count = 0;
	struct op_error err;
	struct stat st;

	if (fstat(STDIN_FILENO, &st) < 0 || !S_ISSOCK(st.st_mode)) {
		fputs(OPD_DOWNLOAD_PROGRAM ": only oprofiled and operf run this program\n", stderr);
		return EXIT_FAILURE;
	}
	/* A file that is too large, or a server that hangs up, then fails just one request. */
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	setenv("DEBUGINFOD_MAXTIME", MAX_SECONDS, 0);
	if ((geteuid() == 0 && enter_private_cache(&err) < 0) || opd_jail_enter_online(&err) < 0)
		desk.unfit = &err;
	for (; count < NR_THREADS && pthread_create(&thread, NULL, serve, &desk) == 0; count++)
		pthread_detach(thread);
	if (count)
		TEMP_FAILURE_RETRY(poll(&socket, 1, -1));
	remove_partial_files();
	/* LeakSanitizer would run at a normal exit, and it may not trace us. */
	_exit(EXIT_SUCCESS);
}
