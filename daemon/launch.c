#include "daemon/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <opscope/file.h>

/* What shells give for a command that they cannot run, and for one that they cannot find. */
enum {
	CANNOT_RUN = 126,
	NOT_FOUND = 127,
};

/* Gives the next packet, or NULL if there is no memory for it. Ends us if none comes. */
static char *receive(int gate)
{
	const ssize_t size = TEMP_FAILURE_RETRY(recv(gate, NULL, 0, MSG_PEEK | MSG_TRUNC));
	static char empty[1];
	char *text = size > 1 ? malloc((size_t)size) : empty;

	if (size <= 0 || TEMP_FAILURE_RETRY(recv(gate, text, text ? (size_t)size : 0, 0)) < 0)
		_exit(EXIT_FAILURE);
	return text;
}

/*
 * Through @gate come variables to set, and then an empty text, which means go. A successful exec
 * closes it; a failed one sends back errno.
 */
static _Noreturn void become(const char *const *argv, int gate)
{
	bool has_all = true;

	for (char *line; !(line = receive(gate)) || *line;)
		has_all &= line && putenv(line) == 0;
	if (has_all)
		execvp(argv[0], (char *const *)argv);

	int code = has_all ? errno : ENOMEM;

	send(gate, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(code == ENOENT ? NOT_FOUND : CANNOT_RUN);
}

int opd_command_hold(struct opd_command *command, const char *const *argv, struct op_error *err)
{
	int gate[2];

	*command = (struct opd_command){ .name = argv[0], .gate = -1 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gate) < 0)
		return op_fail_errno(err, "cannot start %s", argv[0]);

	/* While SIGCHLD is ignored, the kernel throws exit statuses away. */
	sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();

	if (pid == 0) {
		signal(SIGCHLD, inherited);
		close(gate[0]);
		become(argv, gate[1]);
	}
	op_close(&gate[1]);
	if (pid < 0) {
		op_close(&gate[0]);
		return op_fail_errno(err, "cannot start %s", argv[0]);
	}
	command->pid = pid;
	command->gate = gate[0];
	return 0;
}

static int fail_to_run(const char *name, int code, struct op_error *err)
{
	bool is_path = strchr(name, '/'), exists = access(name, F_OK) == 0;

	if (code == ENOENT && is_path && exists)
		return op_fail(err, code,
			       "cannot run %s: its interpreter is missing; check its #! line, "
			       "line endings included, or what it was built for",
			       name);
	if (code == ENOENT && exists)
		return op_fail(err, code, "cannot run %s: it is not in PATH; did you mean ./%s?",
			       name, name);
	if (code == ENOENT && !is_path)
		return op_fail(err, code, "cannot run %s: it is not in PATH", name);
	return op_fail(err, code, "cannot run %s: %s", name, strerror(code));
}

int opd_command_set(struct opd_command *command, const char *line, struct op_error *err)
{
	if (send(command->gate, line, strlen(line) + 1, MSG_NOSIGNAL) < 0)
		return op_fail_errno(err, "cannot set the environment of %s", command->name);
	return 0;
}

const char *opd_command_file(const struct opd_command *command, char path[PATH_MAX])
{
	if (strchr(command->name, '/'))
		return command->name;
	for (const char *dir = getenv("PATH") ?: "/bin:/usr/bin";; dir++) {
		const int size = (int)strcspn(dir, ":");
		struct stat st;

		if (op_path(path, "%.*s%s%s", size, dir, size ? "/" : "", command->name) == 0 &&
		    access(path, X_OK) == 0 && stat(path, &st) == 0 && S_ISREG(st.st_mode))
			return path;
		dir += size;
		if (!*dir)
			return command->name;
	}
}

int opd_command_release(struct opd_command *command, struct op_error *err)
{
	OP_AUTO_FD int gate = op_take_fd(&command->gate);
	int code = 0;

	if (send(gate, "", 1, MSG_NOSIGNAL) < 0 ||
	    TEMP_FAILURE_RETRY(recv(gate, &code, sizeof(code), 0)) < 0)
		return op_fail(err, ECANCELED, "%s was ended before it could start", command->name);
	return code ? fail_to_run(command->name, code, err) : 0;
}

static bool has_had(const struct opd_command *command, const struct signalfd_siginfo *info)
{
	if (info->ssi_code != SI_KERNEL)
		return (pid_t)info->ssi_pid == command->pid;
	/* A terminal signals its whole foreground group, but tells only the leader of a hang-up. */
	if (info->ssi_signo == SIGHUP && getsid(0) == getpid())
		return false;
	/* An alarm that was set before we were run is ours alone. */
	return info->ssi_signo != SIGALRM && getpgid(command->pid) == getpgrp();
}

bool opd_command_take_signal(const struct opd_command *command, const struct signalfd_siginfo *info)
{
	struct sigaction inherited;

	if (command->pid) {
		if (!has_had(command, info))
			kill(command->pid, (int)info->ssi_signo);
		return false;
	}
	/* A script's background jobs ignore SIGINT too, but that one is sent to end us. */
	sigaction(SIGHUP, NULL, &inherited);
	return info->ssi_signo != SIGHUP || inherited.sa_handler != SIG_IGN;
}

int opd_command_wait(struct opd_command *command)
{
	int status = 0;

	if (!command->pid)
		return status;
	/* Not by closing it alone: a process that the collector forked may hold a copy. */
	shutdown(command->gate, SHUT_RDWR);
	op_close(&command->gate);
	TEMP_FAILURE_RETRY(waitpid(command->pid, &status, 0));
	command->pid = 0;
	return status;
}

int opd_exit_like(int wait_status)
{
	if (!WIFSIGNALED(wait_status))
		return WEXITSTATUS(wait_status);

	int number = WTERMSIG(wait_status);
	sigset_t set;

	prctl(PR_SET_DUMPABLE, 0); /* our core must not replace the command's */
	signal(number, SIG_DFL);
	sigemptyset(&set);
	sigaddset(&set, number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(number);
	return 128 + number; /* the first process of a namespace survives that */
}

void opd_reserve_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
			return;
}
