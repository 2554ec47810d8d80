/*
 * repeat SESSION-DIR HOURS RECORDING
 *
 * Writes a history that ends now, with the daemon's own writer and compactor. Every ten minutes of
 * it hold all of the recording, spans and gauges too, as if new processes had done the same again.
 */
#include "libdb/compact.h"
#include "libdb/merger.h"
#include "libdb/writer.h"

#define WINDOW (10 * OPDB_MINUTE)
#define ID_STEP (UINT64_C(1) << 16)

/* A table's rows as they were recorded, and what each field gains from one window to the next. */
struct table {
	struct opdb_cells cells;
	uint64_t steps[OPDB_MAX_FIELDS];
	size_t width;
};

static struct opdb_merger whole;
static OP_VEC(struct table) tables;
static struct op_error err;

static bool must(long result)
{
	if (result < 0) {
		fprintf(stderr, "repeat: %s\n", *err.text ? err.text : "out of memory");
		exit(1);
	}
	return result > 0;
}

static uint64_t step_of(const struct opd_field *field, bool is_time)
{
	static const char *const ids[] = { "pid", "tid", "waker_tid", "id", "correlation" };

	if (is_time || strcmp(field->unit, "timestamp") == 0)
		return WINDOW;
	for (size_t i = 0; field->type == OPD_UINT && i < OP_COUNT_OF(ids); i++)
		if (strcmp(field->name, ids[i]) == 0)
			return ID_STEP;
	return 0;
}

static struct table unpack(uint32_t id)
{
	const struct opdb_catalog *catalog = &whole.batch.catalog;
	const struct opdb_rows *rows = &whole.batch.rows.at[id];
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };
	const size_t nr_times = opdb_table(catalog, id)->kind == OPD_SPANS ? 2 : 1;
	struct table table = { .width = rows->width };

	must(opdb_fields_parse(&fields, opdb_text(catalog, opdb_table(catalog, id)->fields)));
	table.cells.count = rows->count * rows->width;
	table.cells.at = calloc(table.cells.count + 1, sizeof(*table.cells.at));
	must(table.cells.at ? 0 : -ENOMEM);
	for (size_t field = 0; field < rows->width; field++) {
		const struct op_buf *steps = &rows->columns[field].steps;
		struct op_cursor in = { .at = steps->bytes, .left = steps->size };
		uint64_t last = 0;

		table.steps[field] = step_of(&fields.at[field], field < nr_times);
		for (size_t row = 0; row < rows->count; row++)
			table.cells.at[row * rows->width + field] = op_get_step(&in, &last);
	}
	return table;
}

static void load(const char *path)
{
	struct opdb_reader *reader;

	must(opdb_reader_new(&reader, &err));
	must(opdb_reader_add(reader, path, &err));
	must(opdb_reader_load_names(reader, &err));
	opdb_merger_init(&whole);
	opdb_merger_read_from(&whole, reader);
	op_vec_each(extent, &reader->extents) {
		const struct opdb_merge_input input = { &reader->commits.at[extent->commit], extent,
							1 };

		must(opdb_merger_add(&whole, &input, false, &err));
	}
	must(opdb_merger_finish(&whole));
	opdb_reader_free(reader);
	for (uint32_t id = 0; id < whole.batch.rows.count; id++)
		must(op_vec_push(&tables, unpack(id)));
}

/* 0 is no time and no thread, and stays so. */
static void renew_rows(uint32_t id, uint64_t turn)
{
	const struct table *table = &tables.at[id];
	uint64_t row[OPDB_MAX_FIELDS];

	opdb_rows_free(&whole.batch.rows.at[id]);
	whole.batch.rows.at[id] = (struct opdb_rows){ 0 };
	for (const uint64_t *cell = table->cells.at; cell < table->cells.at + table->cells.count;) {
		for (size_t field = 0; field < table->width; field++, cell++)
			row[field] = *cell ? *cell + turn * table->steps[field] : 0;
		must(opdb_batch_row(&whole.batch, id, row, table->width));
	}
}

static void repeat(struct opdb_compaction *compaction, uint64_t nr_turns)
{
	const uint64_t end = op_clock(CLOCK_REALTIME) / WINDOW * WINDOW;
	uint64_t from = whole.batch.window.start;
	struct opdb_writer *writer;

	must(opdb_writer_new(&writer, compaction->dir, &err));
	for (uint64_t turn = 0; turn < nr_turns; turn++, from += WINDOW) {
		const uint64_t now = end - (nr_turns - 1 - turn) * WINDOW;
		const bool sealed =
			must(opdb_writer_seal(writer, &compaction->budget, now, false, &err));

		whole.batch.window = (struct opdb_window){ from, from + WINDOW, now };
		for (uint32_t id = 0; id < tables.count; id++)
			renew_rows(id, turn);
		must(opdb_writer_commit(writer, &whole.batch, NULL, &err));
		compaction->present = opdb_writer_present(writer, now);
		if (sealed)
			must(opdb_compact(compaction, &err));
	}
	opdb_writer_free(writer);
}

int main(int argc, char **argv)
{
	struct opdb_session_dir dir;
	struct opdb_compaction compaction = { .dir = &dir,
					      .budget = { UINT64_C(1) << 30, 365 * OPDB_DAY } };

	if (argc != 4) {
		fputs("usage: repeat SESSION-DIR HOURS RECORDING\n", stderr);
		return 1;
	}
	load(argv[3]);
	must(opdb_dir_open(&dir, argv[1], &err));
	must(opdb_dir_lock(&dir, &err));
	repeat(&compaction, strtoull(argv[2], NULL, 10) * OPDB_HOUR / WINDOW);
	opdb_dir_close(&dir);
	return 0;
}
