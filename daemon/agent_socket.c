#include "daemon/agent_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/impatience.h"
#include "libop/environment.h"

int opd_agent_listen(const char *dir, struct op_error *err)
{
	OP_AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char *name = address.sun_path + 1;

	if (op_agent_socket_name(name, dir, err) < 0)
		return op_failure(err->code);

	const size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&address, (socklen_t)size) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return op_take_fd(&fd);
	if (errno == EADDRINUSE)
		return op_fail(
			err, errno,
			"agents cannot reach us: another process has the socket @%s; see 'ss "
			"-xlp', or use another --session-dir",
			name);
	return op_fail_errno(err, "cannot listen for agents");
}

/* There is room for two, as a control message is padded. The kernel closes any more. */
static int take_descriptor(const struct msghdr *message)
{
	const struct cmsghdr *rights = CMSG_FIRSTHDR(message);
	int fds[2] = { -1, -1 };

	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(rights), OP_MIN(sizeof(fds), rights->cmsg_len - CMSG_LEN(0)));
	op_close(&fds[1]);
	return fds[0];
}

int opd_agent_read_hello(int fd, struct opa_hello *hello, struct opd_agent_ring *ring)
{
	OPD_IMPATIENT;
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} rights;
	struct iovec part = { hello, sizeof(*hello) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	const ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (size < 0)
		return errno == EAGAIN || errno == EINTR ? -EAGAIN : -ECONNRESET;

	OP_AUTO_FD int memory = take_descriptor(&message);

	if (!size)
		return -ECONNRESET;
	if (size != sizeof(*hello) || memcmp(hello->magic, OPA_MAGIC, sizeof(OPA_MAGIC)) != 0 ||
	    hello->version != OPA_VERSION || !memchr(hello->feature, 0, sizeof(hello->feature)) ||
	    !opd_agent_ring_map(ring, memory))
		return -EBADMSG;
	return 0;
}

void opd_agent_read_wakeup(int fd)
{
	OPD_IMPATIENT;
	char byte;

	recv(fd, &byte, sizeof(byte), MSG_DONTWAIT);
}

void opd_agent_close(int *fd)
{
	if (*fd < 0)
		return;

	OPD_IMPATIENT;

	op_close(fd);
}
