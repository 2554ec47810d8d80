/*
 * Samples, as stack records. A stream has one address space, so each binary keeps the addresses
 * that it was linked at only if no other has them. The notes say where the rest went.
 */
#include <inttypes.h>

#include <opscope/pool.h>

#include "export.h"

#define MAX_SAMPLES UINT64_C(1000000000)
#define TRUNCATED "[truncated]"

struct sample {
	uint64_t site, copies;
	uint32_t cpu;
};

/* Its addresses run from granule first to granule last. */
struct image {
	const char *path;
	uint64_t first, last, shift;
	bool is_placed;
};

struct stacks {
	struct sp_writer *writer;
	unsigned int granule_bits; /* enough to hold the parts of a binary that were not sampled */
	uint64_t last_address;
	const char *event;
	bool has_other_events, has_weights;
	uint64_t nr_samples, nr_cut, nr_unplaced;
	OP_VEC(struct sample) samples;
	struct op_pool paths;
	OP_VEC(struct image) images; /* by the id of the path */
};

struct stack {
	struct {
		uint32_t image;
		uint64_t address;
	} frames[SP_MAX_RECORD / 4];
	size_t depth;
	bool is_cut;
};

static void drop_stacks(struct stacks *stacks)
{
	op_vec_free(&stacks->samples);
	op_pool_free(&stacks->paths);
	op_vec_free(&stacks->images);
}

/* Notes the range of addresses that each image needs, and gives its id. */
static int meet_frame(struct stacks *stacks, const struct opd_frame *frame)
{
	const uint64_t granule = frame->address >> stacks->granule_bits;
	const int id = op_pool_add(&stacks->paths, frame->image);

	while (id >= 0 && stacks->images.count <= (size_t)id)
		if (op_vec_push(&stacks->images, (struct image){ "", .first = UINT64_MAX }) < 0)
			return -ENOMEM;
	if (id < 0)
		return id;

	struct image *image = &stacks->images.at[id];

	image->path = frame->image;
	image->first = OP_MIN(image->first, granule);
	image->last = OP_MAX(image->last, granule);
	return id;
}

static int unfold(struct stacks *stacks, uint64_t site, struct stack *stack)
{
	struct sp_writer *writer = stacks->writer;
	struct opd_frame frame = { .size = sizeof(frame) };

	stack->depth = 0;
	stack->is_cut = false;
	for (; site; site = frame.caller) {
		if (writer->report->describe(writer->report, site, &frame, writer->err) < 0)
			return op_failure(writer->err->code);
		if (strcmp(frame.image, TRUNCATED) == 0)
			break;
		stack->is_cut = stack->depth == SP_MAX_RECORD / writer->width - 1;
		if (stack->is_cut)
			break;

		const int image = meet_frame(stacks, &frame);

		if (image < 0)
			return op_nomem(writer->err);
		stack->frames[stack->depth].image = (uint32_t)image;
		stack->frames[stack->depth++].address = frame.address;
	}
	return 0;
}

static int take_count(void *arg, const struct opd_report_count *count)
{
	struct stacks *stacks = arg;
	struct op_error *err = stacks->writer->err;
	const struct sample sample = { count->site, count->samples,
				       count->cpu == UINT32_MAX ? 0 : (uint32_t)count->cpu };
	struct stack stack;

	if (!count->samples)
		return 0;
	stacks->event = stacks->event ?: count->event;
	stacks->has_other_events = strcmp(stacks->event, count->event) != 0;
	if (stacks->has_other_events)
		return 1;
	if (count->samples > MAX_SAMPLES - stacks->nr_samples)
		return op_fail(err, E2BIG,
			       "there are over a billion samples, each a record; select fewer");
	stacks->nr_samples += count->samples;
	stacks->has_weights |= count->weight != count->samples;
	return op_vec_push(&stacks->samples, sample) < 0 ? op_nomem(err)
							 : unfold(stacks, count->site, &stack);
}

static bool is_binary(const struct image *image)
{
	return image->path[0] == '/';
}

static const struct image *find_clash(const struct stacks *stacks, uint64_t first, uint64_t last)
{
	op_vec_each(other, &stacks->images)
		if (other->is_placed && other->first <= last && first <= other->last)
			return other;
	return NULL;
}

/* An image for which there is no room stays unplaced. */
static void place(struct stacks *stacks, struct image *image, uint64_t *next_free)
{
	const uint64_t top = stacks->last_address >> stacks->granule_bits;
	const uint64_t more = image->last - image->first;
	uint64_t first = image->first;

	if (image->last > top || find_clash(stacks, first, image->last)) {
		for (const struct image *other;
		     (other = find_clash(stacks, *next_free, *next_free + more));)
			*next_free = other->last + 1;
		first = *next_free;
	}
	if (first + more > top)
		return;
	image->shift = (first - image->first) << stacks->granule_bits;
	image->first = first;
	image->last = first + more;
	image->is_placed = true;
}

static void lay_out(struct stacks *stacks)
{
	struct opd_report *report = stacks->writer->report;
	uint64_t next_free = 1;

	/* What has no file never moves, since no image= could follow it. */
	op_vec_each(image, &stacks->images)
		image->is_placed = !is_binary(image) && image->first == image->last;
	op_vec_each(image, &stacks->images) {
		if (!is_binary(image))
			continue;
		place(stacks, image, &next_free);
		if (image->is_placed)
			report->note(report,
				     "for names, import with -x spproto:image=%s@+0x%" PRIx64,
				     image->path, image->shift);
	}
}

static int send_sample(struct stacks *stacks, const struct sample *sample)
{
	struct sp_writer *writer = stacks->writer;
	bool is_unplaced = false;
	struct stack stack;

	if (unfold(stacks, sample->site, &stack) < 0)
		return op_failure(writer->err->code);
	sp_put(&writer->record, SP_SENTINEL | (stack.depth + 1) * writer->width, writer->width);
	for (size_t i = 0; i < stack.depth; i++) {
		const struct image *image = &stacks->images.at[stack.frames[i].image];
		/* A caller is kept as its return address less one. */
		const uint64_t address = stack.frames[i].address + image->shift + (i > 0);
		const bool fits = (image->is_placed || !is_binary(image)) &&
				  address <= stacks->last_address &&
				  !sp_looks_like_sentinel(address);

		is_unplaced |= !fits;
		sp_put(&writer->record, fits ? address : 0, writer->width);
	}
	stacks->nr_cut += stack.is_cut ? sample->copies : 0;
	stacks->nr_unplaced += is_unplaced ? sample->copies : 0;
	sp_send(writer, SP_STACKS, sample->cpu, sample->copies);
	return 0;
}

static void tell(const struct stacks *stacks)
{
	struct opd_report *report = stacks->writer->report;

	if (stacks->has_other_events)
		report->note(report, "the samples are those of %s; choose another with event:NAME",
			     stacks->event);
	if (stacks->has_weights)
		report->note(report, "samples lose their weights, programs and threads");
	if (stacks->nr_cut)
		report->note(report, "%" PRIu64 " samples are cut to their innermost %zu frames",
			     stacks->nr_cut, SP_MAX_RECORD / stacks->writer->width - 1);
	if (stacks->nr_unplaced)
		report->note(report,
			     "%" PRIu64 " samples have 0 for an address that does not fit, or "
			     "would pass for a sentinel",
			     stacks->nr_unplaced);
}

static int by_cpu(const void *first, const void *second)
{
	const struct sample *a = first, *b = second;

	return OP_COMPARE(a->cpu, b->cpu) ?: OP_COMPARE(a->site, b->site);
}

int sp_export_stacks(struct sp_writer *writer)
{
	const bool is_wide = writer->width == 8;
	OP_AUTO(drop_stacks)
	struct stacks stacks = {
		.writer = writer,
		.granule_bits = is_wide ? 32 : 24,
		.last_address = is_wide ? UINT64_MAX : UINT32_MAX,
	};

	if (writer->report->each_count(writer->report, NULL, take_count, &stacks, writer->err) < 0)
		return op_failure(writer->err->code);
	lay_out(&stacks);
	op_vec_sort(&stacks.samples, by_cpu);
	op_vec_each(sample, &stacks.samples)
		if (send_sample(&stacks, sample) < 0)
			return op_failure(writer->err->code);
	tell(&stacks);
	return 0;
}
