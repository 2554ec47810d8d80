#include "libpp/fold.h"

/* Bounds our memory, at about 56 MB. */
#define MAX_SUMS (1U << 20)

struct fold {
	struct op_table sums;
	struct opdb_count batch[OP_TABLE_BATCH];
	size_t nr_batched;
	int (*visit)(void *arg, const struct opdb_count *count);
	void *arg;
	struct op_error *err;
};

static int add_batch(struct fold *fold)
{
	op_table_prefetch(&fold->sums, fold->batch, fold->nr_batched, sizeof(*fold->batch));
	for (size_t i = 0; i < fold->nr_batched; i++) {
		struct opdb_count *sum = op_table_get(&fold->sums, &fold->batch[i]);

		if (!sum)
			return op_nomem(fold->err);
		sum->samples += fold->batch[i].samples;
		sum->weight += fold->batch[i].weight;
	}
	fold->nr_batched = 0;
	return 0;
}

static int visit_sums(struct fold *fold)
{
	int rc = add_batch(fold);

	for (uint32_t id = 0; rc == 0 && id < fold->sums.count; id++)
		rc = fold->visit(fold->arg, op_table_at(&fold->sums, id));
	op_table_clear(&fold->sums);
	return rc;
}

static int take_count(void *arg, const struct opdb_count *count)
{
	struct fold *fold = arg;

	fold->batch[fold->nr_batched++] = *count;
	if (fold->nr_batched < OP_TABLE_BATCH)
		return 0;
	return fold->sums.count < MAX_SUMS ? add_batch(fold) : visit_sums(fold);
}

int pp_each_folded_count(struct pp_selection *selection, uint32_t event,
			 int (*visit)(void *arg, const struct opdb_count *count), void *arg,
			 struct op_error *err)
{
	struct fold fold = {
		.sums = OP_MAP(struct opdb_count, samples), .visit = visit, .arg = arg, .err = err
	};

	if (selection->reader->commits.count < 2)
		return pp_each_count(selection, event, visit, arg, err);

	const int rc = pp_each_count(selection, event, take_count, &fold, err) ?: visit_sums(&fold);

	op_table_free(&fold.sums);
	return rc;
}
