#include "daemon/callers.h"

#include "libimage/walk.h"

struct user_walk {
	struct opimg_walk walk;
	struct opd_callers *callers;
	const struct opd_space *space;
	const struct opd_map *map; /* of the last frame, and most likely of the next */
	const struct opd_map *other_map;
	struct opd_place last;
	uint64_t last_address;
	size_t first; /* how many frames, the sample's own too, are the kernel's */
	bool is_late; /* see is_late() */
};

/* One context's part of the kernel's chain. */
struct chain {
	const uint64_t *at;
	size_t size;
};

static const enum opdb_cut cuts[] = {
	[OPIMG_COPY_ENDED] = OPDB_CUT_COPY,	 [OPIMG_OTHER_STACK] = OPDB_CUT_SIGNAL_STACK,
	[OPIMG_NO_WAY_UP] = OPDB_CUT_NO_RULES,	 [OPIMG_CHAIN_ENDED] = OPDB_CUT_CHAIN,
	[OPIMG_NOT_CODE] = OPDB_CUT_NO_RULES,	 [OPIMG_TOO_DEEP] = OPDB_CUT_DEPTH,
	[OPIMG_RULE_PENDING] = OPDB_CUT_BACKLOG,
};

static struct chain part_of(const struct opd_sample *sample, uint64_t context)
{
	const uint64_t *at = sample->chain;
	size_t first = 0, end;

	while (first < sample->chain_size && at[first++] != context)
		;
	for (end = first; end < sample->chain_size && at[end] < (uint64_t)PERF_CONTEXT_MAX;)
		end++;
	return (struct chain){ first < end ? at + first : NULL, end - first };
}

static bool is_in(const struct opd_map *map, uint64_t address)
{
	return map && address - map->start < map->end - map->start;
}

/* A stack mostly goes to and fro between a few binaries. */
static const struct opd_map *find_map(struct user_walk *user, uint64_t address)
{
	if (is_in(user->map, address))
		return user->map;

	const struct opd_map *map = is_in(user->other_map, address)
					    ? user->other_map
					    : opd_space_find(user->space, address);

	user->other_map = user->map;
	return map;
}

static enum opimg_end visit(struct opimg_walk *walk, const struct opimg_visit *frame,
			    const struct opimg_rule **rule)
{
	struct user_walk *user = op_container_of(walk, struct user_walk, walk);
	struct opd_callers *callers = user->callers;
	const size_t depth =
		user->first + frame->depth; /* 0 is the sample itself, which is no caller */
	const struct opd_map *map = find_map(user, frame->address);

	if (!map || !map->executable)
		return OPIMG_NOT_CODE;
	if (depth > callers->max_depth)
		return OPIMG_TOO_DEEP;
	user->map = map;

	struct opd_place place = opd_map_place(map, frame->address);

	if (rule && !(*rule = opd_rules_find(callers->rules, place)))
		callers->wanted = place;
	/* Nothing called a handler: it returns to the very start of the trampoline. */
	else if (rule && ((*rule)->flags & OPIMG_RULE_SIGNAL))
		place.offset += frame->is_return;
	walk->is_at_known_root = frame->is_return && place.offset == place.image->root_site;
	user->last = place;
	user->last_address = frame->address;
	if (depth)
		callers->at[depth - 1] = (struct opd_caller){ place, frame->is_guess };
	callers->depth = depth;
	return rule && !*rule ? OPIMG_RULE_PENDING : OPIMG_GO_ON;
}

static enum opimg_end add_kernel_callers(struct opd_callers *callers, struct chain chain,
					 uint64_t time, size_t max_depth)
{
	for (size_t i = 1; i < chain.size; i++) {
		if (callers->depth == max_depth)
			return OPIMG_TOO_DEEP;
		callers->at[callers->depth++] =
			(struct opd_caller){ opd_images_kernel_place(callers->rules->images,
								     chain.at[i] - 1, time),
					     false };
	}
	return OPIMG_GO_ON;
}

static enum opimg_end unwind(struct user_walk *user, const struct opd_trace *trace,
			     const struct opimg_machine *machine)
{
	const struct opd_sample *sample = trace->sample;
	struct opimg_regs regs;

	opimg_regs_from_perf(&regs, machine, trace->attr->sample_regs_user, sample->regs);
	if (!opimg_has_reg(&regs, machine->pc) || !opimg_has_reg(&regs, machine->sp))
		return OPIMG_NO_WAY_UP;
	if (user->is_late && user->walk.chain_size)
		regs.value[machine->pc] = user->walk.chain[0];
	user->walk.regs = &regs;
	user->walk.stack = (struct opimg_stack){ machine, sample->stack, regs.value[machine->sp],
						 sample->stack_size };

	enum opimg_end end = opimg_walk_stack(&user->walk);

	user->walk.regs = NULL;
	/*
	 * Only a copy shows that a chain has ended well. Others that end at the same place then
	 * have.
	 */
	if (end == OPIMG_WHOLE && user->walk.chain_size > 1 &&
	    user->walk.chain[user->walk.chain_size - 1] == user->last_address + 1 &&
	    opd_image_kind(user->last.image) == OPDB_IMAGE_FILE)
		user->last.image->root_site = user->last.offset;
	return end;
}

static enum opimg_end walk_user_stack(struct user_walk *user, const struct opd_trace *trace,
				      bool has_user_regs)
{
	const struct opd_sample *sample = trace->sample;
	const struct opimg_machine *machine = opimg_process_machine(
		user->callers->machine, sample->regs_abi == PERF_SAMPLE_REGS_ABI_32);
	const size_t limit = trace->attr->sample_max_stack;
	const bool is_full = limit && user->first + user->walk.chain_size >= limit;

	if (has_user_regs && machine && (trace->attr->sample_type & PERF_SAMPLE_STACK_USER))
		return unwind(user, trace, machine);

	/* A kernel thread has no user stack, and neither has a process that is nearly gone. */
	enum opimg_end end = user->walk.chain_size ? opimg_walk_chain(&user->walk) : OPIMG_WHOLE;

	if (is_full && (end == OPIMG_CHAIN_ENDED || !user->walk.chain_size))
		return OPIMG_TOO_DEEP;
	/* Without the binary, only an address that is not code shows that the chain went wrong. */
	if (end == OPIMG_CHAIN_ENDED && user->map && !opd_image_has_content(user->map->image) &&
	    !user->callers->rules->images->is_live &&
	    user->callers->depth + 1 == user->first + user->walk.chain_size)
		return OPIMG_WHOLE;
	return end;
}

/*
 * Some PMUs pick an instruction, and interrupt once it is over. The chain and the registers are
 * then the interrupt's, except that the pc and the mode are overwritten with the instruction's. So
 * we walk the interrupt's stack, whose first caller may not be the instruction's. A precise event's
 * registers may all be the instruction's, so it is left alone unless the kernel was entered
 * meanwhile.
 */
static bool is_late(const struct opd_trace *trace, struct chain kernel, struct chain user)
{
	const struct chain innermost = kernel.size ? kernel : user;

	if (trace->attr->precise_ip)
		return kernel.size && !trace->is_in_kernel;
	return trace->attr->type >= PERF_TYPE_MAX && innermost.size &&
	       innermost.at[0] != trace->sample->ip;
}

bool opd_callers_find(struct opd_callers *callers, const struct opd_trace *trace)
{
	const struct chain inner = part_of(trace->sample, (uint64_t)PERF_CONTEXT_KERNEL);
	const struct chain chain = part_of(trace->sample, (uint64_t)PERF_CONTEXT_USER);
	const bool late = is_late(trace, inner, chain);
	/* The kernel calls no user code, and its registers unwind none. */
	const bool has_entered_kernel = late && inner.size && !trace->is_in_kernel;
	const struct chain kernel = has_entered_kernel ? (struct chain){ 0 } : inner;
	struct user_walk user = {
		.walk = { .visit = visit, .chain = chain.at, .chain_size = chain.size },
		.callers = callers,
		.space = trace->space,
		.first = kernel.size ?: trace->is_in_kernel,
		.is_late = late,
	};

	callers->depth = 0;

	enum opimg_end end =
		add_kernel_callers(callers, kernel, trace->sample->time, callers->max_depth)
			?: walk_user_stack(&user, trace,
					   trace->sample->regs && !has_entered_kernel);

	if (late && callers->depth)
		callers->at[0].is_guess = true;
	if (end == OPIMG_NOT_CODE && !user.map && trace->is_in_exec)
		end = OPIMG_WHOLE;
	if (end != OPIMG_WHOLE)
		callers->at[callers->depth++] = (struct opd_caller){
			{ callers->rules->images->fixed[OPD_IMAGE_TRUNCATED], cuts[end] }, false
		};
	return end != OPIMG_RULE_PENDING;
}

void opd_callers_find_in_kernel(struct opd_callers *callers, const struct opd_sample *sample)
{
	callers->depth = 0;
	add_kernel_callers(callers, part_of(sample, (uint64_t)PERF_CONTEXT_KERNEL), sample->time,
			   OP_MAX_CALLGRAPH);
}
