/*
 * Processes that generate code, and the files in which they name it. See doc/jit.md.
 *
 * Address spaces know only one "[anon]" image. The tally gives such a process's code stand-in
 * images, and the store's thread puts the real ones in their place once it has read the files.
 */
#ifndef DAEMON_JIT_H
#define DAEMON_JIT_H

#include "daemon/space.h"
#include "libimage/jit.h"

#define OPD_JIT_MAX_FILES 4 /* a map, and then dumps */
/* Samples this close in time are not told apart when an address is used again. */
#define OPD_JIT_SLICE (25 * OP_MSEC)

struct opd_process;

struct opd_jit_file {
	struct opimg_jit_file content;
	uint64_t device, inode;
	bool is_blamed;
	char path[];
};

/* The store's thread's part of a process. The loop's touches it only while that one is idle. */
struct opd_jit_shelf {
	struct opd_jit_file *files[OPD_JIT_MAX_FILES];
	struct opd_space *space; /* held, for one sync */
	uint64_t ended;
	uint64_t read_at;	/* the end of the window in which the files were last read */
	uint32_t changes;	/* of the files, when the unnamed were last looked for */
	uint32_t first_edition; /* those below it are closed */
	struct op_table placed, unnamed; /* see daemon/jit_editions.c */
};

struct opd_jit {
	struct opd_jits *owner;
	struct opd_process *process; /* NULL once that is gone */
	uint32_t pid;
	uint64_t created;
	struct opd_jit *parent; /* whose code it has inherited */
	uint32_t nr_children, nr_ancestors;

	uint32_t tid;	 /* a thread that was alive lately */
	uint64_t birth;	 /* as /proc gives it */
	uint64_t began;	 /* by the wall clock; a map that is older is not its own */
	uint64_t ended;	 /* its last sign of life, once its first thread has exited */
	uint64_t looked; /* when its map was last looked for */
	bool was_sampled, was_refused;
	bool is_done; /* its last samples have been handed over */

	int tmp; /* its own /tmp, or -1 */
	uint32_t inner_pid;
	uid_t uid;
	struct opd_space *last_space;		       /* held, from its end until the next sync */
	struct opd_jit_file *found[OPD_JIT_MAX_FILES]; /* since the last sync */

	struct opd_jit_shelf shelf;
};

struct opd_jits {
	const struct opd_images *images;
	OP_VEC(struct opd_jit *) all;
	size_t nr_open; /* descriptors */
};

/* An image of a batch that stands for one process's use of another, in one slice of time. */
struct opd_jit_stand_in {
	struct opd_jit *jit;
	const struct opd_image *image;
	uint64_t slice; /* 0 if time does not matter */

	uint32_t id, real_id; /* in the batch */
};

/* What the store's thread is given at a sync. */
struct opd_jit_parcel {
	OP_VEC(struct opd_jit *) jits;
	struct op_table stand_ins;
};

void opd_jits_free(struct opd_jits *jits);

/* Events in the life of a process. Without memory for them, its code stays unnamed. */
void opd_jit_mapped(struct opd_jits *jits, struct opd_process *process, const struct opd_mmap *mmap,
		    const struct opd_image *image, uint64_t time);
void opd_jit_forked(struct opd_process *child, struct opd_process *parent, uint64_t time);
void opd_jit_exited(struct opd_process *process, uint32_t tid, uint64_t time);
/* Another program or process has its pid now. */
void opd_jit_replaced(struct opd_process *process);
/* It is being freed. */
void opd_jit_detach(struct opd_process *process);

static inline void opd_jit_sampled(struct opd_jit *jit, uint32_t tid, uint64_t time)
{
	jit->was_sampled = true;
	jit->tid = tid;
	if (jit->ended && time > jit->ended)
		jit->ended = time;
}

/* Whether it is the kind of file that a JIT maps twice: once to write, and once to run. */
bool opd_jit_is_scratch(const struct opd_image *image);

/* Fills the shelves, and forgets who is done with. The store's thread must be idle. */
void opd_jits_hand_over(struct opd_jits *jits, struct opd_jit_parcel *parcel);

#endif
