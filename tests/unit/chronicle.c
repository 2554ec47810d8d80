#include "tests/unit/chronicle.h"

#include <inttypes.h>

#include "tests/unit/unit.h"

#define GAUGE_FIELDS "time\t1\tns\npool\t3\t\tk\nallocations\t1\t\td\nactive\t1\t\n"
#define SPAN_FIELDS "start\t1\tns\nsync\t1\t\nwall\t1\tns\nsite\t5\t\nnoise\t1\t\n"
#define CAUSE "test"
#define NR_PLACES 7
#define PLACE_SIZE UINT64_C(0x100)
#define CALLERS UINT64_C(0x10000)

/* Check writes to a pipe at each of its own assertions, and there are millions of these. */
#define expect(condition)                                       \
	do {                                                    \
		if (!(condition))                               \
			ck_abort_msg("not so: %s", #condition); \
	} while (0)

struct sums {
	uint64_t samples[NR_PLACES], allocations[2], active[2], lost;
};

static uint64_t samples_of(uint64_t sync)
{
	return sync % 13 + 1;
}

void chronicle_open(struct chronicle *chronicle)
{
	struct opdb_reader *reader;

	*chronicle = (struct chronicle){ .budget = { UINT64_MAX / 4, UINT64_MAX / 4 },
					 .window = { 0, OP_SEC, CHRONICLE_START },
					 .spans_a_sync = 1 };
	assert_ok(opdb_dir_open(&chronicle->dir, "data", &err));
	assert_ok(opdb_dir_lock(&chronicle->dir, &err));
	assert_ok(opdb_writer_new(&chronicle->writer, &chronicle->dir, &err));
	assert_ok(opdb_reader_new(&reader, &err));
	if (opdb_reader_add(reader, CHRONICLE_SESSION, &err) == 0 && reader->commits.count) {
		const struct opdb_commit *last = &reader->commits.at[reader->commits.count - 1];

		chronicle->window = last->window;
		chronicle->next_sync = last->origin.last_sync + 1;
	}
	opdb_reader_free(reader);
}

void chronicle_close(struct chronicle *chronicle)
{
	opdb_writer_free(chronicle->writer);
	opdb_dir_close(&chronicle->dir);
}

static uint32_t text(struct opdb_batch *batch, const char *string)
{
	return (uint32_t)opdb_batch_string(batch, string);
}

static uint32_t add(struct opdb_batch *batch, enum opdb_part part, const void *entry)
{
	return (uint32_t)opdb_catalog_add(&batch->catalog, part, entry);
}

static uint32_t add_table(struct opdb_batch *batch, uint32_t kind, const char *fields)
{
	return add(batch, OPDB_TABLES,
		   &(struct opdb_table){ kind, text(batch, "t"), .fields = text(batch, fields) });
}

static void add_name(struct opdb_batch *batch, uint64_t start)
{
	char name[32];

	snprintf(name, sizeof(name), "f%" PRIx64, start);
	opdb_names_add(&batch->names,
		       &(struct opdb_name){ 0, OPDB_NAME_SYMBOL, start, PLACE_SIZE, start, name });
}

static uint32_t push(struct opdb_batch *batch, uint32_t parent, uint64_t offset)
{
	add_name(batch, offset);
	return (uint32_t)opdb_stack_push(&batch->frames,
					 &(struct opdb_frame){ parent, 0, offset, 0 });
}

static void add_rows(const struct chronicle *chronicle, struct opdb_batch *batch, uint32_t root)
{
	const uint32_t gauges = add_table(batch, OPD_GAUGES, GAUGE_FIELDS);
	const uint32_t spans = add_table(batch, OPD_SPANS, SPAN_FIELDS);
	const uint64_t sync = chronicle->next_sync, end = batch->window.end;
	const uint64_t gauge[] = { end, text(batch, sync % 2 ? "1" : "0"), 3, sync };
	const uint64_t site = opdb_site(0, push(batch, root, 2 * CALLERS));
	uint64_t noise = sync;

	opdb_batch_row(batch, gauges, gauge, OP_COUNT_OF(gauge));
	for (uint64_t i = 0; i < chronicle->spans_a_sync; i++) {
		noise = noise * UINT64_C(6364136223846793005) + 1;

		const uint64_t span[] = { end, sync, batch->window.wall_end, site, noise };

		opdb_batch_row(batch, spans, span, OP_COUNT_OF(span));
	}
}

void chronicle_fill(struct chronicle *chronicle, struct opdb_batch *batch, uint64_t length)
{
	const struct opdb_window last = chronicle->window;
	const uint64_t sync = chronicle->next_sync, offset = sync % NR_PLACES * PLACE_SIZE;

	opdb_batch_init(batch);
	batch->window = (struct opdb_window){ last.end, last.end + length, last.wall_end + length };
	chronicle->window = batch->window;
	add(batch, OPDB_IMAGES, &(struct opdb_image){ .path = text(batch, "/bin/app") });
	add(batch, OPDB_EVENTS, &(struct opdb_event){ .name = text(batch, "cpu-clock") });
	add(batch, OPDB_CONTEXTS, &(struct opdb_context){ .app = text(batch, "/bin/app") });

	const uint32_t root = push(batch, 0, 3 * CALLERS);

	add_name(batch, offset);
	opdb_batch_count(batch,
			 &(struct opdb_count){ .callers = push(batch, root, CALLERS + offset),
					       .offset = offset,
					       .samples = samples_of(sync),
					       .weight = 10 * samples_of(sync) });
	opdb_batch_lose(batch, 0, CAUSE, 2);
	add_rows(chronicle, batch, root);
}

int chronicle_sync(struct chronicle *chronicle, uint64_t length)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;
	const struct opdb_window last = chronicle->window;

	chronicle_fill(chronicle, &batch, length);
	opdb_writer_seal(chronicle->writer, &chronicle->budget, batch.window.wall_end, false, &err);

	const int rc = opdb_writer_commit(chronicle->writer, &batch, NULL, &err);

	if (rc == 0)
		chronicle->next_sync++;
	else
		chronicle->window = last;
	return rc;
}

int chronicle_compact(struct chronicle *chronicle)
{
	struct opdb_compaction compaction = {
		.dir = &chronicle->dir,
		.budget = chronicle->budget,
		.present = opdb_writer_present(chronicle->writer, chronicle->window.wall_end),
	};

	return opdb_compact(&compaction, &err);
}

struct opdb_reader *chronicle_read(struct opdb_choice choice)
{
	struct opdb_reader *reader;

	assert_ok(opdb_reader_new(&reader, &err));
	reader->choice = choice;
	assert_ok(opdb_reader_add(reader, CHRONICLE_SESSION, &err));
	return reader;
}

static void check_name(const struct opdb_reader *reader, uint32_t image, uint64_t offset)
{
	const struct opdb_name *name = opdb_reader_name(reader, image, offset);

	expect(name && strtoull(name->text + 1, NULL, 16) == offset);
}

static void check_stack(const struct opdb_reader *reader, uint32_t stack, uint64_t offset)
{
	const struct opdb_frame *inner = opdb_frame(reader, stack);
	const struct opdb_frame *root = opdb_frame(reader, inner->parent);

	expect(inner->offset == offset && root->offset == 3 * CALLERS && !root->parent);
	check_name(reader, inner->image, inner->offset);
	check_name(reader, root->image, root->offset);
}

static void sum_counts(struct opdb_reader *reader, const struct opdb_extent *extent,
		       struct sums *sums)
{
	const struct opdb_count *count;

	for (ssize_t left = opdb_read_counts(reader, extent, &count, &err); left > 0;
	     left--, count++) {
		expect(count->weight == 10 * count->samples);
		check_name(reader, count->image, count->offset);
		check_stack(reader, count->callers, CALLERS + count->offset);
		sums->samples[count->offset / PLACE_SIZE] += count->samples;
	}
}

static void sum_gauges(struct opdb_reader *reader, const struct opdb_extent *extent,
		       struct sums *sums)
{
	const uint64_t *row;

	for (ssize_t left = opdb_read_rows(reader, extent, &row, &err); left > 0;
	     left--, row += 4) {
		const int pool = *opdb_text(&reader->catalog, (uint32_t)row[1]) == '1';

		expect(!sums->allocations[pool]);
		sums->allocations[pool] = row[2];
		sums->active[pool] = row[3];
	}
}

static void check_spans(struct opdb_reader *reader, const struct opdb_extent *extent,
			struct chronicle_summary *summary)
{
	const struct opdb_commit *commit = &reader->commits.at[extent->commit];
	const uint64_t *row;

	for (ssize_t left = opdb_read_rows(reader, extent, &row, &err); left > 0;
	     left--, row += 5) {
		expect(row[1] >= commit->origin.first_sync && row[1] <= commit->origin.last_sync);
		expect(row[0] + (commit->window.wall_end - commit->window.end) == row[2]);
		check_stack(reader, opdb_site_stack(row[3]), 2 * CALLERS);
		if (!summary->spans++)
			summary->oldest_span = row[1];
	}
}

static struct sums expected_of(const struct opdb_origin *origin)
{
	struct sums sums = { 0 };

	for (uint64_t sync = origin->first_sync; sync <= origin->last_sync; sync++) {
		sums.samples[sync % NR_PLACES] += samples_of(sync);
		sums.allocations[sync % 2] += 3;
		sums.active[sync % 2] = sync;
		sums.lost += 2;
	}
	return sums;
}

struct chronicle_summary chronicle_check(struct opdb_reader *reader)
{
	struct chronicle_summary summary = { .windows = reader->commits.count };
	size_t next = 0;

	assert_ok(opdb_reader_load_stacks(reader, &err));
	assert_ok(opdb_reader_load_names(reader, &err));
	for (uint32_t i = 0; i < reader->commits.count; i++) {
		const struct opdb_commit *commit = &reader->commits.at[i];
		const struct sums expected = expected_of(&commit->origin);
		struct sums found = { 0 };

		if (!i)
			summary.first_sync = summary.end_sync = commit->origin.first_sync;
		expect(commit->origin.first_sync == summary.end_sync);
		expect(commit->origin.session == reader->commits.at[0].origin.session);
		summary.end_sync = commit->origin.last_sync + 1;
		summary.dropped_spans += commit->origin.dropped_spans;
		expect(commit->nr_losses == 1);
		found.lost = reader->losses.at[commit->first_loss].count;
		for (; next < reader->extents.count && reader->extents.at[next].commit == i;
		     next++) {
			const struct opdb_extent *extent = &reader->extents.at[next];

			if (extent->type == OPDB_BLOCK_COUNTS)
				sum_counts(reader, extent, &found);
			else if (opdb_table(&reader->catalog, extent->table)->kind == OPD_GAUGES)
				sum_gauges(reader, extent, &found);
			else
				check_spans(reader, extent, &summary);
		}
		expect(memcmp(&found, &expected, sizeof(found)) == 0);
	}
	op_vec_each(damage, &reader->damage)
		ck_abort_msg("%s %s", damage->path, damage->problem);
	opdb_reader_free(reader);
	return summary;
}
