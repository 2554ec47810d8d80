/*
 * The horizon is the time just before the rings' heads are read, and newer records stay where they
 * are. That is all the ordering that we need: if one record explains another (an mmap, and a sample
 * in it on another CPU), the first was complete before the second was stamped. So nothing is
 * copied or held back.
 */
#include "daemon/merge.h"

#include <opscope/file.h>
#include <opscope/text.h>

/* In a time namespace our clock is shifted, but the times in records are not. */
static uint64_t read_clock_offset(void)
{
	char line[128], *at = line + strlen("monotonic");

	if (op_read_line("/proc/self/timens_offsets", line, sizeof(line)) < 0 ||
	    !op_starts_with(line, "monotonic"))
		return 0;

	uint64_t seconds = (uint64_t)strtoll(at, &at, 10);

	return seconds * OP_SEC + strtoull(at, NULL, 10);
}

void opd_merge_init(struct opd_merge *merge)
{
	merge->clock_offset = read_clock_offset();
}

void opd_merge_free(struct opd_merge *merge)
{
	op_vec_free(&merge->heap);
}

int opd_merge_prepare(struct opd_merge *merge, const struct opd_taps *taps, struct op_error *err)
{
	size_t nr_ports = 0;

	op_vec_each(tap, taps)
		nr_ports += (*tap)->ports.count;
	return op_vec_reserve(&merge->heap, nr_ports) < 0 ? op_nomem(err) : 0;
}

static void sift_down(struct opd_merge *merge, size_t at)
{
	struct opd_merge_entry *heap = merge->heap.at;
	const struct opd_merge_entry moved = heap[at];

	for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
		if (child + 1 < merge->heap.count && heap[child + 1].time < heap[child].time)
			child++;
		if (moved.time <= heap[child].time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

/*
 * The kernel tells of a loss only with the next record that fits, which may never come, so we ask
 * too. Whichever way we hear of it, the sink hears of it once, as a record.
 */
static void admit_loss(struct opd_port *port, uint64_t lost, uint64_t time, struct opd_sink *sink)
{
	struct opd_stream stream = port->tap->stream;
	const struct {
		struct opd_lost_record record;
		uint64_t time;
	} loss = { { { PERF_RECORD_LOST, 0, sizeof(loss) }, 0, lost - port->lost_known }, time };

	if (lost <= port->lost_known)
		return;
	port->lost_known = lost;
	stream.attr.sample_type = PERF_SAMPLE_TIME;
	sink->record(sink, &stream, &loss.record.header, port->cpu);
}

/* @lost is all that the port will have lost by @end. */
static void foretell_loss(struct opd_port *port, uint64_t lost, uint64_t end, struct opd_sink *sink)
{
	if (lost <= port->lost_foretold)
		return;
	port->lost_foretold = lost;
	if (port->tap->stream.feature)
		sink->gap(sink, &port->tap->stream, port->cpu, port->last_time, end);
}

static uint64_t count_lost(const struct perf_event_header *record)
{
	return ((const struct opd_lost_record *)(const void *)record)->lost;
}

static void send_record(struct opd_port *port, const struct perf_event_header *record,
			uint64_t time, struct opd_sink *sink)
{
	port->nr_samples += record->type == PERF_RECORD_SAMPLE;
	if (record->type != PERF_RECORD_LOST) {
		port->last_time = time;
		sink->record(sink, &port->tap->stream, record, port->cpu);
		return;
	}
	port->lost_told += count_lost(record);
	admit_loss(port, port->lost_told, time, sink);
}

/* Sends the port's records up to @limit. Gives the time of the next, or UINT64_MAX. */
static uint64_t send_until(struct opd_merge *merge, struct opd_port *port, uint64_t limit,
			   struct opd_sink *sink)
{
	const struct perf_event_header *record;

	while ((record = opd_ring_glance(&port->ring, &merge->copy))) {
		uint64_t time = opd_record_time(&port->tap->stream.attr, record);

		if (record->type == PERF_RECORD_LOST)
			foretell_loss(port, port->lost_told + count_lost(record), time, sink);
		if (time > limit)
			return time;
		opd_ring_prefetch(&port->ring);
		record = opd_ring_peek(&port->ring, &merge->copy);
		send_record(port, record, time, sink);
		opd_ring_skip(&port->ring, record);
	}
	if (port->was_crowded && port->tap->stream.feature) {
		const uint64_t lost = opd_port_read(port).lost;

		foretell_loss(port, lost, op_now() - merge->clock_offset, sink);
	}
	return UINT64_MAX;
}

/* Whether the kernel may have had a record for which there was no room. */
static bool is_crowded(const struct opd_port *port)
{
	const size_t largest = sizeof(struct opd_record_copy), size = port->ring.size;
	const bool has_copies = port->tap->stream.attr.sample_type & PERF_SAMPLE_STACK_USER;

	return size - opd_ring_used(&port->ring) <=
	       (has_copies ? largest : OP_MIN(largest, size / 2));
}

/* Gives whether any of the rings that have records is about tasks. */
static bool fill_heap(struct opd_merge *merge, const struct opd_taps *taps)
{
	bool has_tasks = false;

	op_vec_each(tap, taps) {
		op_vec_each(port, &(*tap)->ports) {
			struct opd_ring *ring = &(*port)->ring;

			opd_ring_refresh(ring);
			(*port)->was_crowded = is_crowded(*port);

			const struct perf_event_header *record =
				opd_ring_glance(ring, &merge->copy);

			if (!record)
				continue;
			has_tasks |= (*tap)->stream.tracks_tasks;
			merge->heap.at[merge->heap.count++] = (struct opd_merge_entry){
				opd_record_time(&(*tap)->stream.attr, record), *port
			};
		}
	}
	for (size_t at = merge->heap.count / 2; at-- > 0;)
		sift_down(merge, at);
	return has_tasks;
}

bool opd_merge_drain(struct opd_merge *merge, const struct opd_taps *taps, struct opd_sink *sink)
{
	merge->drained = op_now();

	const uint64_t horizon = merge->drained - merge->clock_offset;
	const bool has_tasks = fill_heap(merge, taps);
	struct opd_merge_entry *heap = merge->heap.at;

	while (merge->heap.count && heap->time <= horizon) {
		const size_t next = merge->heap.count > 2 && heap[2].time < heap[1].time ? 2 : 1;
		uint64_t limit = horizon;

		/* Among many rings, each record is from another ring than the last. */
		if (next < merge->heap.count && heap[next].time <= horizon) {
			limit = heap[next].time;
			opd_ring_prefetch(&heap[next].port->ring);
		}
		heap->time = send_until(merge, heap->port, limit, sink);
		sift_down(merge, 0);
	}
	merge->heap.count = 0;
	op_vec_each(tap, taps)
		op_vec_each(port, &(*tap)->ports)
			if ((*port)->was_crowded)
				admit_loss(*port, opd_port_read(*port).lost, horizon, sink);
	return has_tasks;
}
