#include "daemon/message.h"

#include <sys/socket.h>

#include <opscope/error.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int) * OPD_MESSAGE_MAX_FDS)];
};

/* What is left of the header, or else of the body. */
static struct iovec rest_of(struct opd_message *message)
{
	if (message->moved < sizeof(message->header))
		return (struct iovec){ (char *)message->header + message->moved,
				       sizeof(message->header) - message->moved };

	size_t done = message->moved - sizeof(message->header);

	return (struct iovec){ message->body.bytes + done, message->body.size - done };
}

static bool is_complete(struct opd_message *message)
{
	if (message->moved < sizeof(message->header) + message->body.size)
		return false;
	message->moved = 0;
	return true;
}

static int socket_failure(ssize_t moved)
{
	return moved == 0 || errno == ECONNRESET ? -EPIPE : op_failure(errno);
}

static void attach_fds(const struct opd_message *message, struct msghdr *packet,
		       union control *control)
{
	size_t size = message->nr_fds * sizeof(int);

	memset(control, 0, sizeof(*control));
	control->header.cmsg_len = CMSG_LEN(size);
	control->header.cmsg_level = SOL_SOCKET;
	control->header.cmsg_type = SCM_RIGHTS;
	memcpy(control->bytes + CMSG_LEN(0), message->fds, size);
	packet->msg_control = control;
	packet->msg_controllen = CMSG_SPACE(size);
}

int opd_message_send(struct opd_message *message, int socket)
{
	if (message->body.failed)
		return -ENOMEM;
	if (message->body.size > OPD_MESSAGE_MAX_SIZE)
		return -EMSGSIZE;
	message->header[0] = message->type;
	message->header[1] = (uint32_t)message->body.size;
	while (!is_complete(message)) {
		struct iovec rest = rest_of(message);
		struct msghdr packet = { .msg_iov = &rest, .msg_iovlen = 1 };
		union control control;

		if (!message->moved && message->nr_fds)
			attach_fds(message, &packet, &control);

		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL));

		if (sent <= 0)
			return socket_failure(sent);
		message->moved += (size_t)sent;
	}
	return 0;
}

static void take_fds(struct opd_message *message, const struct msghdr *packet)
{
	const union control *control = packet->msg_control;

	if (!CMSG_FIRSTHDR(packet) || control->header.cmsg_type != SCM_RIGHTS)
		return;
	message->nr_fds = (control->header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(message->fds, control->bytes + CMSG_LEN(0), message->nr_fds * sizeof(int));
}

static int accept_header(struct opd_message *message)
{
	message->type = message->header[0];
	if (message->header[1] > OPD_MESSAGE_MAX_SIZE)
		return -EMSGSIZE;
	return op_buf_extend(&message->body, message->header[1]) ? 0 : -ENOMEM;
}

int opd_message_receive(struct opd_message *message, int socket, bool with_fds)
{
	if (!message->moved) {
		op_buf_clear(&message->body);
		message->nr_fds = 0;
	}
	while (!is_complete(message)) {
		struct iovec rest = rest_of(message);
		struct msghdr packet = { .msg_iov = &rest, .msg_iovlen = 1 };
		union control control;

		if (!message->moved && with_fds) {
			packet.msg_control = &control;
			packet.msg_controllen = sizeof(control);
		}

		ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));

		if (got <= 0)
			return socket_failure(got);
		take_fds(message, &packet);
		message->moved += (size_t)got;

		int rc = message->moved == sizeof(message->header) ? accept_header(message) : 0;

		if (rc < 0)
			return rc;
	}
	return 0;
}

void opd_message_free(struct opd_message *message)
{
	op_buf_free(&message->body);
}
