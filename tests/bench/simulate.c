/*
 * simulate SESSION-DIR DAYS FINE-HOURS RECORDING...
 *
 * Writes the history of a machine whose two cores never rest, ending now, with the daemon's own
 * writer and compactor. Its samples are drawn from the recordings; each core runs one of them, and
 * changes every ten minutes.
 *
 * The last FINE-HOURS are synced every 5 s. To save time, what comes before is synced in windows of
 * the length that compaction will give it, with as many samples as those would hold.
 */
#include <inttypes.h>

#include "libdb/compact.h"
#include "libdb/merger.h"
#include "libdb/writer.h"

#define HZ 99
#define NR_CORES 2
#define SHIFT (10 * OPDB_MINUTE)

/* A recording, as one batch. */
struct workload {
	struct opdb_merger whole;
	OP_VEC(uint32_t) samples; /* each is an index in the batch's counts */

	/* From its ids to those of the sync being made. */
	struct opdb_translation ids;
	struct opdb_ids stacks;
	OP_VEC(uint32_t) hits;
};

static struct workload *workloads;
static size_t nr_workloads;
static struct op_error err;

static uint32_t must(long result)
{
	if (result < 0) {
		fprintf(stderr, "simulate: %s\n", *err.text ? err.text : "out of memory");
		exit(1);
	}
	return (uint32_t)result;
}

static uint64_t scramble(uint64_t number)
{
	number = (number ^ number >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	number = (number ^ number >> 27) * UINT64_C(0x94d049bb133111eb);
	return number ^ number >> 31;
}

static void load(struct workload *workload, const char *path)
{
	struct opdb_batch *batch = &workload->whole.batch;
	struct opdb_reader *reader;

	must(opdb_reader_new(&reader, &err));
	must(opdb_reader_add(reader, path, &err));
	must(opdb_reader_load_names(reader, &err));
	opdb_merger_init(&workload->whole);
	opdb_merger_read_from(&workload->whole, reader);
	op_vec_each(extent, &reader->extents) {
		const struct opdb_merge_input input = { &reader->commits.at[extent->commit], extent,
							1 };

		must(opdb_merger_add(&workload->whole, &input, true, &err));
	}
	opdb_reader_free(reader);
	opdb_names_sort(&batch->names);
	op_table_each(struct opdb_count, count, &batch->counts) {
		for (uint64_t i = 0; i < count->samples; i++)
			must(op_vec_push(&workload->samples, op_table_id(&batch->counts, count)));
		must(op_vec_push(&workload->hits, 0));
	}
	printf("%s: %zu samples, %u distinct, %u frames\n", path, workload->samples.count,
	       batch->counts.count, batch->frames.count);
}

static uint32_t copy(struct workload *workload, struct opdb_batch *to, enum opdb_part part,
		     uint32_t id)
{
	return must(opdb_catalog_copy(&to->catalog, &workload->whole.batch.catalog, &workload->ids,
				      part, id));
}

static uint32_t copy_stack(struct workload *workload, struct opdb_batch *to, uint32_t stack)
{
	must(opdb_ids_slot(&workload->stacks, stack) ? 0 : -ENOMEM);

	const struct opdb_frame *frames = op_table_at(&workload->whole.batch.frames, 0);
	uint32_t *ours = workload->stacks.at;

	ours[0] = 0;
	while (ours[stack] == OPDB_MISSING) {
		uint32_t outermost = stack;

		while (ours[frames[outermost - 1].parent] == OPDB_MISSING)
			outermost = frames[outermost - 1].parent;

		struct opdb_frame frame = frames[outermost - 1];

		frame.parent = ours[frame.parent];
		frame.image = copy(workload, to, OPDB_IMAGES, frame.image);
		ours[outermost] = must(opdb_stack_push(&to->frames, &frame));
	}
	return ours[stack];
}

static void count_hits(struct workload *workload, struct opdb_batch *to)
{
	opdb_translation_clear(&workload->ids);
	workload->stacks.count = 0;
	for (uint32_t i = 0; i < workload->hits.count; i++) {
		if (!workload->hits.at[i])
			continue;

		struct opdb_count count =
			*(struct opdb_count *)op_table_at(&workload->whole.batch.counts, i);

		count.image = copy(workload, to, OPDB_IMAGES, count.image);
		count.event = copy(workload, to, OPDB_EVENTS, count.event);
		count.context = copy(workload, to, OPDB_CONTEXTS, count.context);
		count.callers = copy_stack(workload, to, count.callers);
		count.samples = workload->hits.at[i];
		count.weight = count.samples * (OP_SEC / HZ);
		workload->hits.at[i] = 0;
		must(opdb_batch_count(to, &count));
	}
}

static void draw(uint64_t from, uint64_t length)
{
	static uint64_t serial;

	for (uint64_t core = 0; core < NR_CORES; core++) {
		struct workload *workload =
			&workloads[scramble(from / SHIFT * NR_CORES + core) % nr_workloads];

		for (uint64_t left = length / OP_SEC * HZ; left; left--)
			workload->hits.at[workload->samples.at[scramble(++serial) %
							       workload->samples.count]]++;
	}
}

static void name_from(const struct workload *workload, uint32_t theirs, struct opdb_batch *batch,
		      uint32_t image, const uint64_t *offsets, size_t nr_offsets)
{
	const struct opdb_name *last = NULL;

	for (size_t i = 0; i < nr_offsets; i++) {
		const struct opdb_name *found =
			opdb_names_find(&workload->whole.batch.names, theirs, offsets[i]);

		if (!found || found == last)
			continue;

		struct opdb_name name = *found;

		name.image = image;
		must(opdb_names_add(&batch->names, &name));
		last = found;
	}
}

static void find_names(void *arg, struct opdb_batch *batch, uint32_t image, const uint64_t *offsets,
		       size_t nr_offsets)
{
	(void)arg;
	for (const struct workload *workload = workloads; workload < workloads + nr_workloads;
	     workload++) {
		const struct opdb_ids *images = &workload->ids.parts[OPDB_IMAGES];

		for (uint32_t theirs = 0; theirs < images->count; theirs++)
			if (images->at[theirs] == image)
				name_from(workload, theirs, batch, image, offsets, nr_offsets);
	}
}

static uint64_t window_length(uint64_t age, uint64_t fine)
{
	if (age <= fine)
		return 5 * OP_SEC;
	if (age <= 30 * OPDB_HOUR)
		return OPDB_MINUTE;
	return age <= 8 * OPDB_DAY ? SHIFT : OPDB_HOUR;
}

static void simulate(struct opdb_compaction *compaction, uint64_t length, uint64_t fine)
{
	const uint64_t end = op_clock(CLOCK_REALTIME) / OPDB_HOUR * OPDB_HOUR, start = end - length;
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;
	uint64_t peak = 0, compacting = 0;
	struct opdb_writer *writer;

	opdb_batch_init(&batch);
	must(opdb_writer_new(&writer, compaction->dir, &err));
	for (uint64_t from = start, to; from < end; from = to) {
		to = from + window_length(end - from, fine);
		opdb_batch_clear(&batch);
		batch.window = (struct opdb_window){ from - start + 1, to - start + 1, to };
		for (uint64_t at = from; at < to; at += SHIFT)
			draw(at, OP_MIN(to - at, SHIFT));
		for (size_t i = 0; i < nr_workloads; i++)
			count_hits(&workloads[i], &batch);

		const bool sealed =
			must(opdb_writer_seal(writer, &compaction->budget, to, false, &err));

		must(opdb_writer_commit(writer, &batch,
					&(struct opdb_name_source){ find_names, NULL }, &err));
		if (!sealed)
			continue;
		peak = OP_MAX(peak, opdb_dir_size(compaction->dir));
		compaction->present = opdb_writer_present(writer, to);
		compacting -= op_clock(CLOCK_PROCESS_CPUTIME_ID);
		must(opdb_compact(compaction, &err));
		compacting += op_clock(CLOCK_PROCESS_CPUTIME_ID);
	}
	opdb_writer_free(writer);
	printf("end %" PRIu64 " samples %" PRIu64 " peak %" PRIu64 " compaction_ms %" PRIu64 "\n",
	       end / OP_SEC, length / OP_SEC * HZ * NR_CORES, peak, compacting / OP_MSEC);
}

int main(int argc, char **argv)
{
	struct opdb_session_dir dir;
	struct opdb_compaction compaction = { .dir = &dir,
					      .budget = { UINT64_C(1) << 30, 30 * OPDB_DAY } };

	if (argc < 5) {
		fputs("usage: simulate SESSION-DIR DAYS FINE-HOURS RECORDING...\n", stderr);
		return 1;
	}
	nr_workloads = (size_t)argc - 4;
	workloads = calloc(nr_workloads, sizeof(*workloads));
	if (!workloads)
		return 1;
	for (size_t i = 0; i < nr_workloads; i++)
		load(&workloads[i], argv[4 + i]);
	must(opdb_dir_open(&dir, argv[1], &err));
	must(opdb_dir_lock(&dir, &err));
	simulate(&compaction, strtoull(argv[2], NULL, 10) * OPDB_DAY,
		 strtoull(argv[3], NULL, 10) * OPDB_HOUR);
	opdb_dir_close(&dir);
	return 0;
}
