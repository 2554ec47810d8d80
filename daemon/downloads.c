/* A server may have taken the child over, so nothing that it says is used unchecked. */
#include "daemon/downloads.h"

#include <limits.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <opscope/text.h>

#include "daemon/download.h"
#include "libop/install.h"

#define MAX_COMING 96 /* their requests fit in the socket */
#define MAX_FILES 8192
#define MISS_MEMORY (3600 * OP_SEC)
#define KEEP_OPEN (600 * OP_SEC)
#define MAX_SILENCE (3600 * OP_SEC)
#define MAX_FAILURES 3
#define PAUSE (300 * OP_SEC)
#define FAREWELL (2 * OP_SEC)

struct key {
	char build_id[136];
};

_Static_assert(sizeof(struct key) >= sizeof(((struct opd_identity *)0)->build_id), "ids must fit");

struct file {
	struct key key;

	enum opd_download_state state;
	int fd;		  /* if it has arrived */
	uint64_t expires; /* unless it is coming */
};

static const char *const variables[] = {
	"DEBUGINFOD_",	"HOME=",	"XDG_CACHE_HOME=", "http_proxy=",
	"https_proxy=", "HTTPS_PROXY=", "all_proxy=",	   "ALL_PROXY=",
	"no_proxy=",	"NO_PROXY=",	"SSL_CERT_",	   NULL,
};

void opd_downloads_init(struct opd_downloads *downloads, const struct op_log *log)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	*downloads = (struct opd_downloads){
		.log = log,
		.files = OP_MAP(struct file, state),
		.room = OP_MIN(files.rlim_cur / 16, MAX_COMING),
		.child.variables = variables,
	};
}

static void close_reply(struct opd_message *reply)
{
	while (reply->nr_fds)
		close(reply->fds[--reply->nr_fds]);
}

static void stop_child(struct opd_downloads *downloads)
{
	opd_child_stop(&downloads->child);
	close_reply(&downloads->reply);
	downloads->reply.moved = 0;
}

void opd_downloads_free(struct opd_downloads *downloads)
{
	stop_child(downloads);
	opd_child_free(&downloads->child);
	opd_message_free(&downloads->reply);
	op_table_each(struct file, file, &downloads->files)
		op_close(&file->fd);
	op_table_free(&downloads->files);
}

static struct key key_of(const char *build_id, size_t size)
{
	struct key key = { 0 };

	memcpy(key.build_id, build_id, OP_MIN(size, sizeof(key) - 1));
	return key;
}

static struct file *find(const struct opd_downloads *downloads, const char *build_id, size_t size)
{
	const struct key key = key_of(build_id, size);

	return op_table_find(&downloads->files, &key);
}

static void close_file(struct opd_downloads *downloads, struct file *file)
{
	downloads->nr_coming -= file->state == OPD_COMING;
	downloads->nr_open -= file->state == OPD_ARRIVED;
	op_close(&file->fd);
}

static void do_without(struct opd_downloads *downloads, struct file *file, uint64_t duration)
{
	close_file(downloads, file);
	file->state = OPD_UNAVAILABLE;
	file->expires = op_now() + duration;
}

static void note_failure(struct opd_downloads *downloads, const char *reason, size_t size)
{
	if (!downloads->failures++)
		op_notice(downloads->log, "some code is left without names from debuginfod: %.*s",
			  (int)OP_MIN(size, 512), reason);
	if (downloads->failures >= MAX_FAILURES)
		downloads->paused_until = op_now() + PAUSE;
}

static void drop_coming(struct opd_downloads *downloads)
{
	stop_child(downloads);
	op_table_each(struct file, file, &downloads->files)
		if (file->state == OPD_COMING)
			do_without(downloads, file, PAUSE);
}

static void give_up(struct opd_downloads *downloads, const char *reason)
{
	note_failure(downloads, reason, strlen(reason));
	downloads->paused_until = op_now() + PAUSE;
	drop_coming(downloads);
}

enum opd_download_state opd_downloads_state(struct opd_downloads *downloads, const char *build_id,
					    int *fd)
{
	struct file *file = find(downloads, build_id, strlen(build_id));

	if (!file)
		return op_now() < downloads->paused_until ? OPD_UNAVAILABLE : OPD_UNASKED;
	if (file->state == OPD_ARRIVED) {
		file->expires = op_now() + KEEP_OPEN;
		*fd = file->fd;
	}
	return file->state;
}

static bool start_child(struct opd_downloads *downloads)
{
	char program[PATH_MAX] = "";
	struct op_error err;

	op_install_path(program, OP_DIR_LIBEXEC, OPD_DOWNLOAD_PROGRAM);
	downloads->last_heard = op_now();
	if (opd_child_start(&downloads->child, program, &err) == 0)
		return true;
	give_up(downloads, err.text);
	return false;
}

bool opd_downloads_ask(struct opd_downloads *downloads, const char *build_id)
{
	OP_AUTO(opd_message_free) struct opd_message request = { .type = OPD_DOWNLOAD_REQUEST };
	const struct key key = key_of(build_id, strlen(build_id));
	struct file *file = op_table_find(&downloads->files, &key);

	if (file)
		return file->state == OPD_COMING;
	if (downloads->nr_coming >= downloads->room || op_now() < downloads->paused_until ||
	    (!downloads->child.pid && !start_child(downloads)) ||
	    !(file = op_table_get(&downloads->files, &key)))
		return false;
	*file = (struct file){ .key = key, .state = OPD_COMING, .fd = -1 };
	downloads->nr_coming++;
	downloads->last_asked = op_now();
	op_put_text(&request.body, build_id);
	if (opd_message_send(&request, downloads->child.socket) == 0)
		return true;
	give_up(downloads, OPD_DOWNLOAD_PROGRAM " takes no requests");
	return false;
}

/* False if the reply makes no sense. */
static bool take_reply(struct opd_downloads *downloads, struct opd_message *reply)
{
	struct op_cursor in = opd_message_read(reply);
	size_t id_size, reason_size;
	const char *build_id = op_get_text(&in, &id_size);
	const char *reason = op_get_text(&in, &reason_size);
	struct file *file = in.failed ? NULL : find(downloads, build_id, id_size);

	if (!file || file->state != OPD_COMING ||
	    reply->nr_fds != (reply->type == OPD_DOWNLOAD_FOUND))
		return false;
	downloads->last_heard = op_now();
	if (reply->type != OPD_DOWNLOAD_FOUND && reply->type != OPD_DOWNLOAD_MISSING) {
		note_failure(downloads, reason, reason_size);
		do_without(downloads, file, PAUSE);
		return true;
	}
	downloads->failures = 0;
	do_without(downloads, file, MISS_MEMORY);
	if (reply->nr_fds) {
		file->state = OPD_ARRIVED;
		file->fd = reply->fds[--reply->nr_fds];
		downloads->nr_open++;
	}
	return true;
}

/* False once @deadline has passed. */
static bool wait_for(const struct opd_downloads *downloads, short events, uint64_t deadline)
{
	struct pollfd socket = { .fd = downloads->child.socket, .events = events };
	const uint64_t now = op_now();

	return now < deadline && poll(&socket, 1, (int)((deadline - now) / OP_MSEC) + 1) != 0;
}

void opd_downloads_collect(struct opd_downloads *downloads, uint64_t deadline)
{
	while (downloads->nr_coming) {
		const int rc =
			opd_message_receive(&downloads->reply, downloads->child.socket, true);

		if (rc == -EAGAIN && op_now() - downloads->last_heard > MAX_SILENCE)
			give_up(downloads, OPD_DOWNLOAD_PROGRAM " does not answer");
		else if (rc == -EAGAIN && !wait_for(downloads, POLLIN, deadline))
			return;
		else if (rc != -EAGAIN && (rc < 0 || !take_reply(downloads, &downloads->reply)))
			give_up(downloads, OPD_DOWNLOAD_PROGRAM " has failed");
	}
	stop_child(downloads);
}

void opd_downloads_reject(struct opd_downloads *downloads, const char *build_id)
{
	struct file *file = find(downloads, build_id, strlen(build_id));

	if (file)
		do_without(downloads, file, MISS_MEMORY);
}

/* Killed outright, the child would leave half a file in the cache for good. */
void opd_downloads_cancel(struct opd_downloads *downloads)
{
	if (downloads->child.pid && shutdown(downloads->child.socket, SHUT_WR) == 0)
		wait_for(downloads, POLLRDHUP, op_now() + FAREWELL);
	drop_coming(downloads);
}

void opd_downloads_trim(struct opd_downloads *downloads)
{
	const uint64_t now = op_now();

	for (uint32_t i = downloads->files.count; i-- > 0;) {
		struct file *file = op_table_at(&downloads->files, i);
		const bool is_surplus = file->state == OPD_ARRIVED
						? downloads->nr_open > downloads->room
						: downloads->files.count > MAX_FILES;

		if (file->state == OPD_COMING || (now < file->expires && !is_surplus))
			continue;
		close_file(downloads, file);
		op_table_remove(&downloads->files, file);
	}
}
