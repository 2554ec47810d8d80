#include "daemon/agents.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <opscope/text.h>

#include "daemon/agent_keys.h"
#include "daemon/agent_socket.h"

#define MAX_LINKS 4096
#define SLICE 4096 /* records */
#define READ_EVERY (100 * OP_MSEC)
#define RETRY_AFTER OP_MSEC
/* Sizes of the tally above which rings are left to fill; the second where someone waits. */
#define BUSY_BYTES ((size_t)12 << 20)
#define FULL_BYTES ((size_t)48 << 20)
#define KEY_BYTES ((size_t)8 << 20) /* for all agents */
#define MIN_KEY_BYTES ((size_t)128 << 10)

/* One agent's connection. */
struct opd_link {
	struct opd_agents *all;
	struct opd_watch watch; /* its fd is -1 once the program has let go */
	struct ucred peer;
	struct opa_hello hello;
	struct opd_agent_ring ring;

	/* While it is awake. */
	struct opd_feature *feature;
	struct opd_agent agent;
	struct opd_agent_keys keys;
	uint64_t asked_at;	 /* the head when it was last told to send its keys again */
	uint64_t unreported_gap; /* the feature is told once we have read this far */
	uint64_t last_gap;	 /* and again here, if more was lost meanwhile */
	bool has_gap;
};

static struct opd_link *link_of(struct opd_agent *agent)
{
	return op_container_of(agent, struct opd_link, agent);
}

const char *opd_agent_text(struct opd_host *host, struct opd_agent *agent, uint64_t key)
{
	(void)host;
	return opd_agent_keys_text(&link_of(agent)->keys, key);
}

uint32_t opd_agent_site(struct opd_host *host, struct opd_agent *agent, uint64_t key, uint32_t tid)
{
	(void)host;
	return opd_agent_keys_site(&link_of(agent)->keys, key, tid);
}

static void lose(struct opd_link *link, const char *cause, uint64_t count)
{
	if (count)
		link->feature->host.lose(&link->feature->host, cause, count);
}

static void tell_of_gap(struct opd_link *link)
{
	const struct opd_feature *feature = link->feature;

	link->has_gap = link->has_gap && (int64_t)(link->last_gap - link->ring.tail) > 0;
	link->unreported_gap = link->last_gap;
	if (feature->code->agent.gap && !feature->has_failed)
		feature->code->agent.gap(feature->state, &link->agent);
}

static void look(struct opd_link *link)
{
	const uint64_t dropped = opd_agent_ring_look(&link->ring);

	lose(link, OPDB_LOST_AGENT, dropped);
	if (dropped)
		link->last_gap = link->ring.limit;
	if (dropped && !link->has_gap) {
		link->has_gap = true;
		link->unreported_gap = link->ring.limit;
	}
}

static void ask_for_keys_again(struct opd_link *link)
{
	__atomic_add_fetch(&link->ring.control->memory, 1, __ATOMIC_SEQ_CST);
	link->asked_at = __atomic_load_n(&link->ring.control->head, __ATOMIC_RELAXED);
}

/* The older keys are needed until we have read what was written before the agent heard. */
static void limit_keys(struct opd_link *link)
{
	const size_t share = OP_MAX(KEY_BYTES / link->all->links.count, MIN_KEY_BYTES);
	const bool has_heard = link->asked_at - link->ring.tail - 1 >= link->ring.size;

	if (link->keys.newer.bytes < (has_heard ? share : 4 * share))
		return;
	opd_agent_keys_age(&link->keys);
	ask_for_keys_again(link);
}

static bool deliver(struct opd_link *link, const struct opd_agent_record *record)
{
	struct opd_feature *feature = link->feature;

	if (record->type >= OPA_FIRST_COMMON_TYPE) {
		limit_keys(link);
		return opd_agent_keys_define(&link->keys, record);
	}
	if (feature->has_failed || !feature->code->agent.record)
		return true;
	return opd_feature_check(feature, feature->code->agent.record(
						  feature->state, &link->agent, record->type,
						  record->body, record->size, &feature->failure)) ==
	       OPD_KEEP;
}

/* False once there is no more to be had. */
static bool read_slice(struct opd_link *link)
{
	enum opd_agent_reading reading = OPD_AGENT_RECORD;
	struct opd_agent_record record;

	link->all->features->time = link->agent.time = op_now();
	limit_keys(link);
	for (size_t i = 0; i < SLICE && reading != OPD_AGENT_NOTHING; i++) {
		if (link->has_gap && (int64_t)(link->ring.tail - link->unreported_gap) >= 0)
			tell_of_gap(link);
		reading = opd_agent_ring_read(&link->ring, &record);
		if (reading == OPD_AGENT_DAMAGE ||
		    (reading == OPD_AGENT_RECORD && !deliver(link, &record)))
			lose(link, OPDB_LOST_MALFORMED, 1);
		if (reading == OPD_AGENT_UNFINISHED)
			lose(link, OPDB_LOST_UNFINISHED, 1);
		if (reading == OPD_AGENT_DAMAGE || reading == OPD_AGENT_UNFINISHED) {
			/* It may have held definitions. */
			ask_for_keys_again(link);
			tell_of_gap(link);
		}
	}
	opd_agent_ring_release(&link->ring);
	return reading != OPD_AGENT_NOTHING;
}

static bool has_room(const struct opd_agents *agents, size_t bytes)
{
	return opd_tally_load(agents->features->tally) < bytes;
}

static void read_all(struct opd_link *link)
{
	look(link);
	do
		link->all->catch_up(link->all);
	while (has_room(link->all, FULL_BYTES) && read_slice(link));
}

static void wake(struct opd_link *link, struct opd_feature *feature)
{
	struct opd_agents *all = link->all;
	const uint32_t pid = (uint32_t)link->peer.pid;
	const struct opd_thread *thread = opd_tasks_meet(all->features->tasks, pid, op_now());

	if (!thread || !feature->code->agent.start)
		return;

	struct opd_process *process = thread->process;

	opd_agent_keys_init(&link->keys, feature, process);
	link->agent = (struct opd_agent){ .size = sizeof(link->agent),
					  .pid = pid,
					  .uid = link->peer.uid,
					  .app = link->keys.app->path };
	if (opd_feature_check(feature, feature->code->agent.start(feature->state, &link->agent,
								  &feature->failure)) != OPD_KEEP) {
		opd_agent_keys_free(&link->keys);
		return;
	}
	link->feature = feature;
	all->last_round += all->last_round == UINT32_MAX ? 2 : 1;
	opd_agent_ring_begin(&link->ring, all->last_round, link->agent.settings,
			     link->agent.is_lossless);
	opd_timer_set(&all->timer, READ_EVERY, 0);
}

static void put_to_sleep(struct opd_link *link)
{
	struct opd_feature *feature = link->feature;
	const bool has_ended = link->ring.is_abandoned;
	struct opd_agent_record record;

	opd_agent_ring_end(&link->ring);
	read_all(link);
	/* What is unfinished now, and what lies behind it, can no longer be waited for. */
	link->ring.is_abandoned = true;
	while (has_room(link->all, FULL_BYTES) && read_slice(link))
		continue;
	while (opd_agent_ring_read(&link->ring, &record) != OPD_AGENT_NOTHING) {
		lose(link, OPDB_LOST_MEMORY, 1);
		link->has_gap = true;
	}
	if (link->has_gap)
		tell_of_gap(link);
	if (feature->code->agent.stop)
		feature->code->agent.stop(feature->state, &link->agent, has_ended);
	link->ring.is_abandoned = has_ended;
	opd_agent_keys_free(&link->keys);
	opd_agent_ring_shrink(&link->ring);
	link->feature = NULL;
}

static void hang_up(struct opd_link *link)
{
	if (link->watch.fd >= 0)
		opd_loop_unwatch(link->all->loop, &link->watch);
	opd_agent_close(&link->watch.fd);
}

static void drop(struct opd_link *link)
{
	struct opd_link **place = link->all->links.at;

	if (link->feature)
		put_to_sleep(link);
	hang_up(link);
	opd_agent_ring_unmap(&link->ring);
	while (*place != link)
		place++;
	op_vec_remove(&link->all->links, place);
	free(link);
}

static void refuse(struct opd_agents *agents)
{
	opd_tally_lose(agents->features->tally, OPDB_ALL, OPDB_LOST_REFUSED, 1);
}

static void greet(struct opd_link *link)
{
	const int rc = opd_agent_read_hello(link->watch.fd, &link->hello, &link->ring);

	if (rc == -EBADMSG)
		refuse(link->all);
	if (rc < 0 && rc != -EAGAIN)
		drop(link);
	if (rc < 0)
		return;

	struct opd_feature *feature = opd_features_find(link->all->features, link->hello.feature);

	if (feature && opd_feature_is_active(feature)) {
		link->all->catch_up(link->all);
		wake(link, feature);
	}
	send(link->watch.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* A program that has only closed our socket is told so, and comes back with another. */
static void abandon(struct opd_link *link)
{
	opd_agent_ring_end(&link->ring);
	__atomic_store_n(&link->ring.control->is_closed, 1, __ATOMIC_RELAXED);
	link->ring.is_abandoned = true;
	hang_up(link);
}

static void serve(struct opd_agents *agents)
{
	bool is_any_awake = false, has_more = false, has_read = false;

	op_vec_each(link, &agents->links)
		if ((*link)->feature)
			look(*link);
	agents->catch_up(agents);
	for (size_t i = agents->links.count; i-- > 0;) {
		struct opd_link *link = agents->links.at[i];

		if (link->feature && has_room(agents, BUSY_BYTES))
			has_read |= read_slice(link);

		const bool is_behind = link->feature && link->ring.tail != link->ring.limit;

		has_more |= is_behind && !opd_agent_ring_is_stuck(&link->ring);
		is_any_awake |= link->feature != NULL;
		if (link->ring.is_abandoned && !is_behind)
			drop(link);
	}
	if (is_any_awake)
		opd_timer_set(&agents->timer,
			      has_read	 ? 1
			      : has_more ? RETRY_AFTER
					 : READ_EVERY,
			      0);
	agents->drained(agents);
}

static void on_timer(struct opd_timer *timer)
{
	serve(op_container_of(timer, struct opd_agents, timer));
}

static void on_link(struct opd_watch *watch, uint32_t events)
{
	struct opd_link *link = op_container_of(watch, struct opd_link, watch);

	if (!link->ring.control) {
		greet(link);
		return;
	}
	if (events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR))
		abandon(link);
	else
		opd_agent_read_wakeup(watch->fd);
	if (link->feature)
		serve(link->all);
	else if (link->ring.is_abandoned)
		drop(link);
}

/* Root takes anybody's agents, but leaves most of the room for other users than any one. */
static bool is_welcome(const struct opd_agents *agents, struct ucred peer)
{
	size_t theirs = 0;

	if (!peer.pid || agents->links.count >= agents->max_links)
		return false;
	if (peer.uid == geteuid())
		return true;
	op_vec_each(link, &agents->links)
		theirs += (*link)->peer.uid == peer.uid;
	return geteuid() == 0 && theirs < agents->max_links / 4;
}

static void on_caller(struct opd_watch *watch, uint32_t events)
{
	struct opd_agents *agents = op_container_of(watch, struct opd_agents, listener);
	OP_AUTO(opd_agent_close)
	int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	OP_AUTO_FREE struct opd_link *link = calloc(1, sizeof(*link));
	socklen_t size = sizeof(link->peer);
	struct op_error ignored;

	(void)events;
	if (fd < 0)
		return;
	if (link)
		*link = (struct opd_link){ .all = agents, .watch = { fd, on_link } };
	if (!link || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &link->peer, &size) < 0 ||
	    !is_welcome(agents, link->peer) || op_vec_reserve(&agents->links, 1) < 0 ||
	    opd_loop_watch(agents->loop, &link->watch, EPOLLIN | EPOLLRDHUP, &ignored) < 0) {
		refuse(agents);
		return;
	}
	op_take_fd(&fd);
	agents->links.at[agents->links.count++] = op_take(&link);
}

int opd_agents_open(struct opd_agents *agents, const char *dir, struct opd_loop *loop,
		    struct op_error *err)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	agents->max_links = OP_MIN(limit.rlim_cur / 4, MAX_LINKS);
	/* An agent that outlives us must not be given a round that it has had. */
	agents->last_round = (uint32_t)(op_now() / 1000);
	agents->loop = loop;
	agents->listener = (struct opd_watch){ -1, on_caller };
	if (agents->predecessor)
		agents->listener.fd = fcntl(agents->predecessor->listener.fd, F_DUPFD_CLOEXEC, 0);
	if (agents->listener.fd < 0)
		agents->listener.fd = opd_agent_listen(dir, &agents->deafness);
	if (opd_timer_open(&agents->timer, loop, on_timer, err) < 0)
		return op_failure(err->code);
	return agents->listener.fd < 0 ? 0 : opd_loop_watch(loop, &agents->listener, EPOLLIN, err);
}

void opd_agents_close(struct opd_agents *agents)
{
	if (!agents->loop)
		return;
	if (agents->listener.fd >= 0)
		opd_loop_unwatch(agents->loop, &agents->listener);
	opd_agent_close(&agents->listener.fd);
	while (agents->links.count)
		drop(agents->links.at[0]);
	op_vec_free(&agents->links);
	opd_timer_close(&agents->timer, agents->loop);
}

int opd_agents_check(const struct opd_agents *agents, const struct opd_feature *feature,
		     struct op_error *err)
{
	if (!feature->code->agent.start || !agents->deafness.code)
		return 0;
	*err = agents->deafness;
	return op_fail_within(err, "feature %s", feature->code->name);
}

void opd_agents_start(struct opd_agents *agents, struct opd_feature *feature)
{
	op_vec_each(link, &agents->links)
		if ((*link)->ring.control && !(*link)->feature &&
		    strcmp((*link)->hello.feature, feature->code->name) == 0)
			wake(*link, feature);
}

/* The loop may not have come round to a program's end yet. */
static void check_for_end(struct opd_link *link)
{
	struct pollfd watch = { .fd = link->watch.fd, .events = POLLRDHUP };

	if (poll(&watch, 1, 0) > 0)
		abandon(link);
}

void opd_agents_stop(struct opd_agents *agents, const struct opd_feature *feature)
{
	op_vec_each(link, &agents->links) {
		if ((*link)->feature != feature)
			continue;
		check_for_end(*link);
		opd_agent_ring_end(&(*link)->ring);
	}
	for (size_t i = agents->links.count; i-- > 0;) {
		struct opd_link *link = agents->links.at[i];

		if (link->feature == feature && link->ring.is_abandoned)
			drop(link);
		else if (link->feature == feature)
			put_to_sleep(link);
	}
}

void opd_agents_drain(struct opd_agents *agents)
{
	for (size_t i = agents->links.count; i-- > 0;) {
		struct opd_link *link = agents->links.at[i];

		if (!link->feature)
			continue;
		check_for_end(link);
		read_all(link);
		if (link->ring.is_abandoned && link->ring.tail == link->ring.limit)
			drop(link);
	}
}

void opd_agents_print(const struct opd_agents *agents, FILE *out)
{
	size_t nr_awake = 0;

	op_vec_each(link, &agents->links)
		nr_awake += (*link)->feature != NULL;
	if (agents->links.count)
		fprintf(out, "Agents: %zu awake, %zu dormant\n", nr_awake,
			agents->links.count - nr_awake);
}
