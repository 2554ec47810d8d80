#include "libdb/snapshot.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/reader_state.h"

#define MAX_TRIES 1000
/* Further packs are mapped, which takes no descriptor but makes a disk error fatal. */
#define MAX_OPEN_PACKS 128

bool opdb_is_chosen(const struct opdb_choice *choice, const struct opdb_history_part *stretch)
{
	if (stretch->session == choice->session && stretch->last_sync < choice->first_sync)
		return false;
	if (stretch->session == choice->session && choice->end_sync &&
	    stretch->first_sync >= choice->end_sync)
		return false;
	return (stretch->to > choice->since || stretch->from >= choice->since) &&
	       (!choice->until || stretch->from < choice->until);
}

void opdb_hold(struct opdb_held *held, int dir_fd, const struct opdb_history_part *part)
{
	struct stat st;

	*held = (struct opdb_held){ .name = OPDB_JOURNAL, .fd = -1 };
	if (part) {
		opdb_part_name(held->name, part);
		held->is_pack = part->kind != OPDB_SEALED;
	}

	OP_AUTO_FD int fd = opdb_open_session_file(dir_fd, held->name);

	if (fd < 0 || fstat(fd, &st) < 0) {
		held->error = fd < 0 ? fd : op_failure(errno);
		return;
	}
	/* This fails only while the journal is being removed, which the listing then shows. */
	if (!held->is_pack)
		flock(fd, LOCK_SH | LOCK_NB);
	held->size = (uint64_t)st.st_size;
	held->fd = op_take_fd(&fd);
}

void opdb_let_go(struct opdb_held *held)
{
	op_close(&held->fd);
	if (held->map)
		munmap(op_take(&held->map), held->size);
}

static void map_instead(struct opdb_held *held)
{
	void *map = mmap(NULL, held->size, PROT_READ, MAP_PRIVATE, held->fd, 0);

	if (map == MAP_FAILED)
		return;
	held->map = map;
	op_close(&held->fd);
}

ssize_t opdb_held_read(const struct opdb_held *held, void *bytes, size_t size, uint64_t offset)
{
	if (!held->map)
		return op_read_at(held->fd, bytes, size, offset);
	if (offset >= held->size)
		return 0;
	size = OP_MIN(size, held->size - offset);

	/* Where the file has been cut since, this comes up short and memcpy() would kill us. */
	const struct iovec to = { bytes, size }, from = { (char *)held->map + offset, size };
	const ssize_t got = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

	if (got >= 0 || errno == EFAULT)
		return OP_MAX(got, 0);
	memcpy(bytes, from.iov_base, size); /* a seccomp filter forbids the call */
	return (ssize_t)size;
}

static void let_all_go(struct opdb_snapshot *snapshot)
{
	op_vec_each(held, &snapshot->held)
		opdb_let_go(held);
	snapshot->held.count = 0;
}

void opdb_snapshot_free(struct opdb_snapshot *snapshot)
{
	let_all_go(snapshot);
	op_vec_free(&snapshot->held);
	op_vec_free(&snapshot->parts);
}

/* A name leaves out the idle time before the part's first commit, which follows @previous_end. */
static bool is_needed(const struct opdb_choice *choice, struct opdb_history_part part,
		      uint64_t previous_end)
{
	if (choice->with_rows && (part.kind != OPDB_PACK || part.to <= choice->since))
		return true;
	if (choice->with_idle)
		part.from = OP_MIN(part.from, previous_end);
	return opdb_is_chosen(choice, &part);
}

static int hold_all(struct opdb_snapshot *snapshot, int dir_fd, const struct opdb_choice *choice)
{
	const int rc = opdb_parts_list(&snapshot->parts, dir_fd);
	uint64_t previous_end = 0;

	if (rc < 0 || op_vec_reserve(&snapshot->held, snapshot->parts.count + 1) < 0)
		return rc ?: -ENOMEM;
	op_vec_each(part, &snapshot->parts) {
		if (part->is_superseded)
			continue;

		const bool needed =
			part->kind != OPDB_DROPPED && is_needed(choice, *part, previous_end);

		previous_end = part->to - OP_MIN(part->to, OP_SEC); /* it was rounded up */
		if (!needed)
			continue;

		struct opdb_held *held = &snapshot->held.at[snapshot->held.count++];

		opdb_hold(held, dir_fd, part);
		if (held->is_pack && snapshot->held.count > MAX_OPEN_PACKS)
			map_instead(held);
	}

	struct opdb_held *journal = &snapshot->held.at[snapshot->held.count];

	opdb_hold(journal, dir_fd, NULL);
	if (!journal->error)
		snapshot->held.count++;
	return journal->error;
}

/* No name comes back, so if the parts are still the same, nothing has moved since we began. */
int opdb_snapshot_take(struct opdb_snapshot *snapshot, int dir_fd, const struct opdb_choice *choice)
{
	OP_AUTO_FREE struct opdb_parts after = { 0 };

	for (int tries = 0; tries < MAX_TRIES; tries++) {
		const int held = hold_all(snapshot, dir_fd, choice);
		const int rc = held == -ENOENT ? 0 : held;

		if (rc < 0 || opdb_parts_list(&after, dir_fd) < 0)
			return rc ?: op_failure(errno);
		if (opdb_parts_equal(&snapshot->parts, &after))
			return after.count ? 0 : held;
		let_all_go(snapshot);
	}
	return -EAGAIN;
}
