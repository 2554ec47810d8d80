#include "daemon/order.h"

#define PREFETCH_BYTES 1024

int opd_order_add(struct opd_order *order, struct opd_ordered item)
{
	item.number = order->nr_added++;
	order->is_shuffled |= item.time < order->newest;
	order->newest = OP_MAX(order->newest, item.time);
	if (op_vec_push(&order->queue, item) == 0)
		return 0;
	opd_chunk_release(item.record.chunk);
	return -ENOMEM;
}

static int compare_items(const void *left, const void *right)
{
	const struct opd_ordered *a = left, *b = right;

	return OP_COMPARE(a->time, b->time) ?: OP_COMPARE(a->number, b->number);
}

/* A record has left the cache by its turn. A stack copy's true size is in its last bytes. */
static void prefetch(const struct perf_event_header *record)
{
	op_prefetch(record, OP_MIN(record->size, PREFETCH_BYTES));
	op_prefetch((const char *)record + record->size - 1, 1);
}

static void deliver(struct opd_order *order, uint64_t until, size_t most)
{
	struct opd_ordered *queue = order->queue.at;
	size_t count = 0;

	if (order->is_shuffled)
		op_vec_sort(&order->queue, compare_items);
	order->is_shuffled = false;
	for (; count < most && queue[count].time <= until; count++) {
		if (count + 1 < order->queue.count)
			prefetch(queue[count + 1].record.header);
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
}
