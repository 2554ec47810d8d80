#include "daemon/agent_ring.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* More than any program could drop between two looks. */
#define MAX_DROPPED ((uint64_t)1 << 40)

/* A writer that is only waiting for a CPU is back long before this. */
#define MAX_STALL (10 * OP_SEC)

static char *bytes_of(const struct opd_agent_ring *ring)
{
	return (char *)ring->control + OPA_CONTROL_SIZE;
}

/* Seals come first, as asking anything else of a FUSE file could block. Huge pages can run out. */
bool opd_agent_ring_map(struct opd_agent_ring *ring, int fd)
{
	const int seals = fcntl(fd, F_GET_SEALS);
	struct statfs fs;
	struct stat st;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &fs) < 0 ||
	    fs.f_type != TMPFS_MAGIC || fstat(fd, &st) < 0)
		return false;

	const uint64_t size = (uint64_t)st.st_size - OPA_CONTROL_SIZE;

	if (size < OPA_MIN_RING || size > OPA_MAX_RING || (size & (size - 1)))
		return false;

	void *area = mmap(NULL, (size_t)st.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (area == MAP_FAILED)
		return false;
	*ring = (struct opd_agent_ring){ .control = area, .size = size };
	return true;
}

void opd_agent_ring_unmap(struct opd_agent_ring *ring)
{
	if (ring->control)
		munmap(op_take(&ring->control), OPA_CONTROL_SIZE + ring->size);
}

void opd_agent_ring_begin(struct opd_agent_ring *ring, uint32_t round,
			  const uint64_t settings[OPA_NR_SETTINGS], bool is_lossless)
{
	struct opa_control *control = ring->control;

	ring->tail = ring->limit = __atomic_load_n(&control->head, __ATOMIC_RELAXED) & ~(uint64_t)7;
	ring->dropped = __atomic_load_n(&control->dropped, __ATOMIC_RELAXED);
	ring->round = round;
	ring->is_lossless = is_lossless;
	memcpy(control->settings, settings, sizeof(control->settings));
	opd_agent_ring_release(ring);
	__atomic_store_n(&control->round, round, __ATOMIC_RELEASE);
}

void opd_agent_ring_end(struct opd_agent_ring *ring)
{
	__atomic_store_n(&ring->control->round, 0, __ATOMIC_SEQ_CST);
}

void opd_agent_ring_shrink(struct opd_agent_ring *ring)
{
	madvise(bytes_of(ring), ring->size, MADV_REMOVE);
}

uint64_t opd_agent_ring_look(struct opd_agent_ring *ring)
{
	const uint64_t dropped = __atomic_load_n(&ring->control->dropped, __ATOMIC_RELAXED);
	const uint64_t more = dropped - ring->dropped;

	ring->limit = __atomic_load_n(&ring->control->head, __ATOMIC_ACQUIRE) & ~(uint64_t)7;
	ring->dropped = dropped;
	return more < MAX_DROPPED ? more : 1;
}

static enum opd_agent_reading skip_to_limit(struct opd_agent_ring *ring)
{
	ring->tail = ring->limit;
	return OPD_AGENT_DAMAGE;
}

static const uint64_t *word_at(const struct opd_agent_ring *ring, uint64_t position)
{
	return (const void *)(bytes_of(ring) + (position & (ring->size - 1)));
}

/* If just one record lacks its header, the next is near and can be told by its stamp. */
static enum opd_agent_reading skip_to_next(struct opd_agent_ring *ring, enum opd_agent_reading what)
{
	for (size_t skipped = 0; skipped <= OPA_MAX_BODY; skipped += sizeof(uint64_t)) {
		ring->tail += sizeof(uint64_t);

		const uint32_t stamp =
			(uint32_t)__atomic_load_n(word_at(ring, ring->tail), __ATOMIC_RELAXED);

		if (ring->tail == ring->limit || stamp == opa_stamp(ring->tail) ||
		    stamp == ~opa_stamp(ring->tail))
			return what;
	}
	return skip_to_limit(ring);
}

/* Whether the writer of the record at the tail may yet finish it. */
static bool may_be_finished(struct opd_agent_ring *ring)
{
	const uint64_t now = op_now();

	if (!ring->stalled_since || ring->stalled_at != ring->tail) {
		ring->stalled_at = ring->tail;
		ring->stalled_since = now;
	}
	return !ring->is_abandoned && now - ring->stalled_since < MAX_STALL;
}

static void copy_body(const struct opd_agent_ring *ring, uint64_t position,
		      struct opd_agent_record *record)
{
	const size_t at = position & (ring->size - 1);
	const size_t first = OP_MIN(record->size, ring->size - at);

	memcpy(record->body, bytes_of(ring) + at, first);
	if (first < record->size)
		memcpy((char *)record->body + first, bytes_of(ring), record->size - first);
	/* The compiler must not go back to the ring for what we go on to check. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

enum opd_agent_reading opd_agent_ring_read(struct opd_agent_ring *ring,
					   struct opd_agent_record *record)
{
	const uint64_t position = ring->tail, left = ring->limit - position;

	if (!left)
		return OPD_AGENT_NOTHING;
	if (left > ring->size)
		return skip_to_limit(ring);

	const uint64_t *place = word_at(ring, position);
	const uint64_t header = __atomic_load_n(place, __ATOMIC_ACQUIRE);
	const uint32_t flaw = (uint32_t)header ^ opa_stamp(position);
	const uint64_t size = (header >> 32 & UINT16_MAX) * sizeof(uint64_t);

	if (flaw && may_be_finished(ring))
		return OPD_AGENT_NOTHING;
	if ((flaw && flaw != UINT32_MAX) || !size || size > left ||
	    size - sizeof(header) > OPA_MAX_BODY)
		return skip_to_next(ring, flaw ? OPD_AGENT_UNFINISHED : OPD_AGENT_DAMAGE);
	ring->tail += size;
	if (flaw)
		return OPD_AGENT_UNFINISHED;
	if (header >> 56 != (ring->round & UINT8_MAX))
		return OPD_AGENT_STALE;
	record->type = header >> 48 & UINT8_MAX;
	record->size = size - sizeof(header);
	__builtin_prefetch((const char *)place + 512);
	copy_body(ring, position + sizeof(header), record);
	return OPD_AGENT_RECORD;
}

void opd_agent_ring_release(struct opd_agent_ring *ring)
{
	struct opa_control *control = ring->control;

	if (control->is_lossless != ring->is_lossless)
		__atomic_store_n(&control->is_lossless, ring->is_lossless, __ATOMIC_RELAXED);
	__atomic_store_n(&control->tail, ring->tail, __ATOMIC_RELEASE);
	/* A ring that still has records needs no wake-up: we will be back anyway. */
	if (ring->tail == ring->limit)
		__atomic_store_n(&control->wants_wakeup, 1, __ATOMIC_RELAXED);
}
