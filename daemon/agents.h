/*
 * The third source: agents in profiled programs, each with a ring.
 *
 * They are read a slice at a time with the kernel's rings in between, and not at all while the
 * store is behind. So a program that floods its ring loses its own records and nobody else's.
 */
#ifndef DAEMON_AGENTS_H
#define DAEMON_AGENTS_H

#include "daemon/agent_ring.h"
#include "daemon/features.h"
#include "daemon/loop.h"

struct opd_link;

/* Set the first three members, and zero the rest. */
struct opd_agents {
	struct opd_features *features;
	/* Drains the kernel's rings, whose records tell what an agent's addresses mean. */
	void (*catch_up)(struct opd_agents *agents);
	/* After each reading that was begun here. It may detach features. */
	void (*drained)(struct opd_agents *agents);
	const struct opd_agents *predecessor; /* optional: opening shares its socket */

	struct opd_loop *loop; /* NULL until it is open */
	struct opd_watch listener;
	struct op_error deafness; /* why there is no listener */
	struct opd_timer timer;
	OP_VEC(struct opd_link *) links;
	size_t max_links;
	uint32_t last_round;
};

/* To be unable to listen is no failure yet. Close it even after one. */
int opd_agents_open(struct opd_agents *agents, const char *dir, struct opd_loop *loop,
		    struct op_error *err);
void opd_agents_close(struct opd_agents *agents);

/* Fails if @feature has agents and they cannot reach us. */
int opd_agents_check(const struct opd_agents *agents, const struct opd_feature *feature,
		     struct op_error *err);

/* Wake a feature's agents; and send them to sleep, reading what they have written. */
void opd_agents_start(struct opd_agents *agents, struct opd_feature *feature);
void opd_agents_stop(struct opd_agents *agents, const struct opd_feature *feature);

/* Reads all that has been written by now, as far as there is room for it. */
void opd_agents_drain(struct opd_agents *agents);

/* A line, if there are any. */
void opd_agents_print(const struct opd_agents *agents, FILE *out);

/* The host's agent_text and agent_site. */
const char *opd_agent_text(struct opd_host *host, struct opd_agent *agent, uint64_t key);
uint32_t opd_agent_site(struct opd_host *host, struct opd_agent *agent, uint64_t key, uint32_t tid);

#endif
