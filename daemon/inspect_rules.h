/* The part of opscope-inspect that answers for unwind rules. */
#ifndef DAEMON_INSPECT_RULES_H
#define DAEMON_INSPECT_RULES_H

#include <sys/stat.h>

#include <opscope/buf.h>

#include "libimage/cfi.h"

#define OPD_MAX_KEPT_BINARIES 24

/* Questions about a binary come a few at a time, so it is kept open for a while. */
struct opd_kept_binary {
	struct opimg_cfi *cfi; /* NULL if the place is free */
	struct opimg *image;
	int fd;
	struct stat st; /* zeroed for the vdso */
	uint64_t used;
};

/* Where libc calls main, or a thread's function. */
struct opd_start_site {
	dev_t device;
	ino_t inode;
	uint64_t address; /* as linked, within the call */
};

/* A zeroed one is ready. */
struct opd_rule_desk {
	struct opd_kept_binary kept[OPD_MAX_KEPT_BINARIES];
	struct opd_start_site sites[2];
};

/* Before the jail: learns the start sites from our own libc, which most programs share. */
void opd_rule_desk_learn(struct opd_rule_desk *desk, void *caller_of_main);

/* Writes a RULES reply. @fd is -1 for the vdso, and stays the caller's. */
int opd_rule_desk_answer(struct opd_rule_desk *desk, int fd, const struct opimg_search *search,
			 const uint64_t *offsets, size_t count, struct op_buf *out,
			 struct op_error *err);

/* Closes what has not been asked about lately. False if nothing is left open. */
bool opd_rule_desk_tidy(struct opd_rule_desk *desk);

#endif
