/* The tables of a page, whether it is of one profile or of two. */
#include "libpp/page.h"

#include <opscope/text.h>

#define PROGRAMS_NAMED 3

static enum pp_code_kind kind_of(const struct opdb_image *image, const char *path, const char *name)
{
	switch (image->kind) {
	case OPDB_IMAGE_FILE:
		return op_ends_with(path, ".so") || strstr(path, ".so.") ? PP_LIBRARY_CODE
									 : PP_USER_CODE;
	case OPDB_IMAGE_VDSO:
		return PP_LIBRARY_CODE;
	case OPDB_IMAGE_KERNEL:
	case OPDB_IMAGE_MODULE:
		return PP_KERNEL_CODE;
	case OPDB_IMAGE_MARKER:
		return PP_TRUNCATED_CODE;
	case OPDB_IMAGE_NONE:
		return strcmp(name, path) == 0 ? PP_UNKNOWN_CODE : PP_NAMED_CODE;
	default:
		return PP_JIT_CODE;
	}
}

static int add(struct pp_page *page, struct pp_page_function fresh, const char *path)
{
	const int image = op_pool_add(&page->images, path);
	struct pp_page_function *function =
		image < 0 ? NULL : op_table_get(&page->functions, &fresh);

	if (!function)
		return -ENOMEM;
	*function = fresh;
	function->image = (uint32_t)image;
	return (int)op_table_id(&page->functions, function);
}

int pp_page_add_program(struct pp_page *page, uint32_t id, const char *name, const char *path)
{
	return add(page,
		   (struct pp_page_function){ id, true, *name ? name : OPDB_UNKNOWN,
					      .kind = PP_PROGRAM_CODE },
		   path);
}

int pp_page_add_function(struct pp_page *page, uint32_t id, const char *name,
			 const struct pp_selection *selection, const struct opdb_image *image)
{
	const char *path = pp_text(selection, image->path);

	return add(page,
		   (struct pp_page_function){ id, false, name,
					      .kind = (uint8_t)kind_of(image, path, name) },
		   path);
}

uint32_t pp_page_find(const struct pp_page *page, uint32_t id)
{
	const void *found = op_table_find(&page->functions, &(struct pp_page_function){ .id = id });

	return found ? op_table_id(&page->functions, found) : PP_NONE;
}

struct pp_page_event pp_page_new_event(const struct pp_selection *selection, uint32_t index)
{
	return (struct pp_page_event){
		.selection = selection,
		.index = index,
		.stacks = OP_MAP(struct pp_page_stack, amount),
		.slices = OP_MAP(struct pp_page_slice, amount),
	};
}

int pp_page_add_stack(struct pp_page_event *event, uint32_t frame, struct pp_amount amount)
{
	struct pp_page_stack *stack =
		op_table_get(&event->stacks, &(struct pp_page_stack){ .frame = frame });

	if (!stack)
		return -ENOMEM;
	pp_amount_add(&stack->amount, amount.samples, amount.weight);
	pp_amount_add(&event->total, amount.samples, amount.weight);
	return (int)op_table_id(&event->stacks, stack);
}

void pp_page_take_cuts(struct pp_page_event *event, const struct pp_cuts *cuts)
{
	const struct pp_stack_totals *totals = &cuts->totals[event->index];

	event->truncated = totals->truncated.weight;
	event->has_callers = totals->bare.weight != totals->all.weight ||
			     totals->bare.samples != totals->all.samples;
}

uint64_t *pp_page_own_weights(const struct pp_page *page, const struct pp_page_event *event)
{
	uint64_t *weights = calloc((size_t)page->functions.count + 1, sizeof(*weights));

	if (weights)
		op_table_each(struct pp_page_stack, stack, &event->stacks)
			weights[page->frames.at[stack->frame].function] += stack->amount.weight;
	return weights;
}

/* Each program's weight in the first event, and 1 more, by function. */
static uint64_t *weigh_programs(const struct pp_page *page)
{
	uint64_t *weights = calloc((size_t)page->functions.count + 1, sizeof(*weights));
	OP_AUTO_FREE uint32_t *programs = calloc(page->frames.count + 1, sizeof(*programs));

	if (!weights || !programs) {
		free(weights);
		return NULL;
	}
	for (size_t i = 0; i < page->frames.count; i++) {
		const struct pp_page_frame *frame = &page->frames.at[i];

		programs[i] = frame->parent == PP_NONE ? frame->function : programs[frame->parent];
		weights[programs[i]] = 1;
	}
	if (page->events.count)
		op_table_each(struct pp_page_stack, stack, &page->events.at[0].stacks)
			weights[programs[stack->frame]] += stack->amount.weight;
	return weights;
}

int pp_page_title(const struct pp_page *page, char title[PP_PAGE_TITLE])
{
	OP_AUTO_FREE uint64_t *weights = weigh_programs(page);
	size_t used = 0, more = 0;

	if (!weights)
		return -ENOMEM;
	op_copy_text(title, PP_PAGE_TITLE, "Profile");
	for (size_t named = 0; named < PROGRAMS_NAMED; named++) {
		uint32_t best = 0;

		for (uint32_t id = 0; id < page->functions.count; id++)
			if (weights[id] > weights[best])
				best = id;
		if (!weights[best])
			break;
		weights[best] = 0;
		used += (size_t)snprintf(title + used, PP_PAGE_TITLE - used, "%s%.64s",
					 named ? ", " : "", pp_page_function(page, best)->name);
	}
	for (uint32_t id = 0; id < page->functions.count; id++)
		more += weights[id] != 0;
	if (more)
		snprintf(title + used, PP_PAGE_TITLE - used, " and %zu more", more);
	return 0;
}

void pp_page_free(struct pp_page *page)
{
	op_vec_each(event, &page->events) {
		op_table_free(&event->stacks);
		op_table_free(&event->slices);
	}
	op_table_free(&page->old.stacks);
	op_vec_free(&page->events);
	op_vec_free(&page->frames);
	op_vec_free(&page->buckets);
	op_table_free(&page->functions);
	op_pool_free(&page->images);
	pp_paths_free(&page->paths);
	pp_symbols_free(&page->symbols);
}
