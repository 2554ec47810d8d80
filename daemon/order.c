#include "daemon/order.h"

#define PREFETCH_BYTES 1024
#define AHEAD ((size_t)2) /* records */

int opd_order_add(struct opd_order *order, struct opd_ordered item)
{
	order->is_shuffled |= item.time < order->newest;
	order->newest = OP_MAX(order->newest, item.time);
	if (op_vec_reserve(&order->spare, order->queue.count + 1) == 0 &&
	    op_vec_push(&order->queue, item) == 0)
		return 0;
	opd_chunk_release(item.record.chunk);
	return -ENOMEM;
}

static const struct opd_ordered *end_of_run(const struct opd_ordered *at,
					    const struct opd_ordered *end)
{
	while (at < end && ++at < end && at->time >= at[-1].time)
		continue;
	return at;
}

/* Merges the runs at @from in pairs. Gives the number that are left. */
static size_t merge_runs(const struct opd_ordered *from, size_t count, struct opd_ordered *to)
{
	const struct opd_ordered *const end = from + count;
	size_t nr_runs = 0;

	for (; from < end; nr_runs++) {
		const struct opd_ordered *const middle = end_of_run(from, end);
		const struct opd_ordered *const last = end_of_run(middle, end), *second = middle;

		while (from < middle && second < last) {
			const bool is_second = second->time < from->time;

			*to++ = *(is_second ? second : from);
			second += is_second;
			from += !is_second;
		}
		to = mempcpy(to, from, (size_t)(middle - from) * sizeof(*to));
		to = mempcpy(to, second, (size_t)(last - second) * sizeof(*to));
		from = last;
	}
	return nr_runs;
}

/* Each CPU's records are in order already. Those of equal times keep theirs. */
static void sort(struct opd_order *order)
{
	const size_t count = order->queue.count;

	while (order->is_shuffled) {
		const __auto_type merged = order->spare;

		order->is_shuffled = merge_runs(order->queue.at, count, merged.at) > 1;
		order->spare = order->queue;
		order->queue = merged;
		order->queue.count = count;
		order->spare.count = 0;
	}
}

/* A record has left the cache by its turn. A stack copy's true size is in its last bytes. */
static void prefetch(const struct perf_event_header *record)
{
	op_prefetch(record, OP_MIN(record->size, PREFETCH_BYTES));
	op_prefetch((const char *)record + record->size - 1, 1);
}

static void deliver(struct opd_order *order, uint64_t until, size_t most)
{
	sort(order);

	struct opd_ordered *queue = order->queue.at;
	size_t count = 0;

	for (; count < most && queue[count].time <= until; count++) {
		if (count + 2 * AHEAD < order->queue.count) {
			op_prefetch(queue[count + 2 * AHEAD].record.header, 1);
			prefetch(queue[count + AHEAD].record.header);
		}
		order->deliver(order, &queue[count]);
		opd_chunk_release(queue[count].record.chunk);
	}
	order->queue.count -= count;
	if (count)
		memmove(queue, queue + count, order->queue.count * sizeof(*queue));
}

void opd_order_end_round(struct opd_order *order)
{
	deliver(order, order->newest_of_last_round, order->queue.count);
	order->newest_of_last_round = order->newest;
}

void opd_order_relieve(struct opd_order *order)
{
	deliver(order, UINT64_MAX, (order->queue.count + 1) / 2);
}

void opd_order_flush(struct opd_order *order)
{
	deliver(order, UINT64_MAX, order->queue.count);
}

void opd_order_free(struct opd_order *order)
{
	op_vec_each(item, &order->queue)
		opd_chunk_release(item->record.chunk);
	op_vec_free(&order->queue);
	op_vec_free(&order->spare);
}
