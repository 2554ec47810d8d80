/*
 *	uint	number of counts
 *	uint	usual weight of a sample
 *	int	context, less the one before		a column of each, for like compresses
 *	int	callers, less the one before		best beside like
 *	int	offset, less the one before
 *	uint	samples
 *	int	weight, less samples * usual weight
 *
 * Differences wrap at 64 bits.
 */
#include "libdb/counts.h"

#define NR_COLUMNS 5

static int compare_counts(const void *left, const void *right)
{
	const struct opdb_count *a = left, *b = right;

	if (a->image != b->image)
		return OP_COMPARE(a->image, b->image);
	if (a->event != b->event)
		return OP_COMPARE(a->event, b->event);
	if (a->context != b->context)
		return OP_COMPARE(a->context, b->context);
	if (a->callers != b->callers)
		return OP_COMPARE(a->callers, b->callers);
	return OP_COMPARE(a->offset, b->offset);
}

void opdb_counts_sort(struct opdb_counts *counts)
{
	size_t kept = 0;

	op_vec_sort(counts, compare_counts);
	op_vec_each(count, counts) {
		if (kept && compare_counts(&counts->at[kept - 1], count) == 0) {
			counts->at[kept - 1].samples += count->samples;
			counts->at[kept - 1].weight += count->weight;
		} else {
			counts->at[kept++] = *count;
		}
	}
	counts->count = kept;
}

void opdb_counts_encode(const struct opdb_count *counts, size_t nr_counts, struct op_buf *out)
{
	uint64_t usual = counts->samples ? counts->weight / counts->samples : 0, last = 0;

	op_put_uint(out, nr_counts);
	op_put_uint(out, usual);
	for (size_t i = 0; i < nr_counts; i++)
		op_put_step(out, &last, counts[i].context);
	last = 0;
	for (size_t i = 0; i < nr_counts; i++)
		op_put_step(out, &last, counts[i].callers);
	last = 0;
	for (size_t i = 0; i < nr_counts; i++)
		op_put_step(out, &last, counts[i].offset);
	for (size_t i = 0; i < nr_counts; i++)
		op_put_uint(out, counts[i].samples);
	for (size_t i = 0; i < nr_counts; i++)
		op_put_int(out, (int64_t)(counts[i].weight - counts[i].samples * usual));
}

int opdb_counts_decode(struct opdb_counts *counts, struct op_cursor *in)
{
	size_t nr_counts = op_get_below(in, in->left / NR_COLUMNS + 1);
	uint64_t usual = op_get_uint(in), last = 0;

	counts->count = 0;
	if (op_vec_reserve(counts, nr_counts) < 0)
		return -ENOMEM;
	counts->count = nr_counts;
	op_vec_each(count, counts)
		*count = (struct opdb_count){ .context = (uint32_t)op_get_step(in, &last) };
	last = 0;
	op_vec_each(count, counts)
		count->callers = (uint32_t)op_get_step(in, &last);
	last = 0;
	op_vec_each(count, counts)
		count->offset = op_get_step(in, &last);
	op_vec_each(count, counts)
		count->samples = op_get_uint(in);
	op_vec_each(count, counts)
		count->weight = count->samples * usual + (uint64_t)op_get_int(in);
	return in->failed ? -EBADMSG : 0;
}
