/*
 * Messages between the daemon and a child, over a stream socket: a header of two 32-bit words in
 * host order, the type and the size of the body, and then the body. Descriptors travel with the
 * first byte.
 *
 * A message remembers how far it has got, so the socket may be blocking or not.
 */
#ifndef DAEMON_MESSAGE_H
#define DAEMON_MESSAGE_H

#include <opscope/buf.h>

#define OPD_MESSAGE_MAX_FDS 4
#define OPD_MESSAGE_MAX_SIZE ((size_t)2 << 20)

/* A zeroed one is empty. */
struct opd_message {
	uint32_t type;
	struct op_buf body;
	int fds[OPD_MESSAGE_MAX_FDS]; /* the message never closes them */
	size_t nr_fds;

	uint32_t header[2];
	size_t moved; /* bytes so far, the header's included; 0 again when it is complete */
};

/*
 * These give 0 when the message is complete, -EAGAIN if the socket must be waited for, -EPIPE if
 * the peer has gone, or another negative errno. Unless @with_fds, the kernel discards descriptors.
 */
int opd_message_send(struct opd_message *message, int socket);
int opd_message_receive(struct opd_message *message, int socket, bool with_fds);

void opd_message_free(struct opd_message *message);

static inline struct op_cursor opd_message_read(const struct opd_message *message)
{
	return op_cursor_over(message->body.bytes, message->body.size);
}

#endif
