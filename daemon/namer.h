/*
 * Identity and names for the code that was sampled. The files belong to whoever ran them, so they
 * are parsed in a child process without privileges, which may crash or hang at no cost to us.
 *
 * These calls block. Only the thread that writes the store makes them.
 */
#ifndef DAEMON_NAMER_H
#define DAEMON_NAMER_H

#include "libdb/catalog.h"
#include "libdb/data.h"
#include "libop/log.h"

struct opd_ksymbols;

/* An image, as far as naming it goes. The vdso is our own: a 32-bit process has another. */
struct opd_binary {
	enum opdb_image_kind kind; /* a file, the kernel, a module or the vdso */
	const char *path;	   /* as the profiled process sees it, or "[kernel]" and the like */
	int fd;			   /* of a file, open for reading; otherwise -1 */
	uint64_t base;		   /* the address of offset 0 in the kernel or a module */
	struct opd_ksymbols *ksymbols; /* the kernel's generated code, or NULL */

	/* Where a file's debug file may be: the root folder of its process, or a candidate. */
	int lead;
	bool has_lead;
};

struct opd_identity {
	char build_id[129]; /* in hex; "" if it has none */
	char digest[65];    /* in hex; "" if the build-id is enough */
	uint64_t size;
};

static inline bool opd_identity_equal(const struct opd_identity *a, const struct opd_identity *b)
{
	return a->size == b->size && strcmp(a->build_id, b->build_id) == 0 &&
	       strcmp(a->digest, b->digest) == 0;
}

struct opd_namer;

/* The child starts when it is first needed. @log must outlast the namer. */
int opd_namer_new(struct opd_namer **namer, const struct op_log *log, struct op_error *err);
void opd_namer_free(struct opd_namer *namer);

/* What tests replace, before the first call. The strings must outlast the namer. */
struct opd_namer_setup {
	const char *program;	 /* the child */
	const char *kernel_root; /* see struct opd_kernel */
	unsigned int timeout_ms;
};

void opd_namer_set_up(struct opd_namer *namer, const struct opd_namer_setup *setup);

/* A file that the child cannot read is known by its inode and times, so this rarely fails. */
int opd_namer_identify(struct opd_namer *namer, const struct opd_binary *binary,
		       struct opd_identity *identity, struct op_error *err);

/* True for a file that has no .symtab, and no debug file that can be found. */
bool opd_namer_lacks_symtab(struct opd_namer *namer, const struct opd_binary *binary);

/*
 * Calls @found, in rising order, with ranges that do not overlap and together cover all of
 * @offsets, which are sorted. Their image is not set. Stops at a non-zero result of @found,
 * and returns it. A file that kills or stalls the child is all gaps; a failure is worth a retry.
 */
int opd_namer_lookup(struct opd_namer *namer, const struct opd_binary *binary,
		     const uint64_t *offsets, size_t nr_offsets,
		     int (*found)(void *arg, const struct opdb_name *name), void *arg,
		     struct op_error *err);

#endif
