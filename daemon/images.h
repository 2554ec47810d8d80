/*
 * Images: the binaries, and other homes of code, that processes have mapped. One is shared by all
 * who map it, and a file stays open from its first mapping until its last sample is named.
 */
#ifndef DAEMON_IMAGES_H
#define DAEMON_IMAGES_H

#include "daemon/kernel.h"
#include "daemon/ksymbols.h"
#include "daemon/mapped_file.h"
#include "daemon/namer.h"
#include "libop/settings.h"

struct opd_image_key {
	uint64_t device, inode; /* a module's inode is its address */
	uint32_t kind, path_hash;
};

/* Offsets that share an unwind rule: see daemon/rules.h. */
struct opd_rule_range {
	uint64_t start;
	uint32_t size, rule;
};

struct opd_image {
	struct opd_images *owner;
	struct opd_image_key key;
	uint64_t serial; /* from 1, and never used again */
	uint64_t generation;
	uint32_t refs;
	uint32_t sfiles; /* of the refs, those that features hold for an sfile */
	uint32_t sites;	 /* likewise for sites */
	uint32_t pins;	 /* holders on other threads, which may be using its descriptor */
	uint32_t idle_sweeps;
	bool is_listed; /* false once its file has been rewritten */
	bool is_wanted; /* by the image filter */

	/* Of one that a recording names. */
	bool was_sought, is_here;
	char *local_path;

	struct opd_mapped_file file;
	uint64_t checked; /* when the stamp was last found right */
	uint64_t base;	  /* the address of offset 0, in the kernel or a module */

	uint32_t parcel_serial, parcel_id; /* its id in the batch being filled */

	OP_VEC(struct opd_rule_range) ranges;
	uint32_t rules_era;
	uint64_t root_site;	 /* where a stack and its chain have both been seen to begin */
	uint64_t ruleless_until; /* its rules could not be had, and are not asked for before this */

	/* These two are the store's thread's. */
	bool is_identified;
	struct opd_identity identity;

	char path[];
};

/* Where a piece of code is. */
struct opd_place {
	struct opd_image *image;
	uint64_t offset;
};

enum opd_fixed_image {
	OPD_IMAGE_UNKNOWN,
	OPD_IMAGE_TRUNCATED,
	OPD_IMAGE_KERNEL,
	OPD_IMAGE_IDLE,
	OPD_IMAGE_GUEST,
	OPD_IMAGE_HYPERVISOR,
	OPD_NR_FIXED_IMAGES
};

/* What stands in for this machine while a recording is read. */
struct opd_elsewhere {
	void (*seek)(struct opd_elsewhere *elsewhere, struct opd_image *image); /* sets is_here */
	struct opd_place (*place_in_kernel)(struct opd_elsewhere *elsewhere, uint64_t address);
};

struct opd_images {
	const struct op_strings *filter;
	const struct op_log *log;
	bool is_live;			 /* they are this machine's, now */
	struct opd_elsewhere *elsewhere; /* else this may be set */
	struct op_table listed;
	struct opd_image *fixed[OPD_NR_FIXED_IMAGES];
	size_t nr_open, max_open;
	size_t nr_ranges; /* in all images */
	uint64_t last_serial;

	struct opd_kernel kernel;
	uint64_t kernel_read; /* when, or 0 */
	struct opd_ksymbols ksymbols;
	uint64_t modules_saved; /* the version of the modules for which haste was last asked */
	bool needs_haste;
};

/* Free them even after a failure, once nothing else holds any. */
int opd_images_init(struct opd_images *images, const struct op_strings *filter, bool is_live,
		    const struct op_log *log, struct op_error *err);
void opd_images_free(struct opd_images *images);

/*
 * These give NULL only for want of memory. Hold the image to keep it past the next sweep.
 * @time is when it was mapped, or 0 if that was before we looked.
 */
struct opd_image *opd_images_mapped(struct opd_images *images, const struct opd_mmap *mmap,
				    uint64_t time);
/* One of a recording's own, apart from any of this machine's. */
struct opd_image *opd_images_recorded(struct opd_images *images, enum opdb_image_kind kind,
				      const char *name);
/* An image that is only a name. */
struct opd_image *opd_images_label(struct opd_images *images, const char *name);

struct opd_place opd_images_kernel_place(struct opd_images *images, uint64_t address,
					 uint64_t time);

/* True, once, if a module has been sampled whose names the store should read before it goes. */
bool opd_images_take_haste(struct opd_images *images);

static inline enum opdb_image_kind opd_image_kind(const struct opd_image *image)
{
	return (enum opdb_image_kind)image->key.kind;
}

static inline struct opd_image *opd_image_hold(struct opd_image *image)
{
	image->refs++;
	return image;
}

void opd_image_release(struct opd_image *image);
/* No other thread may be using it. The file is looked for again if it is needed. */
void opd_image_close_file(struct opd_image *image);

/* Holds it for another thread, and gets hold of its file if there was no room before. */
struct opd_image *opd_image_pin(struct opd_image *image);
void opd_image_unpin(struct opd_image *image);

/* Whether there is an ELF file to read. */
bool opd_image_has_content(struct opd_image *image);

/* Says that the open file at @path is the one that a recording means. */
bool opd_image_adopt_file(struct opd_image *image, const char *path, int fd);

void opd_image_forget_ranges(struct opd_image *image);
void opd_images_forget_ranges(struct opd_images *images);

/* Makes sure that no later mapping is taken for one of the present images. */
void opd_images_unlist_all(struct opd_images *images);

/* Closes the files that nobody maps, and in time forgets them. */
void opd_images_sweep(struct opd_images *images);

#endif
