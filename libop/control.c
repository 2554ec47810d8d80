#include "libop/control.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <opscope/buf.h>

#include "libop/place.h"

#define MAGIC "OPCTL"
#define MAX_REQUEST (OP_CONTROL_MAX_ARGUMENT + 1024)
#define MAX_REPLY (OP_CONTROL_MAX_NOTICES + OP_CONTROL_MAX_OUTPUT + 4096)
#define PATIENCE_S 120

/* sun_path is far shorter than a path may be, so the way to the socket is through a descriptor. */
static struct sockaddr_un address_in(int dirfd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dirfd,
		 OP_CONTROL_SOCKET);
	return address;
}

/* Gives the socket's file, and a name that goes on meaning it even if a link takes its place. */
static int hold_socket(int dirfd, struct sockaddr_un *address)
{
	OP_AUTO_FD int fd = openat(dirfd, OP_CONTROL_SOCKET, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	if (!S_ISSOCK(st.st_mode) || st.st_nlink > 1) {
		errno = ECONNREFUSED;
		return -1;
	}
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d", fd);
	return op_take_fd(&fd);
}

int op_control_listen(int dirfd, const char *dir, struct op_error *err)
{
	OP_AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = address_in(dirfd);

	unlinkat(dirfd, OP_CONTROL_SOCKET, 0);
	/* The file that bind makes takes the socket's mode. */
	if (fd < 0 || fchmod(fd, 0600) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return op_fail_errno(err, "cannot create the control socket %s/%s", dir,
				     OP_CONTROL_SOCKET);
	return op_take_fd(&fd);
}

int op_control_share(int dirfd, const char *dir, gid_t group, struct op_error *err)
{
	struct sockaddr_un address;
	OP_AUTO_FD int file = hold_socket(dirfd, &address);

	if (file < 0 || chown(address.sun_path, (uid_t)-1, group) < 0 ||
	    chmod(address.sun_path, group == OP_NO_GROUP ? 0600 : 0660) < 0)
		return op_fail_errno(err, "cannot set the group of %s/%s", dir, OP_CONTROL_SOCKET);
	return 0;
}

int op_control_connect(const char *dir, struct op_error *err)
{
	OP_AUTO_FD int dirfd = op_open_folder(dir, O_PATH, 0, err);

	if (dirfd == -EXDEV)
		return op_fail_within(err, "cannot use %s", dir);
	if (dirfd < 0)
		errno = -dirfd;

	const struct timeval patience = { .tv_sec = PATIENCE_S };
	struct sockaddr_un address;
	OP_AUTO_FD int file = dirfd < 0 ? -1 : hold_socket(dirfd, &address);
	OP_AUTO_FD int fd = file < 0 ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
	    TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) == 0)
		return op_take_fd(&fd);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return op_fail(err, ESRCH,
			       "no daemon is running in %s; run 'opcontrol --start', or name its "
			       "folder with --session-dir",
			       dir);
	if (errno == EACCES)
		return op_fail(err, EACCES,
			       "%s is another user's; run this as its owner or as root, or choose "
			       "another --session-dir",
			       dir);
	return op_fail_errno(err, "cannot reach the daemon in %s", dir);
}

static struct ucred peer_of(int fd)
{
	struct ucred peer = { .uid = (uid_t)-1 };
	socklen_t size = sizeof(peer);

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	return peer;
}

/* The groups are those that the peer had when it connected. */
static bool has_supplementary_group(int fd, gid_t group)
{
	socklen_t size = 0;

	getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

	OP_AUTO_FREE gid_t *groups = size ? malloc(size) : NULL;

	if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == group)
			return true;
	return false;
}

int op_control_check_peer(int fd, gid_t group, struct op_error *err)
{
	const struct ucred peer = peer_of(fd);

	if (peer.uid == 0 || peer.uid == geteuid())
		return OP_PEER_OWNER;
	if (group != OP_NO_GROUP && (peer.gid == group || has_supplementary_group(fd, group)))
		return OP_PEER_MEMBER;
	return op_fail(err, EPERM,
		       "the daemon belongs to user %u; run this as that user or as root",
		       geteuid());
}

static void put_header(struct op_buf *packet)
{
	op_put_bytes(packet, MAGIC, strlen(MAGIC));
	op_put_uint(packet, OP_CONTROL_VERSION);
}

static int get_header(struct op_cursor *packet, struct op_error *err)
{
	const char *magic = op_get_bytes(packet, strlen(MAGIC));
	uint64_t version = op_get_uint(packet);

	if (packet->failed || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
		return op_fail(err, EPROTO, "that is not opscope's control protocol");
	if (version != OP_CONTROL_VERSION)
		return op_fail(err, EPROTONOSUPPORT,
			       "the daemon and opcontrol are of different releases (protocols %d "
			       "and %llu); end the daemon with SIGTERM and start it again",
			       OP_CONTROL_VERSION, (unsigned long long)version);
	return 0;
}

static void get_string(struct op_cursor *packet, char *to, size_t room)
{
	size_t size = 0;
	const char *text = op_get_text(packet, &size);

	*to = '\0';
	if (!text || size >= room || memchr(text, '\0', size))
		op_cursor_fail(packet);
	else
		*(char *)mempcpy(to, text, size) = '\0';
}

static char *copy_string(struct op_cursor *packet)
{
	size_t size = 0;
	const char *text = op_get_text(packet, &size);

	return text ? strndup(text, size) : NULL;
}

static int send_packet(int fd, const struct op_buf *packet, int flags)
{
	if (packet->failed)
		return -ENOMEM;
	if (TEMP_FAILURE_RETRY(send(fd, packet->bytes, packet->size, flags | MSG_NOSIGNAL)) < 0)
		return op_failure(errno);
	return 0;
}

static int fail_to_hear(int fd, int code, struct op_error *err)
{
	if (code == EAGAIN)
		return op_fail(err, ETIMEDOUT,
			       "the daemon, pid %d, has not answered in %d s; see whether it is "
			       "stopped or waits for its disk",
			       peer_of(fd).pid, PATIENCE_S);
	if (code == ECONNRESET || code == EPIPE)
		return op_fail(err, ECONNRESET,
			       "the daemon ended without answering; see samples/oprofiled.log in "
			       "its session directory");
	return op_fail(err, code, "cannot talk to the daemon: %s", strerror(code));
}

int op_control_write_request(int fd, const char *verb, const char *argument, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf packet = { 0 };

	if (strlen(argument) > OP_CONTROL_MAX_ARGUMENT)
		return op_fail(err, E2BIG,
			       "the argument of --%s is longer than the limit of %d bytes", verb,
			       OP_CONTROL_MAX_ARGUMENT);
	put_header(&packet);
	op_put_text(&packet, verb);
	op_put_text(&packet, argument);

	int rc = send_packet(fd, &packet, 0);

	return rc < 0 ? fail_to_hear(fd, -rc, err) : 0;
}

int op_control_read_request(int fd, struct op_control_request *request, struct op_error *err)
{
	uint8_t bytes[MAX_REQUEST];
	ssize_t size = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);

	if (size <= 0)
		return op_fail(err, size < 0 && errno == EAGAIN ? EAGAIN : ECONNRESET,
			       "no request has come");

	struct op_cursor packet = op_cursor_over(bytes, (size_t)size);
	int rc = get_header(&packet, err);

	if (rc < 0)
		return rc;
	get_string(&packet, request->verb, sizeof(request->verb));
	get_string(&packet, request->argument, sizeof(request->argument));
	return packet.failed ? op_fail(err, EPROTO, "the request is damaged or too long") : 0;
}

int op_control_write_reply(int fd, const struct op_control_reply *reply)
{
	OP_AUTO(op_buf_free) struct op_buf packet = { 0 };
	const char *notices = reply->notices ?: "", *output = reply->output ?: "";
	size_t notices_size = strnlen(notices, OP_CONTROL_MAX_NOTICES);
	struct op_error error = reply->error;

	if (strlen(output) > OP_CONTROL_MAX_OUTPUT) {
		op_set_error(&error, EMSGSIZE, "the daemon's answer is over the limit of %d bytes",
			     OP_CONTROL_MAX_OUTPUT);
		output = "";
	}
	put_header(&packet);
	op_put_uint(&packet, reply->flags);
	op_put_uint(&packet, (uint64_t)error.code);
	op_put_text(&packet, error.code ? error.text : "");
	op_put_uint(&packet, notices_size);
	op_put_bytes(&packet, notices, notices_size);
	op_put_text(&packet, output);
	return send_packet(fd, &packet, MSG_DONTWAIT);
}

int op_control_read_reply(int fd, struct op_control_reply *reply, struct op_error *err)
{
	OP_AUTO_FREE uint8_t *bytes = malloc(MAX_REPLY);

	*reply = (struct op_control_reply){ .pid = peer_of(fd).pid };
	if (!bytes)
		return op_nomem(err);

	ssize_t size = TEMP_FAILURE_RETRY(recv(fd, bytes, MAX_REPLY, 0));

	if (size <= 0)
		return fail_to_hear(fd, size < 0 ? errno : ECONNRESET, err);

	struct op_cursor packet = op_cursor_over(bytes, (size_t)size);
	int rc = get_header(&packet, err);

	if (rc < 0)
		return rc;
	reply->flags = (unsigned int)op_get_uint(&packet);
	reply->error.code = (int)op_get_below(&packet, 4096);
	get_string(&packet, reply->error.text, sizeof(reply->error.text));
	reply->notices = copy_string(&packet);
	reply->output = copy_string(&packet);
	if (packet.failed)
		return op_fail(err, EPROTO, "the daemon's reply is damaged");
	if (!reply->notices || !reply->output)
		return op_nomem(err);
	return reply->error.code ? op_fail(err, reply->error.code, "%s", reply->error.text) : 0;
}

int op_control_call(const char *dir, const char *verb, const char *argument,
		    struct op_control_reply *reply, struct op_error *err)
{
	OP_AUTO_FD int fd = op_control_connect(dir, err);

	*reply = (struct op_control_reply){ 0 };
	if (fd < 0)
		return fd;
	return op_control_write_request(fd, verb, argument, err)
		       ?: op_control_read_reply(fd, reply, err);
}

void op_control_reply_free(struct op_control_reply *reply)
{
	free(op_take(&reply->notices));
	free(op_take(&reply->output));
}
