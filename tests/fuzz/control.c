/* One packet, as a request and as a reply. What is accepted must come back alike when sent on. */
#include <sys/socket.h>

#include "libop/control.h"
#include "tests/fuzz/fuzz.h"

static void read_as_request(const int ends[2])
{
	struct op_control_request request, again;
	struct op_error err;

	if (op_control_read_request(ends[1], &request, &err) < 0)
		return;
	fuzz_assert(op_control_write_request(ends[0], request.verb, request.argument, &err) == 0 &&
		    op_control_read_request(ends[1], &again, &err) == 0);
	fuzz_assert(strcmp(request.verb, again.verb) == 0 &&
		    strcmp(request.argument, again.argument) == 0);
}

static void read_as_reply(const int ends[2])
{
	OP_AUTO(op_control_reply_free) struct op_control_reply reply = { 0 };
	OP_AUTO(op_control_reply_free) struct op_control_reply again = { 0 };
	struct op_error err;
	const int rc = op_control_read_reply(ends[1], &reply, &err);

	if (!reply.output || strlen(reply.output) > OP_CONTROL_MAX_OUTPUT)
		return;
	fuzz_assert(rc == -reply.error.code && op_control_write_reply(ends[0], &reply) == 0);
	fuzz_assert(op_control_read_reply(ends[1], &again, &err) == rc);
	fuzz_assert(again.flags == reply.flags && strcmp(again.output, reply.output) == 0 &&
		    strncmp(again.notices, reply.notices, OP_CONTROL_MAX_NOTICES) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int ends[2];

	fuzz_assert(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
	if (send(ends[0], data, size, 0) >= 0)
		read_as_request(ends);
	if (send(ends[0], data, size, 0) >= 0)
		read_as_reply(ends);
	close(ends[0]);
	close(ends[1]);
	return 0;
}
