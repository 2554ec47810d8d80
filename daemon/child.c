#include "daemon/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <opscope/text.h>

#define MAX_DYING 64
#define MAX_VARIABLES 64
#define SLICE_MS 100
#define FAREWELL_MS 1000

/* The rest of root's environment may hold secrets. */
static const char *const passed_on[] = {
	"OPSCOPE_DEBUG_PATH=", "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS=", NULL,
};

static bool is_listed(const char *variable, const char *const *list)
{
	while (list && *list)
		if (op_starts_with(variable, *list++))
			return true;
	return false;
}

static void choose_environment(const struct opd_child *child, char *chosen[MAX_VARIABLES + 1])
{
	size_t count = 0;

	for (char **variable = environ; variable && *variable && count < MAX_VARIABLES; variable++)
		if (is_listed(*variable, passed_on) || is_listed(*variable, child->variables))
			chosen[count++] = *variable;
	chosen[count] = NULL;
}

/* Gives 0 or a positive errno, as posix_spawn() does. */
static int spawn(const struct opd_child *child, pid_t *pid, const char *program, int socket)
{
	char *arguments[] = { (char *)program, NULL }, *variables[MAX_VARIABLES + 1];
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t all, none;

	choose_environment(child, variables);
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&files);

	int code = posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);

	if (!code)
		code = posix_spawn(pid, program, &files, &attributes, arguments, variables);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return code;
}

static void reap(struct opd_child *child)
{
	for (size_t i = child->dying.count; i-- > 0;)
		if (waitpid(child->dying.at[i], NULL, WNOHANG) != 0)
			op_vec_remove(&child->dying, &child->dying.at[i]);
}

int opd_child_start(struct opd_child *child, const char *program, struct op_error *err)
{
	int pair[2];

	opd_child_stop(child);
	if (child->dying.count >= MAX_DYING)
		return op_fail(err, EAGAIN, "cannot run %s: %d of them are stuck in the kernel",
			       program, MAX_DYING);
	if (op_vec_reserve(&child->dying, 1) < 0)
		return op_nomem(err);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return op_fail_errno(err, "cannot run %s", program);

	OP_AUTO_FD int ours = pair[0];
	OP_AUTO_FD int theirs = pair[1];
	pid_t pid;

	if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0 || (errno = spawn(child, &pid, program, theirs)))
		return op_fail_errno(err, "cannot run %s", program);
	child->pid = pid;
	child->socket = op_take_fd(&ours);
	return 0;
}

void opd_child_stop(struct opd_child *child)
{
	if (child->pid) {
		/* If somebody else has reaped it, the pid is no longer ours to signal. */
		if (waitpid(child->pid, NULL, WNOHANG) == 0) {
			kill(child->pid, SIGKILL);
			child->dying.at[child->dying.count++] = child->pid;
		}
		op_close(&child->socket);
		child->pid = 0;
	}
	reap(child);
}

void opd_child_free(struct opd_child *child)
{
	opd_child_stop(child);
	for (int waited = 0; child->dying.count && waited < FAREWELL_MS; waited++) {
		poll(NULL, 0, 1);
		reap(child);
	}
	op_vec_free(&child->dying);
}

/* Waits in slices, so that time for which we were suspended is not held against the child. */
static int wait_for(const struct opd_child *child, short events, uint64_t *patience)
{
	uint64_t before = op_now();

	if (!*patience)
		return -ETIMEDOUT;
	poll(&(struct pollfd){ .fd = child->socket, .events = events }, 1, SLICE_MS);

	uint64_t waited = op_now() - before;

	waited = OP_MIN(waited, SLICE_MS * OP_MSEC);
	*patience -= OP_MIN(waited, *patience);
	return 0;
}

static int exchange(struct opd_child *child, struct opd_message *request, struct opd_message *reply,
		    uint64_t patience)
{
	int rc;

	request->moved = reply->moved = 0;
	while ((rc = opd_message_send(request, child->socket)) == -EAGAIN)
		if (wait_for(child, POLLOUT, &patience) < 0)
			return -ETIMEDOUT;
	if (rc < 0)
		return rc;
	while ((rc = opd_message_receive(reply, child->socket, false)) == -EAGAIN)
		if (wait_for(child, POLLIN, &patience) < 0)
			return -ETIMEDOUT;
	return rc;
}

int opd_child_call(struct opd_child *child, struct opd_message *request, struct opd_message *reply,
		   unsigned int timeout_ms)
{
	int rc = exchange(child, request, reply, timeout_ms * OP_MSEC);

	if (rc < 0)
		opd_child_stop(child);
	else
		reap(child);
	return rc;
}
