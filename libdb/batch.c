#include "libdb/batch.h"

/* An entry's share of its table's index. */
#define SLOT_BYTES 16

void opdb_batch_init(struct opdb_batch *batch)
{
	*batch = (struct opdb_batch){
		.frames = OP_SET(struct opdb_frame),
		.counts = OP_MAP(struct opdb_count, samples),
		.losses = OP_MAP(struct opdb_loss, count),
	};
	opdb_catalog_init(&batch->catalog);
}

void opdb_batch_clear(struct opdb_batch *batch)
{
	batch->is_paused = false;
	opdb_catalog_clear(&batch->catalog);
	op_table_clear(&batch->frames);
	op_table_clear(&batch->counts);
	op_table_clear(&batch->losses);
	opdb_names_clear(&batch->names);
	op_vec_each(rows, &batch->rows)
		opdb_rows_free(rows);
	batch->row_bytes = 0;
}

void opdb_batch_free(struct opdb_batch *batch)
{
	opdb_catalog_free(&batch->catalog);
	op_table_free(&batch->frames);
	op_table_free(&batch->counts);
	op_table_free(&batch->losses);
	opdb_names_free(&batch->names);
	op_vec_each(rows, &batch->rows)
		opdb_rows_free(rows);
	op_vec_free(&batch->rows);
	batch->row_bytes = 0;
}

size_t opdb_batch_bytes(const struct opdb_batch *batch)
{
	return batch->frames.count * (sizeof(struct opdb_frame) + SLOT_BYTES) +
	       batch->counts.count * (sizeof(struct opdb_count) + SLOT_BYTES) +
	       batch->names.count * sizeof(struct opdb_name) + batch->names.texts.bytes +
	       batch->catalog.strings.texts.count * SLOT_BYTES + batch->catalog.strings.bytes +
	       batch->row_bytes;
}

int opdb_batch_lose(struct opdb_batch *batch, uint32_t event, const char *cause, uint64_t count)
{
	int string = opdb_batch_string(batch, cause);
	const struct opdb_loss key = { .event = event, .cause = (uint32_t)string };
	struct opdb_loss *loss = string < 0 ? NULL : op_table_get(&batch->losses, &key);

	if (!loss)
		return -ENOMEM;
	loss->count += count;
	return 0;
}

int opdb_batch_fact(struct opdb_batch *batch, const char *key, const char *value)
{
	int key_id = opdb_batch_string(batch, key), value_id = opdb_batch_string(batch, value);
	const struct opdb_fact fact = { (uint32_t)key_id, (uint32_t)value_id };

	if (key_id < 0 || value_id < 0 || opdb_catalog_add(&batch->catalog, OPDB_FACTS, &fact) < 0)
		return -ENOMEM;
	return 0;
}

int opdb_batch_row(struct opdb_batch *batch, uint32_t table, const uint64_t *cells, size_t nr_cells)
{
	while (batch->rows.count <= table)
		if (op_vec_push(&batch->rows, (struct opdb_rows){ 0 }) < 0)
			return -ENOMEM;

	const int size = opdb_rows_add(&batch->rows.at[table], cells, nr_cells);

	if (size < 0)
		return size;
	batch->row_bytes += (size_t)size;
	return 0;
}
