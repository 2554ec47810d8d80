#include "daemon/jit.h"

#include <opscope/text.h>

#include "daemon/jit_editions.h"
#include "daemon/jit_files.h"
#include "daemon/proc.h"
#include "daemon/tasks.h"

#define MAX_JITS 16384
#define MAX_ANCESTORS 4
#define LOOK_PAUSE (100 * OP_MSEC)

static void free_jit(struct opd_jit *jit)
{
	opd_jit_leave_home(jit);
	for (size_t i = 0; i < OPD_JIT_MAX_FILES; i++) {
		opd_jit_close_file(jit, &jit->found[i]);
		opd_jit_close_file(jit, &jit->shelf.files[i]);
	}
	opd_space_release(jit->last_space);
	opd_space_release(jit->shelf.space);
	opd_jit_editions_free(&jit->shelf);
	free(jit);
}

void opd_jits_free(struct opd_jits *jits)
{
	op_vec_each(jit, &jits->all)
		free_jit(*jit);
	op_vec_free(&jits->all);
}

/* By the wall clock. */
static uint64_t find_beginning(const struct opd_jit *jit)
{
	const uint64_t wall = op_clock(CLOCK_REALTIME), began = jit->process->began;

	if (!began && jit->birth != UINT64_MAX)
		return wall - (op_clock(CLOCK_BOOTTIME) - jit->birth);
	return wall - (op_now() - (began ?: jit->created));
}

static void look(struct opd_jit *jit)
{
	opd_jit_find_home(jit);
	opd_jit_find_map(jit);
	jit->looked = op_now();
}

static struct opd_jit *attach(struct opd_jits *jits, struct opd_process *process, uint32_t tid,
			      uint64_t time)
{
	if (jits->all.count >= MAX_JITS || op_vec_reserve(&jits->all, 1) < 0)
		return NULL;

	struct opd_jit *jit = malloc(sizeof(*jit));

	if (!jit)
		return NULL;
	*jit = (struct opd_jit){
		.owner = jits,
		.process = process,
		.pid = process->pid,
		.created = time ?: op_now(),
		.tid = tid,
		.birth = opd_proc_birth(process->pid),
		.tmp = -1,
		.inner_pid = process->pid,
		.uid = geteuid(),
	};
	jit->began = find_beginning(jit);
	opd_jit_editions_init(&jit->shelf);
	look(jit);
	return process->jit = jits->all.at[jits->all.count++] = jit;
}

bool opd_jit_is_scratch(const struct opd_image *image)
{
	return op_starts_with(image->path, "/memfd:") || op_starts_with(image->path, "/dev/shm/");
}

void opd_jit_mapped(struct opd_jits *jits, struct opd_process *process, const struct opd_mmap *mmap,
		    const struct opd_image *image, uint64_t time)
{
	if (!jits->images->is_live || !mmap->executable || process->is_replaced)
		return;

	const bool is_dump = opd_jit_is_dump(mmap->path);

	if (!is_dump && opd_image_kind(image) != OPDB_IMAGE_ANON && !opd_jit_is_scratch(image))
		return;

	struct opd_jit *jit = process->jit ?: attach(jits, process, mmap->tid, time);

	if (!jit)
		return;
	jit->tid = mmap->tid;
	if (time > jit->looked + LOOK_PAUSE)
		look(jit);
	if (is_dump)
		opd_jit_find_dump(jit, mmap);
}

void opd_jit_forked(struct opd_process *child, struct opd_process *parent, uint64_t time)
{
	struct opd_jit *from = parent->jit;
	struct opd_jit *jit = from ? attach(from->owner, child, child->pid, time) : NULL;

	if (!jit || from->nr_ancestors >= MAX_ANCESTORS)
		return;
	jit->parent = from;
	jit->nr_ancestors = from->nr_ancestors + 1;
	from->nr_children++;
	/* If the child was too quick for /proc. */
	if (jit->birth == UINT64_MAX)
		jit->uid = from->uid;
}

/* The last look. Holding its /tmp any longer would keep a container's mounts busy. */
static void end(struct opd_jit *jit, uint64_t time)
{
	if (!jit->ended)
		opd_jit_find_map(jit);
	opd_jit_leave_home(jit);
	jit->ended = time;
}

void opd_jit_exited(struct opd_process *process, uint32_t tid, uint64_t time)
{
	if (process->jit && (tid == process->pid || process->jit->ended))
		end(process->jit, time);
}

void opd_jit_replaced(struct opd_process *process)
{
	if (process->jit && !process->jit->ended)
		end(process->jit, op_now());
}

void opd_jit_detach(struct opd_process *process)
{
	struct opd_jit *jit = process->jit;

	if (!jit)
		return;
	opd_jit_replaced(process);
	jit->last_space = opd_space_hold(process->space);
	jit->process = NULL;
}

static void fill_shelf(struct opd_jit *jit)
{
	struct opd_jit_shelf *shelf = &jit->shelf;

	/*
	 * The other threads can outlive the first, so a process that has ended may still be there.
	 */
	if (jit->process && !jit->process->is_replaced && (jit->was_sampled || jit->nr_children)) {
		opd_jit_find_home(jit);
		if (jit->tmp >= 0 || !jit->ended)
			opd_jit_find_map(jit);
	}
	if (jit->ended)
		opd_jit_leave_home(jit);
	for (size_t i = 0; i < OPD_JIT_MAX_FILES; i++) {
		if (!jit->found[i])
			continue;
		opd_jit_close_file(jit, &shelf->files[i]);
		shelf->files[i] = op_take(&jit->found[i]);
	}
	shelf->space =
		jit->process ? opd_space_hold(jit->process->space) : op_take(&jit->last_space);
	shelf->ended = jit->ended;
	jit->is_done = !jit->process;
}

void opd_jits_hand_over(struct opd_jits *jits, struct opd_jit_parcel *parcel)
{
	for (size_t i = jits->all.count; i-- > 0;) {
		struct opd_jit *jit = jits->all.at[i];

		opd_space_release(op_take(&jit->shelf.space));
		if (jit->nr_children || !(jit->is_done || (!jit->process && !jit->was_sampled))) {
			fill_shelf(jit);
			op_vec_push(&parcel->jits, jit);
			continue;
		}
		if (jit->parent)
			jit->parent->nr_children--;
		free_jit(jit);
		op_vec_remove(&jits->all, &jits->all.at[i]);
	}
}
