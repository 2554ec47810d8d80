/*
 * What an agent and a collector share. <opscope/agent.h> is the agent's end of it.
 *
 * $OPSCOPE_COLLECTOR is "UID:NAME". The agent connects to the abstract SOCK_SEQPACKET socket NAME,
 * makes sure that UID, its own user or root is listening, and sends a struct opa_hello with a memfd
 * that is sealed against shrinking. The collector answers with a byte once it has set the round.
 * After that a byte from the agent is a wake-up, and either side ends by closing.
 *
 * The memfd is OPA_CONTROL_SIZE bytes that begin with struct opa_control, then a ring whose size is
 * a power of two. Head and tail count bytes and never wrap. A record is a 64-bit header and a body:
 *
 *	bits 0-31	opa_stamp() of its position, once it is whole; until then the complement
 *	bits 32-47	its size in words of 8 bytes, the header included
 *	bits 48-55	its type
 *	bits 56-63	the low bits of the round that it belongs to
 *
 * Invariants:
 *  1. Any thread claims room by moving the head, and publishes by storing the header, with release.
 *  2. The stamp tells a header from what an earlier lap left, so nothing is ever cleared.
 *  3. The collector keeps its own tail, and copies a record before it looks at it. A program that
 *     writes nonsense here spoils only its own data.
 *  4. A text or a stack is known by a 64-bit hash, and is sent before the first record that uses
 *     it. Sending it again is harmless. After the round or the memory changes, all are sent again.
 */
#ifndef OPSCOPE_RING_H
#define OPSCOPE_RING_H

#include <stdint.h>

#define OPA_VARIABLE "OPSCOPE_COLLECTOR"
#define OPA_MAGIC "OPAGENT"
#define OPA_VERSION 1

#define OPA_CONTROL_SIZE ((uint64_t)64 << 10)
#define OPA_MIN_RING ((uint64_t)64 << 10)
#define OPA_MAX_RING ((uint64_t)64 << 20)
#define OPA_MAX_BODY 16376
#define OPA_NR_SETTINGS 8

struct opa_hello {
	char magic[8];
	uint32_t version;
	char feature[32];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each writer has its cache lines */
struct opa_control {
	/* The collector's. */
	uint32_t round;	      /* 0 while the agent is to lie dormant; new for each attachment */
	uint32_t memory;      /* changes when it is about to forget texts and stacks */
	uint32_t is_lossless; /* a full ring is to be waited for */
	uint32_t is_closed;   /* it saw the socket close, and would welcome another */
	uint64_t settings[OPA_NR_SETTINGS]; /* the feature's; set before the round */

	__attribute__((aligned(128))) uint64_t tail;
	uint32_t wants_wakeup; /* the agent that clears it sends one */

	/* The agent's. */
	__attribute__((aligned(128))) uint64_t head;
	__attribute__((aligned(128))) uint64_t dropped; /* records, in all */
};

/* Lower types are the feature's own. */
enum {
	OPA_FIRST_COMMON_TYPE = 240,
	OPA_TEXT = OPA_FIRST_COMMON_TYPE, /* a key, then text and a NUL */
	OPA_STACK,			  /* a key, flags, then return addresses, innermost first */
};

enum {
	OPA_STACK_TOO_DEEP = 1,
	OPA_STACK_NO_RULES = 2, /* it ends in code that could not be unwound */
};

static inline uint32_t opa_stamp(uint64_t position)
{
	return (uint32_t)(position / 8 + 1) * 0x9e3779b1U;
}

#endif
