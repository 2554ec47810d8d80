/* From what a feature knows, a sample or an address, to the places that its sites are made of. */
#include "daemon/host_sites.h"

#include <inttypes.h>

#include <opscope/text.h>

#include "daemon/proc.h"

/* A tracepoint's own frames lie within the scheduler's. */
#define MAX_TRACING_FRAMES 4

static bool is_in_kernel(uint64_t address)
{
	return address >> 63;
}

bool opd_feature_holds(struct opd_feature *feature, uint64_t site)
{
	if (opd_sites_is_held(&feature->sites, site))
		return true;
	if (site && !feature->has_failed)
		opd_feature_check(feature,
				  op_fail(&feature->failure, EINVAL,
					  "it used site %" PRIu64 " without holding it", site));
	return false;
}

static struct opd_owner whole_program(struct opd_image *app)
{
	return (struct opd_owner){ .app = app, .tgid = OPDB_ALL, .tid = OPDB_ALL, .cpu = OPDB_ALL };
}

static struct opd_owner owner_of(const struct opd_features *all, const struct opd_hit *hit)
{
	const struct op_settings *settings = all->tally->settings;
	struct opd_process *process = hit->process;
	struct opd_owner owner = whole_program(process->app);

	owner.cgroup = hit->cgroup;
	if (process->awaits_app || process->jit)
		owner.process = process;
	if (settings->separate_cpu)
		owner.cpu = hit->cpu;
	if (settings->separate_thread) {
		const char *name = hit->thread_name ?: "";

		owner.tgid = process->pid;
		owner.tid = hit->tid;
		memcpy(owner.thread, name, strnlen(name, sizeof(owner.thread) - 1));
	}
	return owner;
}

static uint32_t hold_hit(struct opd_feature *feature, const struct opd_hit *hit, size_t depth)
{
	const struct opd_owner owner = owner_of(feature->all, hit);

	return opd_sites_hold(&feature->sites, &owner, hit->leaf, hit->callers, depth, hit->time);
}

static uint32_t hold_program(struct opd_feature *feature, struct opd_image *app,
			     struct opd_place leaf)
{
	const struct opd_owner owner = whole_program(app);

	return app ? opd_sites_hold(&feature->sites, &owner, leaf, NULL, 0, 0) : 0;
}

static struct opd_place frame_at(const struct opd_hit *hit, size_t level)
{
	return level ? hit->callers[level - 1].place : hit->leaf;
}

static bool is_in_scheduler(struct opd_images *images, struct opd_place place)
{
	if (opd_image_kind(place.image) != OPDB_IMAGE_KERNEL ||
	    !(images->is_live || place.image->is_here))
		return false;
	opd_kernel_find_scheduler(&images->kernel);
	return place.offset >= images->kernel.scheduler_start &&
	       place.offset < images->kernel.scheduler_end;
}

/* The last frame is kept whatever it is, and so is the last before a mark of truncation. */
static void skip_scheduler(struct opd_images *images, struct opd_hit *hit)
{
	size_t level = 0;

	while (!is_in_scheduler(images, frame_at(hit, level)))
		if (++level > OP_MIN(hit->depth, MAX_TRACING_FRAMES))
			return;
	while (level < hit->depth && is_in_scheduler(images, frame_at(hit, level)) &&
	       frame_at(hit, level + 1).image != images->fixed[OPD_IMAGE_TRUNCATED])
		level++;
	if (!level)
		return;
	hit->leaf = frame_at(hit, level);
	hit->callers += level;
	hit->depth -= level;
}

uint32_t opd_host_hold_site(struct opd_host *host, const struct transient *trans,
			    unsigned int flags)
{
	struct opd_feature *feature = opd_feature_of(host);

	(void)trans;
	if (!feature->all->hit) {
		opd_feature_check(feature, op_fail(&feature->failure, EINVAL,
						   "it called hold_site without a sample"));
		return 0;
	}

	struct opd_hit hit = *feature->all->hit;

	if (flags & OPD_SITE_PAST_SCHEDULER)
		skip_scheduler(feature->all->tasks->images, &hit);
	return hold_hit(feature, &hit, flags & OPD_SITE_NO_CALLERS ? 0 : hit.depth);
}

const char *opd_host_thread_name(struct opd_host *host, uint32_t pid, uint32_t tid)
{
	struct opd_features *all = opd_feature_of(host)->all;
	struct opd_thread *thread = op_table_find(&all->tasks->threads, &tid);

	if (thread && (!pid || thread->process->pid == pid))
		return opd_thread_name(all->tasks, thread);
	all->thread_name[0] = '\0';
	if (!thread && tid && all->tasks->images->is_live)
		opd_proc_name(tid, all->thread_name, sizeof(all->thread_name));
	return all->thread_name;
}

/* Places @depth of a stack's addresses. Most lie in the same mapping as the one before. */
static void place_frames(struct opd_tasks *tasks, struct opd_process *process,
			 const struct opd_stack *stack, struct opd_caller *frames, size_t depth)
{
	struct opd_thread *thread = opd_tasks_first_thread(tasks, process->pid, stack->time);
	const bool is_current = thread && thread->process == process;
	const struct opd_map *map = NULL;

	for (size_t i = 0; i < depth; i++) {
		const bool is_return = i || !(stack->flags & OPD_STACK_FROM_PC);
		const uint64_t address = stack->addresses[i] - (is_return && stack->addresses[i]);
		struct opd_place place = { tasks->images->fixed[OPD_IMAGE_UNKNOWN], 0 };

		if (is_in_kernel(address))
			place = opd_images_kernel_place(tasks->images, address, stack->time);
		else if (!map || address < map->start || address >= map->end)
			map = is_current ? opd_tasks_find_map(tasks, thread, address, stack->time)
					 : opd_space_find(process->space, address);
		if (!is_in_kernel(address) && map && map->executable)
			place = opd_map_place(map, address);
		frames[i] = (struct opd_caller){ place, false };
	}
}

static struct opd_cgroup *cgroup_of(struct opd_tasks *tasks, const struct opd_process *process,
				    uint64_t time)
{
	const struct opd_thread *first = opd_tasks_first_thread(tasks, process->pid, time);

	if (first && first->process == process)
		opd_tasks_find_cgroup(tasks, first, 0, time);
	return process->cgroup;
}

uint32_t opd_feature_hold_stack(struct opd_feature *feature, struct opd_process *process,
				const struct opd_stack *stack, enum opdb_cut cut)
{
	struct opd_tasks *tasks = feature->all->tasks;
	const size_t depth = OP_MIN(stack->depth, OP_MAX_CALLGRAPH + 1);
	struct opd_caller frames[OP_MAX_CALLGRAPH + 2];
	struct opd_hit hit = { .process = process,
			       .cgroup = cgroup_of(tasks, process, stack->time),
			       .tid = stack->tid ?: stack->pid,
			       .cpu = stack->cpu,
			       .time = stack->time };

	if (feature->all->tally->settings->separate_thread)
		hit.thread_name = opd_host_thread_name(&feature->host, stack->pid, hit.tid);
	if (!depth)
		return hold_hit(feature, &hit, 0);
	place_frames(tasks, process, stack, frames, depth);
	frames[depth] =
		(struct opd_caller){ { tasks->images->fixed[OPD_IMAGE_TRUNCATED], cut }, false };
	hit.leaf = frames[0].place;
	hit.callers = frames + 1;

	const bool is_cut = depth < stack->depth || (stack->flags & OPD_STACK_TRUNCATED);

	return hold_hit(feature, &hit, depth - 1 + is_cut);
}

int opd_host_place_file(struct opd_host *host, const char *path, uint64_t address, bool is_shift,
			struct op_error *err)
{
	struct opd_feature *feature = opd_feature_of(host);

	return opd_placed_add(&feature->placed, feature->all->tasks->images, path, address,
			      is_shift, err);
}

/* Code in none of the files keeps its address, which is all that tells it apart. */
static uint32_t hold_placed_stack(struct opd_feature *feature, const struct opd_stack *stack)
{
	struct opd_images *images = feature->all->tasks->images;
	struct opd_owner owner =
		whole_program(opd_images_label(images, stack->app ?: OPDB_UNKNOWN));
	struct opd_image *anonymous = opd_images_recorded(images, OPDB_IMAGE_ANON, OPDB_ANON);
	struct opd_caller frames[OP_MAX_CALLGRAPH + 2];
	size_t depth = OP_MIN(stack->depth, OP_MAX_CALLGRAPH + 1);

	if (!owner.app || !anonymous || !depth)
		return hold_program(feature, owner.app, (struct opd_place){ 0 });
	if (feature->all->tally->settings->separate_cpu)
		owner.cpu = stack->cpu;
	for (size_t i = 0; i < depth; i++) {
		struct opd_place place = opd_placed_code(&feature->placed, stack->addresses[i],
							 i || !(stack->flags & OPD_STACK_FROM_PC));

		place.image = place.image ?: anonymous;
		frames[i] = (struct opd_caller){ place, false };
	}
	if (depth < stack->depth || (stack->flags & OPD_STACK_TRUNCATED))
		frames[depth++] =
			(struct opd_caller){ { images->fixed[OPD_IMAGE_TRUNCATED], OPDB_CUT_DEPTH },
					     false };
	return opd_sites_hold(&feature->sites, &owner, frames[0].place, frames + 1, depth - 1, 0);
}

uint32_t opd_host_hold_stack(struct opd_host *host, const struct opd_stack *theirs)
{
	struct opd_feature *feature = opd_feature_of(host);
	const struct opd_features *all = feature->all;
	struct opd_stack stack;

	if (opd_feature_check(feature, op_adopt(&stack, sizeof(stack), theirs, "stack",
						&feature->failure)) != OPD_KEEP)
		return 0;
	if (stack.pid == OPD_PLACED_FILES)
		return hold_placed_stack(feature, &stack);
	if (stack.app)
		return hold_program(feature, opd_images_label(all->tasks->images, stack.app),
				    (struct opd_place){ 0 });
	stack.time = stack.time ?: all->time;
	if (stack.flags & OPD_STACK_KERNEL_CALL && stack.depth)
		return hold_program(feature, all->tasks->images->fixed[OPD_IMAGE_KERNEL],
				    opd_images_kernel_place(all->tasks->images,
							    stack.addresses[0] - 1, stack.time));

	const struct opd_thread *first = opd_tasks_meet(all->tasks, stack.pid, stack.time);

	return first ? opd_feature_hold_stack(feature, first->process, &stack, OPDB_CUT_DEPTH) : 0;
}

uint32_t opd_host_hold_named_site(struct opd_host *host, uint32_t caller, const char *image,
				  const char *symbol)
{
	struct opd_feature *feature = opd_feature_of(host);
	struct opd_images *images = feature->all->tasks->images;
	struct opd_image *label = opd_images_label(images, image && *image ? image : OPDB_UNKNOWN);
	const uint32_t parent = caller
					?: hold_program(feature, images->fixed[OPD_IMAGE_UNKNOWN],
							(struct opd_place){ 0 });
	uint32_t site = 0;

	if (opd_feature_holds(feature, parent) && label)
		site = opd_sites_hold_named(&feature->sites, parent, label, symbol);
	if (!caller)
		opd_host_release_site(host, parent);
	return site;
}

uint32_t opd_host_hold_data_site(struct opd_host *host, uint32_t pid, uint64_t address)
{
	struct opd_feature *feature = opd_feature_of(host);
	const struct opd_features *all = feature->all;
	struct opd_place place = { 0 };
	struct opd_image *app = NULL;

	if (pid == OPD_PLACED_FILES) {
		place = opd_placed_data(&feature->placed, address);
		app = place.image;
	} else if (is_in_kernel(address)) {
		place = opd_images_kernel_place(all->tasks->images, address, all->time);
		if (opd_image_kind(place.image) == OPDB_IMAGE_KERNEL)
			app = all->tasks->images->fixed[OPD_IMAGE_KERNEL];
	} else {
		const struct opd_thread *first = opd_tasks_meet(all->tasks, pid, all->time);
		const struct opd_map *code =
			first ? opd_space_find_code_of(first->process->space, address) : NULL;

		if (code) {
			place = opd_map_place(code, address);
			app = first->process->app;
		}
	}
	if (place.offset >= OPDB_DATA_REACH)
		return 0;
	place.offset += OPDB_DATA;
	return hold_program(feature, app, place);
}

uint32_t opd_host_keep_site(struct opd_host *host, uint32_t site)
{
	struct opd_feature *feature = opd_feature_of(host);

	if (!opd_feature_holds(feature, site))
		return 0;
	opd_sites_keep(&feature->sites, site);
	return site;
}

void opd_host_release_site(struct opd_host *host, uint32_t site)
{
	struct opd_feature *feature = opd_feature_of(host);

	if (opd_feature_holds(feature, site))
		opd_sites_release(&feature->sites, site);
}
