#include "daemon/inspect_rules.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>

#include "daemon/message.h"

#define KEEP_FOR (3 * OP_SEC)
#define FULL_REPLY (OPD_MESSAGE_MAX_SIZE - 2 * sizeof(struct opimg_row))

static void note_site(struct opd_start_site *site, void *return_address)
{
	struct stat st;
	Dl_info info;

	if (dladdr(return_address, &info) && stat(info.dli_fname, &st) == 0)
		*site = (struct opd_start_site){ st.st_dev, st.st_ino,
						 (uintptr_t)return_address - 1 -
							 (uintptr_t)info.dli_fbase };
}

static void *give_caller(void *arg)
{
	(void)arg;
	return __builtin_return_address(0);
}

void opd_rule_desk_learn(struct opd_rule_desk *desk, void *caller_of_main)
{
	pthread_t thread;
	void *caller;

	note_site(&desk->sites[0], caller_of_main);
	if (pthread_create(&thread, NULL, give_caller, NULL) == 0 &&
	    pthread_join(thread, &caller) == 0)
		note_site(&desk->sites[1], caller);
}

static void close_binary(struct opd_kept_binary *binary)
{
	opimg_cfi_close(binary->cfi);
	opimg_close(binary->image);
	op_close(&binary->fd);
	*binary = (struct opd_kept_binary){ 0 };
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static int open_binary(struct opd_kept_binary *binary, int fd, const struct opimg_search *search,
		       struct op_error *err)
{
	binary->fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

	int rc = fd < 0 ? opimg_open_vdso(&binary->image, err)
			: opimg_open(&binary->image, binary->fd, err);

	if (rc == 0)
		rc = opimg_cfi_open(&binary->cfi, binary->image, search, err);
	if (rc < 0)
		close_binary(binary);
	return rc;
}

/* NULL on failure. */
static struct opd_kept_binary *get_binary(struct opd_rule_desk *desk, int fd,
					  const struct opimg_search *search, struct op_error *err)
{
	struct opd_kept_binary *oldest = desk->kept;
	struct stat st = { 0 };

	if (fd >= 0 && fstat(fd, &st) < 0) {
		op_set_errno_error(err, "cannot examine the file");
		return NULL;
	}
	for (size_t i = 0; i < OPD_MAX_KEPT_BINARIES; i++) {
		if (desk->kept[i].cfi && is_same_file(&desk->kept[i].st, &st))
			return &desk->kept[i];
		if (desk->kept[i].used < oldest->used)
			oldest = &desk->kept[i];
	}
	if (oldest->cfi)
		close_binary(oldest);
	oldest->st = st;
	return open_binary(oldest, fd, search, err) < 0 ? NULL : oldest;
}

/* Keeps the row to one side of each start site, or to the site alone. */
static void mark_start(const struct opd_rule_desk *desk, const struct opd_kept_binary *binary,
		       uint64_t offset, struct opimg_row *row)
{
	uint64_t address;

	for (size_t i = 0; i < OP_COUNT_OF(desk->sites); i++) {
		const struct opd_start_site *site = &desk->sites[i];

		if (!site->inode || site->inode != binary->st.st_ino ||
		    site->device != binary->st.st_dev ||
		    !opimg_address(binary->image, offset, &address))
			continue;

		const uint64_t at = offset + site->address - address, end = row->start + row->size;

		if (at < row->start || at >= end)
			continue;
		if (at == offset)
			row->room.rule.flags |= OPIMG_RULE_START;
		if (at <= offset)
			row->start = at + (at < offset);
		row->size = (at < offset ? end : at + (at == offset)) - row->start;
	}
}

int opd_rule_desk_answer(struct opd_rule_desk *desk, int fd, const struct opimg_search *search,
			 const uint64_t *offsets, size_t count, struct op_buf *out,
			 struct op_error *err)
{
	struct opd_kept_binary *binary = get_binary(desk, fd, search, err);
	struct opimg_row row = { 0 };

	if (!binary)
		return op_failure(err->code);
	binary->used = op_now();
	for (size_t i = 0; i < count && out->size < FULL_REPLY; i++) {
		if (offsets[i] - row.start < row.size)
			continue;
		opimg_cfi_find(binary->cfi, offsets[i], &row);
		mark_start(desk, binary, offsets[i], &row);
		op_put_uint(out, row.start);
		op_put_uint(out, row.size);
		op_put_uint(out, opimg_rule_size(&row.room.rule));
		op_put_bytes(out, &row.room, opimg_rule_size(&row.room.rule));
	}
	return out->failed ? op_nomem(err) : 0;
}

bool opd_rule_desk_tidy(struct opd_rule_desk *desk)
{
	const uint64_t now = op_now();
	bool any_left = false, any_closed = false;

	for (size_t i = 0; i < OPD_MAX_KEPT_BINARIES; i++) {
		if (desk->kept[i].cfi && now - desk->kept[i].used > KEEP_FOR) {
			close_binary(&desk->kept[i]);
			any_closed = true;
		}
		any_left |= desk->kept[i].cfi != NULL;
	}
	/* The caller trims once the desk is empty, but new binaries may never stop coming. */
	if (any_closed && any_left)
		malloc_trim(0);
	return any_left;
}
