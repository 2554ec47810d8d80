/*
 * The collector's end of the ring in <opscope/ring.h>. The program may rewrite any of it at any
 * time.
 */
#ifndef DAEMON_AGENT_RING_H
#define DAEMON_AGENT_RING_H

#include <opscope/base.h>
#include <opscope/ring.h>

struct opd_agent_ring {
	struct opa_control *control; /* NULL if it is not mapped */
	uint64_t size;
	uint64_t tail, limit; /* what lies between them is to be read */
	uint64_t dropped;     /* as last seen */
	uint64_t stalled_at,
		stalled_since; /* the last unfinished record, and when it was first met */
	uint32_t round;
	bool is_lossless;
	bool is_abandoned; /* nobody writes any more, so what is unfinished will stay so */
};

struct opd_agent_record {
	unsigned int type;
	size_t size;
	uint64_t body[OPA_MAX_BODY / sizeof(uint64_t)];
};

/* False unless @fd is a memfd of a proper size that cannot shrink under us. */
bool opd_agent_ring_map(struct opd_agent_ring *ring, int fd);
void opd_agent_ring_unmap(struct opd_agent_ring *ring);

/* Wakes the agent, with an empty ring. */
void opd_agent_ring_begin(struct opd_agent_ring *ring, uint32_t round,
			  const uint64_t settings[OPA_NR_SETTINGS], bool is_lossless);
/* Sends it to sleep. What it has written can still be read. */
void opd_agent_ring_end(struct opd_agent_ring *ring);
/* Gives the ring's pages back to the system. */
void opd_agent_ring_shrink(struct opd_agent_ring *ring);

/* Sets the limit to what has been written by now. Gives the records dropped since the last call. */
uint64_t opd_agent_ring_look(struct opd_agent_ring *ring);

enum opd_agent_reading {
	OPD_AGENT_NOTHING,
	OPD_AGENT_RECORD,
	OPD_AGENT_STALE,      /* a record of an earlier round was passed over */
	OPD_AGENT_UNFINISHED, /* likewise one whose writer can be waited for no longer */
	OPD_AGENT_DAMAGE,     /* likewise nonsense, and perhaps all up to the limit */
};

enum opd_agent_reading opd_agent_ring_read(struct opd_agent_ring *ring,
					   struct opd_agent_record *record);

/* Whether its next record has been unfinished for so long that there is no hurry. */
static inline bool opd_agent_ring_is_stuck(const struct opd_agent_ring *ring)
{
	return ring->stalled_at == ring->tail && op_now() - ring->stalled_since > OP_SEC / 10;
}

/* Lets the agent use the room of what has been read, and asks to be woken when it fills. */
void opd_agent_ring_release(struct opd_agent_ring *ring);

#endif
