/*
 * Rules as opscope-inspect sends them, and a walk by them up a stack. In the terms of buf.h:
 *
 *	uint machine  uint known  uint each register  chain  stack  a RULES reply
 *
 * The chain and the stack are each a uint and that many bytes. The stack begins at the
 * stack pointer, and an address is its own offset in the one image.
 */
#include <elf.h>

#include "daemon/rules.h"
#include "libimage/walk.h"
#include "tests/fuzz/fuzz.h"

#define MAX_DEPTH 64

struct walker {
	struct opimg_walk walk;
	struct opd_rules rules;
	struct opd_image *image;
	size_t depth;
};

static enum opimg_end visit(struct opimg_walk *walk, const struct opimg_visit *frame,
			    const struct opimg_rule **rule)
{
	struct walker *walker = op_container_of(walk, struct walker, walk);

	/* The daemon fills an array by depth, which must be left with no hole. */
	fuzz_assert(frame->depth <= walker->depth);
	if (frame->depth == MAX_DEPTH)
		return OPIMG_TOO_DEEP;
	if (frame->address >> 40)
		return OPIMG_NOT_CODE;
	walker->depth = frame->depth + 1;
	if (!rule)
		return OPIMG_GO_ON;
	*rule = opd_rules_find(&walker->rules, (struct opd_place){ walker->image, frame->address });
	return *rule ? OPIMG_GO_ON : OPIMG_RULE_PENDING;
}

/* A copy of its own, so that the sanitizer sees a read past its end. */
static void *copy_part(struct op_cursor *in, size_t *size)
{
	const size_t wanted = op_get_uint(in);
	const char *part = op_get_bytes(in, wanted);

	*size = part ? wanted : 0;

	void *copy = malloc(*size ?: 1);

	fuzz_assert(copy);
	return memcpy(copy, part ?: "", *size);
}

static void check_ranges(const struct opd_images *images, const struct opd_image *image)
{
	fuzz_assert(images->nr_ranges == image->ranges.count);
	for (size_t i = 1; i < image->ranges.count; i++)
		fuzz_assert(image->ranges.at[i - 1].start < image->ranges.at[i].start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const unsigned int kinds[] = { EM_X86_64, EM_386, EM_AARCH64 };
	static const struct op_strings no_filter;
	static const struct op_log quiet;
	struct op_cursor in = op_cursor_over(data, size);
	const struct opimg_machine *machine =
		opimg_machine(kinds[op_get_uint(&in) % OP_COUNT_OF(kinds)]);
	struct opimg_regs regs = { .known = op_get_uint(&in) };
	struct opd_images images = { 0 };
	struct walker walker = { 0 };
	size_t chain_size, stack_size;
	struct op_error err;

	op_get_record(&in, machine->pc + 1U, regs.value, OPIMG_MAX_REGS);

	OP_AUTO_FREE uint64_t *chain = copy_part(&in, &chain_size);
	OP_AUTO_FREE uint8_t *stack = copy_part(&in, &stack_size);

	fuzz_assert(opd_images_init(&images, &no_filter, false, &quiet, &err) == 0 &&
		    opd_rules_init(&walker.rules, &images, &err) == 0);
	walker.image = opd_images_recorded(&images, OPDB_IMAGE_VDSO, "[vdso]");
	fuzz_assert(walker.image);
	walker.image->was_sought = walker.image->is_here = true;
	opd_rules_learn(&walker.rules, walker.image, regs.value[machine->pc], in);
	check_ranges(&images, walker.image);
	walker.walk = (struct opimg_walk){
		.visit = visit,
		.chain = chain,
		.chain_size = chain_size / sizeof(*chain),
		.regs = &regs,
		.stack = { machine, stack, regs.value[machine->sp], stack_size },
	};
	fuzz_assert(opimg_walk_stack(&walker.walk) != OPIMG_GO_ON);
	walker.depth = 0;
	fuzz_assert(opimg_walk_chain(&walker.walk) != OPIMG_GO_ON);
	opd_rules_free(&walker.rules);
	opd_images_free(&images);
	return 0;
}
