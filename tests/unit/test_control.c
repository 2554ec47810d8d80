/* The protocol and its server, with the clients in the same thread. */
#include "tests/unit/unit.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/server.h"

#define AUTO_REPLY OP_AUTO(op_control_reply_free) struct op_control_reply

static struct opdb_session_dir dir;
static struct opd_loop loop;
static struct op_log server_log;
static struct opd_server server;
static struct opd_call *held[2 * OPD_MAX_CALLS];
static size_t nr_held;

static void handle(struct opd_call *call)
{
	const char *verb = call->request.verb, *argument = call->request.argument;

	op_notice(&server_log, "serving %s", verb);
	if (strcmp(verb, "hold") == 0) {
		held[nr_held++] = call;
		return;
	}
	if (strcmp(verb, "flood") == 0) {
		for (int i = 0; i < OP_CONTROL_MAX_NOTICES; i++)
			op_notice(&server_log, "again");
		fprintf(call->output, "%*s", (int)strtol(argument, NULL, 10), "");
	} else {
		fputs(argument, call->output);
	}
	opd_server_answer(call,
			  strcmp(verb, "fail") == 0 ? &(struct op_error){ EBUSY, "no" } : NULL);
}

/* Does all that the server can do without waiting. */
static void settle(void)
{
	for (struct epoll_event event; epoll_wait(loop.fd, &event, 1, 0) == 1;) {
		struct opd_watch *watch = event.data.ptr;

		watch->ready(watch, event.events);
	}
}

static void open_server(void)
{
	server = (struct opd_server){ .handle = handle, .flags = OP_CONTROL_DAEMON };
	assert_ok(opdb_dir_open(&dir, "session", &err));
	assert_ok(opd_loop_open(&loop, &err));
	assert_ok(opd_server_open(&server, &dir, &loop, &server_log, &err));
}

static void close_server(void)
{
	opd_server_close(&server, NULL);
	opd_loop_close(&loop);
	opdb_dir_close(&dir);
}

static int connect_client(void)
{
	int fd = op_control_connect("session", &err);

	assert_ok(fd);
	return fd;
}

static int ask(const char *verb, const char *argument)
{
	int fd = connect_client();

	assert_ok(op_control_write_request(fd, verb, argument, &err));
	settle();
	return fd;
}

static int hear(int fd, struct op_control_reply *reply)
{
	op_control_reply_free(reply);

	int rc = op_control_read_reply(fd, reply, &err);

	close(fd);
	return rc;
}

START_TEST(a_reply_has_output_notices_and_the_error)
{
	AUTO_REPLY reply = { 0 };

	assert_ok(hear(ask("echo", "a\nb"), &reply));
	ck_assert_str_eq(reply.output, "a\nb");
	ck_assert_str_eq(reply.notices, "serving echo\n");
	ck_assert_uint_eq(reply.flags, OP_CONTROL_DAEMON);
	ck_assert_int_eq(reply.pid, getpid());
	ck_assert_int_eq(hear(ask("fail", ""), &reply), -EBUSY);
	ck_assert_str_eq(err.text, "no");
	ck_assert_ptr_null(server_log.reply);
}
END_TEST

START_TEST(later_notices_go_to_the_oldest_call)
{
	AUTO_REPLY reply = { 0 };
	int first = ask("hold", ""), second = ask("hold", "");

	op_notice(&server_log, "one");
	opd_server_answer(held[0], NULL);
	op_notice(&server_log, "two");
	opd_server_close(&server, NULL);
	assert_ok(hear(first, &reply));
	ck_assert_str_eq(reply.notices, "serving hold\none\n");
	assert_ok(hear(second, &reply));
	ck_assert_str_eq(reply.notices, "serving hold\ntwo\n");
}
END_TEST

START_TEST(a_client_may_leave_early)
{
	close(connect_client());
	close(ask("hold", ""));
	settle();
	opd_server_answer(held[0], NULL);
	ck_assert_uint_eq(server.nr_clients, 0);
}
END_TEST

START_TEST(silent_clients_give_way)
{
	AUTO_REPLY reply = { 0 };

	for (int i = 0; i < 2 * OPD_MAX_CALLS; i++) {
		connect_client();
		settle();
	}
	assert_ok(hear(ask("echo", ""), &reply));
}
END_TEST

START_TEST(clients_beyond_the_limit_wait_their_turn)
{
	for (int i = 0; i < OPD_MAX_CALLS + 2; i++)
		ask("hold", "");
	for (size_t i = 0; i < 3; i++) {
		ck_assert_uint_eq(nr_held, OPD_MAX_CALLS + i);
		opd_server_answer(held[i], NULL);
		settle();
	}
}
END_TEST

START_TEST(messages_are_bounded)
{
	static char argument[OP_CONTROL_MAX_ARGUMENT + 2];
	AUTO_REPLY reply = { 0 };

	memset(argument, 'a', OP_CONTROL_MAX_ARGUMENT + 1);
	assert_fails(op_control_write_request(connect_client(), "save", argument, &err),
		     "8192 bytes");
	assert_ok(hear(ask("echo", argument + 1), &reply));
	ck_assert_str_eq(reply.output, argument + 1);
	assert_ok(hear(ask("flood", "131072"), &reply));
	ck_assert_uint_eq(strlen(reply.output), OP_CONTROL_MAX_OUTPUT);
	ck_assert_uint_eq(strlen(reply.notices), OP_CONTROL_MAX_NOTICES);
	assert_fails(hear(ask("flood", "131073"), &reply), "over the limit");
}
END_TEST

/* The packet, and what is said of it; NULL if it is served. */
static const char *const packets[][2] = {
	{ "OPCTL\1\4echo\2hi", NULL },
	{ "OPCTL\1\4echo\2hi\5later", NULL },
	{ "OPCTL\2\4echo\2hi", "different releases" },
	{ "OPCTL\1\4echo\3hi", "damaged" },
	{ "OPCTL\1\40verbverbverbverbverbverbverbverb\2hi", "too long" },
	{ "do_jitconv\n", "not opscope's" },
};

START_TEST(packets_as_documented)
{
	AUTO_REPLY reply = { 0 };
	int fd = connect_client();

	ck_assert_int_gt(send(fd, packets[_i][0], strlen(packets[_i][0]), 0), 0);
	settle();
	if (packets[_i][1]) {
		assert_fails(hear(fd, &reply), packets[_i][1]);
	} else {
		assert_ok(hear(fd, &reply));
		ck_assert_str_eq(reply.output, "hi");
	}
}
END_TEST

START_TEST(a_socket_that_a_crash_left_is_replaced)
{
	AUTO_REPLY reply = { 0 };
	int fd = connect_client();
	struct stat st;

	assert_ok(op_control_write_request(fd, "echo", "", &err));
	op_close(&server.listener.fd);
	assert_fails(hear(fd, &reply), "ended without answering");
	ck_assert_int_eq(op_control_connect("session", &err), -ESRCH);
	close_server();
	open_server();
	assert_ok(hear(ask("echo", ""), &reply));
	ck_assert(stat("session/" OP_CONTROL_SOCKET, &st) == 0 && (st.st_mode & 0777) == 0600);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, open_server, close_server);
	tcase_add_test(tests, a_reply_has_output_notices_and_the_error);
	tcase_add_test(tests, later_notices_go_to_the_oldest_call);
	tcase_add_test(tests, a_client_may_leave_early);
	tcase_add_test(tests, silent_clients_give_way);
	tcase_add_test(tests, clients_beyond_the_limit_wait_their_turn);
	tcase_add_test(tests, messages_are_bounded);
	tcase_add_loop_test(tests, packets_as_documented, 0, OP_COUNT_OF(packets));
	tcase_add_test(tests, a_socket_that_a_crash_left_is_replaced);
}
