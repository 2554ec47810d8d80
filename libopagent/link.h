/* What the parts of libopscope-agent.a share. */
#ifndef LIBOPAGENT_LINK_H
#define LIBOPAGENT_LINK_H

#include <string.h>

#include <opscope/agent.h>

#define OPA_NR_SENT ((size_t)1 << 16)

static inline struct opa_control *opa_control_of(const struct opa_link *link)
{
	return (void *)link->area;
}

#define OPA_ODD UINT64_C(0x9e3779b97f4a7c15)

/* A hash that takes a word at a time, so that a walk can keep it up as it goes. */
static inline uint64_t opa_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * OPA_ODD;
	return hash ^ hash >> 32;
}

static inline uint64_t opa_mix_bytes(uint64_t hash, const void *bytes, size_t size)
{
	const uint8_t *at = bytes;

	for (uint64_t word; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = opa_mix(hash, word);
	}
	while (size--)
		hash = opa_mix(hash, *at++);
	return hash;
}

/* The key of a text or a stack. The collector knows it if the slot holds the mark. */
struct opa_key {
	uint64_t value, mark, *slot;
};

static inline struct opa_key opa_key_of(const struct opa_link *link, uint32_t round, uint64_t hash,
					uint8_t type, uint64_t flags)
{
	const uint32_t memory = __atomic_load_n(&opa_control_of(link)->memory, __ATOMIC_RELAXED);
	const uint64_t value = (hash + (flags << 8 | type)) ?: 1;

	return (struct opa_key){ value, value ^ ((uint64_t)memory << 32 | round),
				 &link->sent[value >> 48 & (OPA_NR_SENT - 1)] };
}

static inline bool opa_key_is_sent(const struct opa_key *key)
{
	return __atomic_load_n(key->slot, __ATOMIC_ACQUIRE) == key->mark;
}

/* Commits the definition in @body, whose first word is for the key. */
static inline uint64_t opa_key_send(const struct opa_key *key, uint64_t *body)
{
	body[0] = key->value;
	opa_commit(body);
	__atomic_store_n(key->slot, key->mark, __ATOMIC_RELEASE);
	return key->value;
}

/* Like opa_reserve(), but a failure is not counted as a loss. */
void *opa_claim(struct opa_link *link, uint32_t round, uint8_t type, size_t size);

/* Asks the collector to read the ring now. */
void opa_wake(const struct opa_link *link);

#endif
