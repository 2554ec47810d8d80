/*
 * A merge sort. Each batch is sorted and packed into a run, three uints for a span: its start less
 * the one before, its length and its tag. A heap of runs then gives them back.
 */
#include "view_order.h"

#define RUN_SPANS 65536

struct gpu_run {
	void *bytes;
	struct op_cursor rest;
	struct gpu_span next;
};

static int by_start(const void *left, const void *right)
{
	const struct gpu_span *a = left, *b = right;

	return OP_COMPARE(a->start, b->start) ?: OP_COMPARE(a->tag, b->tag);
}

static void advance(struct gpu_run *run)
{
	run->next.start += op_get_uint(&run->rest);
	run->next.end = run->next.start + op_get_uint(&run->rest);
	run->next.tag = (uint32_t)op_get_uint(&run->rest);
}

static int pack(struct gpu_order *order)
{
	OP_AUTO(op_buf_free) struct op_buf buf = { 0 };
	uint64_t last = 0;

	op_vec_sort(&order->unsorted, by_start);
	op_vec_each(span, &order->unsorted) {
		op_put_uint(&buf, span->start - last);
		op_put_uint(&buf, span->end - span->start);
		op_put_uint(&buf, span->tag);
		last = span->start;
	}
	order->unsorted.count = 0;
	if (buf.failed || op_vec_reserve(&order->runs, 1) < 0)
		return -ENOMEM;
	if (!buf.size)
		return 0;

	struct gpu_run run = { .bytes = malloc(buf.size) }; /* the buffer has room to spare */

	if (!run.bytes)
		return -ENOMEM;
	run.rest = op_cursor_over(memcpy(run.bytes, buf.bytes, buf.size), buf.size);
	advance(&run);
	order->runs.at[order->runs.count++] = run;
	return 0;
}

int gpu_order_add(struct gpu_order *order, struct gpu_span span)
{
	if (op_vec_push(&order->unsorted, span) < 0)
		return -ENOMEM;
	return order->unsorted.count == RUN_SPANS ? pack(order) : 0;
}

static void sift_down(struct gpu_run *heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child +=
			child + 1 < count && by_start(&heap[child + 1].next, &heap[child].next) < 0;
		if (by_start(&heap[at].next, &heap[child].next) <= 0)
			return;

		const struct gpu_run later = heap[at];

		heap[at] = heap[child];
		heap[child] = later;
	}
}

int gpu_order_each(struct gpu_order *order, int (*visit)(void *arg, const struct gpu_span *span),
		   void *arg)
{
	int rc = pack(order);

	for (size_t at = order->runs.count / 2; at--;)
		sift_down(order->runs.at, order->runs.count, at);
	while (rc >= 0 && order->runs.count) {
		struct gpu_run *first = order->runs.at;

		rc = visit(arg, &first->next);
		if (first->rest.left) {
			advance(first);
		} else {
			free(op_take(&first->bytes));
			op_vec_remove(&order->runs, first);
		}
		sift_down(order->runs.at, order->runs.count, 0);
	}
	return rc;
}

void gpu_order_free(struct gpu_order *order)
{
	op_vec_each(run, &order->runs)
		free(run->bytes);
	op_vec_free(&order->runs);
	op_vec_free(&order->unsorted);
}
