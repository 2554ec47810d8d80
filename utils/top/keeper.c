#include "utils/top/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <opscope/file.h>

#include "daemon/signals.h"
#include "libop/install.h"

#define GRACE (3 * OP_SEC) /* between SIGTERM and SIGKILL */
#define GRACE_STEP_MS 100
#define NOT_FOUND 127

/* @output is a descriptor for both of its streams. */
static _Noreturn void become_operf(const char *dir, const struct pp_list *arguments, int output)
{
	char path[PATH_MAX];
	char **argv = calloc(arguments->count + 4, sizeof(*argv));
	const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(nothing, STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	if (op_install_path(path, OP_DIR_BIN, "operf") == 0 && argv) {
		argv[0] = path;
		argv[1] = "--session-dir";
		argv[2] = (char *)dir;
		memcpy(argv + 3, arguments->at, arguments->count * sizeof(*argv));
		execv(path, argv);
	}
	dprintf(STDERR_FILENO, "optop: cannot run %s: %s\n", path, strerror(errno));
	_exit(NOT_FOUND);
}

/* Gives what read() gave. */
static ssize_t hold_output(struct top_ending *ending, int fd)
{
	const size_t half = sizeof(ending->output) / 2;

	if (ending->size == sizeof(ending->output)) {
		memcpy(ending->output, ending->output + half, half);
		ending->size = half;
	}

	const ssize_t size =
		read(fd, ending->output + ending->size, sizeof(ending->output) - ending->size);

	ending->size += (size_t)OP_MAX(size, 0);
	return size;
}

/* Returns once operf has ended, which it is made to if optop hangs up. */
static void watch(struct top_ending *ending, pid_t operf, int optop, int output)
{
	struct op_error ignored;
	OP_AUTO_FD int end = opd_open_process(operf, &ignored);
	struct pollfd fds[] = { { end, POLLIN, 0 }, { optop, POLLIN, 0 }, { output, POLLIN, 0 } };
	uint64_t deadline = 0;

	while (end >= 0 && !fds[0].revents && (!deadline || op_now() < deadline)) {
		poll(fds, OP_COUNT_OF(fds), deadline ? GRACE_STEP_MS : -1);
		if (fds[2].revents && hold_output(ending, output) == 0)
			fds[2].fd = -1;
		if (fds[1].revents) {
			kill(-operf, SIGTERM);
			deadline = op_now() + GRACE;
			fds[1].fd = -1;
		}
	}
	if (!fds[0].revents)
		kill(-operf, SIGKILL);
	waitpid(operf, &ending->wait_status, 0);
	/* A child that the command left behind may write for ever. */
	for (deadline = op_now() + GRACE_STEP_MS * OP_MSEC; op_now() < deadline;)
		if (hold_output(ending, output) <= 0)
			break;
}

static _Noreturn void keep(const char *dir, const struct pp_list *arguments, bool holds_output,
			   int optop)
{
	struct top_ending ending = { .wait_status = W_EXITCODE(EXIT_FAILURE, 0) };
	int output[2] = { -1, -1 };
	sigset_t all, inherited;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &inherited);
	setsid();

	const pid_t operf = holds_output && pipe2(output, O_CLOEXEC) < 0 ? -1 : fork();

	if (operf == 0) {
		sigprocmask(SIG_SETMASK, &inherited, NULL);
		become_operf(dir, arguments, holds_output ? output[1] : STDERR_FILENO);
	}
	if (operf < 0) {
		ending.size = (size_t)snprintf(ending.output, sizeof(ending.output),
					       "optop: cannot start operf: %s\n", strerror(errno));
	} else {
		setpgid(operf, operf);
		op_close(&output[1]);
		fcntl(output[0], F_SETFL, O_NONBLOCK);
		watch(&ending, operf, optop, output[0]);
	}
	send(optop, &ending, sizeof(ending), MSG_NOSIGNAL);
	/* optop reads the last samples before it hangs up. */
	TEMP_FAILURE_RETRY(recv(optop, &byte, 1, 0));
	op_remove_tree(AT_FDCWD, dir);
	_exit(EXIT_SUCCESS);
}

int top_keeper_start(struct top_keeper *keeper, const struct pp_list *arguments, bool holds_output,
		     struct op_error *err)
{
	const char *parent = getenv("TMPDIR");
	int ends[2];

	if (!parent || !*parent)
		parent = P_tmpdir;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(err, "cannot start a collector");

	OP_AUTO_FD int ours = ends[0];
	OP_AUTO_FD int theirs = ends[1];

	if (op_path(keeper->dir, "%s/optop-XXXXXX", parent) < 0 || !mkdtemp(keeper->dir))
		return op_fail(err, errno, "cannot make a folder in %s: %s; set TMPDIR to another",
			       parent, strerror(errno));
	signal(SIGCHLD, SIG_DFL); /* while it is ignored, exit statuses are thrown away */

	const pid_t pid = fork();

	if (pid == 0) {
		close(ours);
		keep(keeper->dir, arguments, holds_output, theirs);
	}
	if (pid < 0) {
		const int rc = op_fail_errno(err, "cannot start a collector");

		rmdir(keeper->dir);
		return rc;
	}
	keeper->pid = pid;
	keeper->fd = op_take_fd(&ours);
	return 0;
}

void top_keeper_hear(struct top_keeper *keeper)
{
	struct top_ending *ending = &keeper->ending;

	if (!keeper->has_ended &&
	    TEMP_FAILURE_RETRY(recv(keeper->fd, ending, sizeof(*ending), 0)) != sizeof(*ending))
		*ending = (struct top_ending){ .wait_status = W_EXITCODE(EXIT_FAILURE, 0) };
	keeper->has_ended = true;
}

void top_keeper_stop(struct top_keeper *keeper)
{
	if (!keeper->pid)
		return;
	shutdown(keeper->fd, SHUT_WR);
	top_keeper_hear(keeper);
	TEMP_FAILURE_RETRY(waitpid(keeper->pid, NULL, 0));
	op_remove_tree(AT_FDCWD, keeper->dir); /* in case the keeper was killed */
	op_close(&keeper->fd);
	keeper->pid = 0;
}
