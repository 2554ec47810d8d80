/*
 * Requests to a collector that opens no events, over its own control socket. Each line of an input
 * is a verb, a space and an argument. Each must get an answer, and each refusal a reason.
 */
#include <poll.h>

#include <opscope/text.h>

#include "ext/builtin.h"
#include "tests/fuzz/fuzz.h"
#include "utils/recorder.h"

#define MAX_REQUESTS 24

static void turn(struct opd_loop *loop)
{
	struct epoll_event event;

	fuzz_assert(TEMP_FAILURE_RETRY(epoll_wait(loop->fd, &event, 1, -1)) == 1);

	struct opd_watch *watch = event.data.ptr;

	watch->ready(watch, event.events);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

/* Plug-ins and binaries are to be sought only in the private folder, which has none. */
static bool stays_at_home(const char *verb, const char *argument)
{
	if (strcmp(verb, "ext-path") == 0)
		return !strpbrk(argument, "/.");
	return strcmp(verb, "attach") != 0 || !strchr(argument, '/');
}

static void ask(struct recorder *recorder, const char *verb, const char *argument)
{
	OP_AUTO(op_control_reply_free) struct op_control_reply reply = { 0 };
	struct op_error err = { 0 };
	OP_AUTO_FD int fd = op_control_connect(recorder->dir.path, &err);

	fuzz_assert(fd >= 0);
	if (op_control_write_request(fd, verb, argument, &err) < 0)
		return;
	while (!is_readable(fd) && !recorder->loop.quit)
		turn(&recorder->loop);
	if (recorder->loop.quit)
		return;

	const int rc = op_control_read_reply(fd, &reply, &err);

	fuzz_assert(rc == -reply.error.code && (rc == 0 || reply.error.text[0]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cli cli = { .log.program = "fuzz", .features.builtins = ext_opt_table };
	OP_AUTO(op_settings_free) struct op_settings settings = { 0 };
	OP_AUTO_FREE char *text = fuzz_text(data, size);
	const char *folder = fuzz_empty_folder();
	struct op_lines lines = { .rest = text };
	struct recorder recorder;
	const int before = fuzz_go_to(folder);

	fuzz_assert(op_settings_prepare(&settings, &cli.features, &cli.log, &cli.err) == 0 &&
		    recorder_open(&recorder, &cli, &settings, folder) == 0);
	recorder.config.offline = true;
	fuzz_assert(recorder_open_collector(&recorder) == 0 &&
		    recorder_serve(&recorder, OP_CONTROL_DAEMON) == 0);
	for (char *line;
	     !recorder.loop.quit && lines.number < MAX_REQUESTS && (line = op_next_line(&lines));) {
		const char *verb = strsep(&line, " "), *argument = line ?: "";

		if (stays_at_home(verb, argument))
			ask(&recorder, verb, argument);
	}
	fuzz_assert(recorder_finish(&recorder) == 0);
	recorder_close(&recorder);
	op_features_free(&cli.features);
	fuzz_go_back(before);
	return 0;
}
