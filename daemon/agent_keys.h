/*
 * The texts and stacks that one agent has sent, by their keys.
 *
 * They are kept in two generations. When the newer is full the older is forgotten, and the agent is
 * told to send again whatever it uses. Records that it wrote before it heard still find theirs.
 */
#ifndef DAEMON_AGENT_KEYS_H
#define DAEMON_AGENT_KEYS_H

#include "daemon/agent_ring.h"
#include "daemon/features.h"

struct opd_key_generation {
	struct op_table bodies; /* from a key to its place in words */
	OP_VEC(uint64_t) words;
	struct op_table sites;
	size_t bytes;
};

struct opd_agent_keys {
	struct opd_feature *feature;
	/* Both held. Records are read after the program has ended, or become another. */
	struct opd_process *process;
	struct opd_image *app;
	struct opd_key_generation newer, older;
};

void opd_agent_keys_init(struct opd_agent_keys *keys, struct opd_feature *feature,
			 struct opd_process *process);
void opd_agent_keys_free(struct opd_agent_keys *keys);

/* Takes in an OPA_TEXT or OPA_STACK. False if it is malformed. */
bool opd_agent_keys_define(struct opd_agent_keys *keys, const struct opd_agent_record *record);

/* Forgets the older generation, and begins a new one. */
void opd_agent_keys_age(struct opd_agent_keys *keys);

/* What these give lasts until the next call of either function above. */
const char *opd_agent_keys_text(const struct opd_agent_keys *keys, uint64_t key);
uint32_t opd_agent_keys_site(struct opd_agent_keys *keys, uint64_t key, uint32_t tid);

#endif
