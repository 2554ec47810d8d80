#include "daemon/detach.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <opscope/file.h>

/* One of them may be a pipe whose reader waits for the launcher's every child to let go. */
static void close_inherited(int keep)
{
	OP_AUTO_DIR DIR *fds = op_open_dir(AT_FDCWD, "/proc/self/fd");

	for (const char *name; fds && (name = op_next_name(fds));) {
		int fd = (int)strtol(name, NULL, 10);

		if (fd > STDERR_FILENO && fd != keep && fd != dirfd(fds))
			close(fd);
	}
}

static int wait_until_ready(pid_t child, int fd, struct op_error *err)
{
	int status = 0;
	char ready;

	if (TEMP_FAILURE_RETRY(read(fd, &ready, 1)) == 1)
		return EXIT_SUCCESS;
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (WIFSIGNALED(status))
		return op_fail(err, ECHILD, "the daemon died while starting: %s",
			       strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status) ?: EXIT_FAILURE; /* it has said why */
}

int opd_detach_begin(int *launcher, struct op_error *err)
{
	int ends[2];

	*launcher = -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(err, "cannot detach");

	OP_AUTO_FD int parents = ends[0], childs = ends[1];

	signal(SIGCHLD, SIG_DFL);

	pid_t pid = fork();

	if (pid < 0)
		return op_fail_errno(err, "cannot detach");
	if (pid > 0) {
		op_close(&childs);
		return wait_until_ready(pid, parents, err);
	}
	op_close(&parents);
	setsid();
	close_inherited(childs);
	*launcher = op_take_fd(&childs);
	return 0;
}

void opd_detach_finish(int *launcher, FILE *terminal)
{
	OP_AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup3(null, fileno(terminal), O_CLOEXEC);
	if (chdir("/") < 0)
		perror("cannot leave the working directory");
	send(*launcher, "", 1, MSG_NOSIGNAL);
	op_close(launcher);
}
