#include "daemon/server.h"

#include <sys/socket.h>

#include "libop/memory_stream.h"

/* A connection. It is watched until its request has come, and lives until that is answered. */
struct opd_client {
	struct opd_call call;
	struct opd_watch watch;
	bool has_asked;
	FILE *notices;
	char *notices_text, *output_text;
	size_t notices_size, output_size;
};

/* Edge-triggered, so that a client whom there is no room for does not spin the loop. */
static int watch_listener(struct opd_server *server, struct op_error *err)
{
	return opd_loop_watch(server->loop, &server->listener, EPOLLIN | EPOLLET, err);
}

static struct opd_client *oldest(const struct opd_server *server, bool has_asked)
{
	for (size_t i = 0; i < server->nr_clients; i++)
		if (server->clients[i]->has_asked == has_asked)
			return server->clients[i];
	return NULL;
}

/* The collector takes requests in order, so what it says concerns the oldest. */
static void route_notices(struct opd_server *server)
{
	const struct opd_client *client = oldest(server, true);

	server->log->reply = client ? client->notices : NULL;
}

static void drop(struct opd_client *client)
{
	struct opd_server *server = client->call.server;
	struct op_error ignored;
	size_t kept = 0;

	for (size_t i = 0; i < server->nr_clients; i++)
		if (server->clients[i] != client)
			server->clients[kept++] = server->clients[i];
	server->nr_clients = kept;
	route_notices(server);
	opd_loop_unwatch(server->loop, &client->watch);
	op_close(&client->watch.fd);
	op_drop_file(&client->notices);
	op_drop_file(&client->call.output);
	free(client->notices_text);
	free(client->output_text);
	free(client);
	/* Setting the watch again reports a listener that is still readable. */
	if (server->has_backlog && server->listener.fd >= 0)
		server->has_backlog = watch_listener(server, &ignored) < 0;
}

void opd_server_answer(struct opd_call *call, const struct op_error *err)
{
	struct opd_client *client = op_container_of(call, struct opd_client, call);
	struct op_control_reply reply = { .flags = call->server->flags };

	if (!op_flush_memory(client->notices) || !op_flush_memory(call->output))
		op_set_error(&reply.error, ENOMEM, "the daemon is out of memory");
	if (err)
		op_set_error(&reply.error, -op_failure(err->code), "%s", err->text);
	reply.notices = client->notices_text;
	reply.output = client->output_text;
	op_control_write_reply(client->watch.fd, &reply); /* a client may leave early */
	drop(client);
}

/* False if the client has said nothing yet. */
static bool serve(struct opd_client *client)
{
	struct opd_server *server = client->call.server;
	struct op_error err;
	int rc = op_control_read_request(client->watch.fd, &client->call.request, &err);

	if (rc == -EAGAIN)
		return false;
	/* Only now: closing a socket with unread data would reset it, and lose the refusal. */
	rc = rc ?: op_control_check_peer(client->watch.fd, server->group, &err);
	if (rc < 0) {
		opd_server_answer(&client->call, &err);
		return true;
	}
	opd_loop_unwatch(server->loop, &client->watch);
	client->has_asked = true;
	client->call.is_members = rc == OP_PEER_MEMBER;
	server->log->reply = client->notices;
	server->handle(&client->call);
	route_notices(server);
	return true;
}

static void client_ready(struct opd_watch *watch, uint32_t events)
{
	(void)events;
	serve(op_container_of(watch, struct opd_client, watch));
}

static void admit(struct opd_server *server, int fd)
{
	struct opd_client *client = calloc(1, sizeof(*client));
	struct op_error ignored;

	if (!client) {
		close(fd);
		return;
	}
	client->call.server = server;
	client->watch = (struct opd_watch){ fd, client_ready };
	client->notices = op_open_memory(&client->notices_text, &client->notices_size);
	client->call.output = op_open_memory(&client->output_text, &client->output_size);
	server->clients[server->nr_clients++] = client;
	if (!client->notices || !client->call.output ||
	    opd_loop_watch(server->loop, &client->watch, EPOLLIN, &ignored) < 0)
		drop(client);
}

/* Silent clients cannot keep others out: the oldest gives up its place. */
static bool make_room(struct opd_server *server)
{
	size_t before = server->nr_clients;

	for (struct opd_client *client;
	     server->nr_clients == before && (client = oldest(server, false));)
		if (!serve(client))
			drop(client);
	return server->nr_clients < before;
}

static void listener_ready(struct opd_watch *watch, uint32_t events)
{
	struct opd_server *server = op_container_of(watch, struct opd_server, listener);
	struct op_error ignored;
	int fd = -1;

	(void)events;
	server->has_backlog = false;
	if (server->nr_clients < OPD_MAX_CALLS || make_room(server))
		fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd >= 0)
		admit(server, fd);
	/* One client a turn, so that the kernel's buffers get theirs. */
	if (fd >= 0 || (errno == EMFILE && make_room(server)))
		watch_listener(server, &ignored);
	else
		server->has_backlog = true;
}

int opd_server_open(struct opd_server *server, const struct opdb_session_dir *dir,
		    struct opd_loop *loop, struct op_log *log, struct op_error *err)
{
	server->loop = loop;
	server->log = log;
	server->group = OP_NO_GROUP;
	server->dirfd = dir->fd;
	server->listener.ready = listener_ready;
	server->listener.fd = op_control_listen(dir->fd, dir->path, err);
	return server->listener.fd < 0 ? server->listener.fd : watch_listener(server, err);
}

void opd_server_stop_listening(struct opd_server *server)
{
	if (!server->loop || server->listener.fd < 0)
		return;
	unlinkat(server->dirfd, OP_CONTROL_SOCKET, 0);
	opd_loop_unwatch(server->loop, &server->listener);
	op_close(&server->listener.fd);
	for (struct opd_client *client; (client = oldest(server, false));)
		drop(client);
}

void opd_server_close(struct opd_server *server, const struct op_error *err)
{
	opd_server_stop_listening(server);
	while (server->nr_clients)
		opd_server_answer(&server->clients[0]->call, err);
}
