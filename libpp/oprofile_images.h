/*
 * The images that OProfile's paths speak of. It kept only a path and a time of each, so a binary is
 * looked for when its samples are read, and from then on is known by its content like any other.
 */
#ifndef LIBPP_OPROFILE_IMAGES_H
#define LIBPP_OPROFILE_IMAGES_H

#include "libdb/batch.h"
#include "libdb/odb.h"
#include "libpp/spec.h"

/* One side of a sample file. */
struct pp_old_mention {
	const struct odb_image *image;
	bool is_kernel;
	uint64_t mtime;	    /* 0 if the file does not say */
	const char *folder; /* APP/{dep}, where PID.jo files are looked for */
};

enum pp_old_naming {
	PP_OLD_UNNAMED,
	PP_OLD_BINARY,
	PP_OLD_MODULE,
	PP_OLD_JIT,
	PP_OLD_KALLSYMS,
	PP_OLD_REGION,
};

struct pp_old_image {
	uint32_t name; /* string; 0 for an anonymous region, which callers and callees name apart */
	uint32_t tgid;
	uint64_t start, end;

	uint32_t id;   /* in the batch */
	uint32_t file; /* in the pool of paths: what names it */
	uint64_t base; /* a key plus this is an offset */
	uint64_t mtime;
	enum pp_old_naming naming;
	bool is_known, is_doubted;
};

struct pp_old_images {
	struct opdb_batch *batch;
	const struct pp_spec *spec;
	struct op_table table;
	struct op_pool paths;
	size_t nr_notices;
};

void pp_old_images_init(struct pp_old_images *images, struct opdb_batch *batch,
			const struct pp_spec *spec);
void pp_old_images_free(struct pp_old_images *images);

/* The rest give -ENOMEM on failure. */

/* Gives the string by which reports know it. */
int pp_old_image_name(struct pp_old_images *images, const struct odb_image *image);
int pp_old_image_get(struct pp_old_images *images, const struct pp_old_mention *mention,
		     struct pp_old_image *found);

/* Names all the code in the batch. Nothing can be added afterwards. */
int pp_old_images_name(struct pp_old_images *images);

/* Adds a notice to the batch, unless it has too many. */
OP_PRINTF(2, 3) int pp_old_notice(struct pp_old_images *images, const char *fmt, ...);

#endif
