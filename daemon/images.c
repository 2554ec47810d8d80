#include "daemon/images.h"

#include <sys/resource.h>

#include <opscope/text.h>

#define MAX_OPEN_FILES 2048
/* A compiler that is run again and again need not be identified each time. */
#define MAX_IDLE_SWEEPS 32
#define MAX_IDLE_IMAGES 1024
/* A file that only sites hold stays open this long, in case it is deleted before they are used. */
#define MAX_SITE_SWEEPS 4

#define DELETED " (deleted)"

struct listing {
	struct opd_image_key key;

	struct opd_image *image;
};

static const struct {
	enum opdb_image_kind kind;
	const char *path;
} fixed_images[OPD_NR_FIXED_IMAGES] = {
	[OPD_IMAGE_UNKNOWN] = { OPDB_IMAGE_NONE, OPDB_UNKNOWN },
	[OPD_IMAGE_TRUNCATED] = { OPDB_IMAGE_MARKER, OPDB_TRUNCATED },
	[OPD_IMAGE_KERNEL] = { OPDB_IMAGE_KERNEL, "[kernel]" },
	[OPD_IMAGE_IDLE] = { OPDB_IMAGE_NONE, OPDB_IDLE },
	[OPD_IMAGE_GUEST] = { OPDB_IMAGE_NONE, "[guest]" },
	[OPD_IMAGE_HYPERVISOR] = { OPDB_IMAGE_NONE, "[hypervisor]" },
};

void opd_image_close_file(struct opd_image *image)
{
	if (image->file.fd >= 0)
		image->owner->nr_open--;
	if (image->file.root >= 0)
		image->owner->nr_open--;
	op_close(&image->file.fd);
	op_close(&image->file.root);
}

void opd_image_forget_ranges(struct opd_image *image)
{
	image->owner->nr_ranges -= image->ranges.count;
	op_vec_free(&image->ranges);
}

void opd_images_forget_ranges(struct opd_images *images)
{
	op_table_each(struct listing, listing, &images->listed)
		opd_image_forget_ranges(listing->image);
}

void opd_image_release(struct opd_image *image)
{
	if (--image->refs > image->sites || image->is_listed)
		return;
	opd_image_close_file(image);
	if (image->refs)
		return;
	opd_image_forget_ranges(image);
	free(image->local_path);
	free(image);
}

static void unlist(struct opd_images *images, struct listing *listing)
{
	struct opd_image *image = opd_image_hold(listing->image);

	op_table_remove(&images->listed, listing);
	image->is_listed = false;
	opd_image_release(image);
}

static bool is_wanted(const struct op_strings *filter, const char *path)
{
	op_vec_each(wanted, filter)
		if (strcmp(*wanted, path) == 0)
			return true;
	return !filter->count;
}

/* /proc gives no generation, so one that is 0 matches any. */
static bool is_same(struct opd_image *image, const char *path, size_t size, uint64_t generation)
{
	if (strncmp(image->path, path, size) != 0 || image->path[size])
		return false;
	if (!image->generation)
		image->generation = generation;
	return !generation || generation == image->generation;
}

static struct opd_image *get_image(struct opd_images *images, enum opdb_image_kind kind,
				   const char *path, size_t size, struct opd_file_id file)
{
	const struct opd_image_key key = { file.device, file.inode, kind, op_hash(path, size) };
	struct listing *listing = op_table_find(&images->listed, &key);

	if (listing && is_same(listing->image, path, size, file.generation))
		return listing->image;
	if (listing)
		unlist(images, listing);

	OP_AUTO_FREE struct opd_image *image = calloc(1, sizeof(*image) + size + 1);

	if (!image || !(listing = op_table_get(&images->listed, &key)))
		return NULL;
	memcpy(image->path, path, size);
	image->owner = images;
	image->key = key;
	image->generation = file.generation;
	image->serial = ++images->last_serial;
	image->is_listed = true;
	image->is_wanted = is_wanted(images->filter, image->path);
	image->file = (struct opd_mapped_file){ .path = image->path,
						.device = file.device,
						.inode = file.inode,
						.fd = -1,
						.root = -1 };
	return listing->image = op_take(&image);
}

static struct opd_image *get_named(struct opd_images *images, enum opdb_image_kind kind,
				   const char *name)
{
	return get_image(images, kind, name, strlen(name), (struct opd_file_id){ 0 });
}

struct opd_image *opd_images_recorded(struct opd_images *images, enum opdb_image_kind kind,
				      const char *name)
{
	return get_image(images, kind, name, strlen(name), (struct opd_file_id){ .inode = 1 });
}

struct opd_image *opd_images_label(struct opd_images *images, const char *name)
{
	size_t size = strlen(name) - (op_ends_with(name, DELETED) ? strlen(DELETED) : 0);

	return get_image(images, OPDB_IMAGE_NONE, name, size, (struct opd_file_id){ 0 });
}

int opd_images_init(struct opd_images *images, const struct op_strings *filter, bool is_live,
		    const struct op_log *log, struct op_error *err)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	*images = (struct opd_images){
		.filter = filter,
		.log = log,
		.is_live = is_live,
		.listed = OP_MAP(struct listing, image),
		.max_open = OP_MIN(files.rlim_cur / 4, MAX_OPEN_FILES),
	};
	opd_ksymbols_init(&images->ksymbols);
	for (size_t i = 0; i < OPD_NR_FIXED_IMAGES; i++) {
		images->fixed[i] = get_named(images, fixed_images[i].kind, fixed_images[i].path);
		if (!images->fixed[i])
			return op_nomem(err);
		opd_image_hold(images->fixed[i]);
	}
	return 0;
}

void opd_images_unlist_all(struct opd_images *images)
{
	while (images->listed.count)
		unlist(images, op_table_at(&images->listed, images->listed.count - 1));
}

void opd_images_free(struct opd_images *images)
{
	for (size_t i = 0; i < OPD_NR_FIXED_IMAGES && images->fixed[i]; i++)
		opd_image_release(images->fixed[i]);
	opd_images_unlist_all(images);
	op_table_free(&images->listed);
	opd_kernel_free(&images->kernel);
	opd_ksymbols_free(&images->ksymbols);
}

/* False if the file cannot be found. It is kept open if fewer than @max_open are. */
static bool look_at_file(struct opd_image *image, size_t max_open, struct opd_stamp *stamp)
{
	if (image->file.fd >= 0)
		return opd_file_stamp(&image->file, image->file.fd, stamp);

	OP_AUTO_FD int fd = opd_file_find(&image->file, stamp);

	if (fd < 0)
		return false;
	if (image->owner->nr_open < max_open) {
		image->file.fd = op_take_fd(&fd);
		image->file.root = opd_file_foreign_root(&image->file);
		image->owner->nr_open += image->file.root < 0 ? 1 : 2;
	}
	return true;
}

bool opd_image_has_content(struct opd_image *image)
{
	const enum opdb_image_kind kind = opd_image_kind(image);
	struct opd_elsewhere *elsewhere = image->owner->elsewhere;

	if (kind != OPDB_IMAGE_FILE && kind != OPDB_IMAGE_VDSO)
		return false;
	if (elsewhere && !image->was_sought) {
		image->was_sought = true;
		elsewhere->seek(elsewhere, image);
	}
	return image->owner->is_live || image->is_here;
}

bool opd_image_adopt_file(struct opd_image *image, const char *path, int fd)
{
	image->local_path = realpath(path, NULL);
	if (!image->local_path || !opd_file_describe(&image->file, fd)) {
		free(op_take(&image->local_path));
		return false;
	}
	image->file.path = image->local_path;
	image->key.kind = OPDB_IMAGE_FILE;
	return true;
}

struct opd_image *opd_image_pin(struct opd_image *image)
{
	struct opd_images *images = image->owner;
	struct opd_stamp stamp;

	if (opd_image_has_content(image) && opd_image_kind(image) == OPDB_IMAGE_FILE &&
	    image->file.fd < 0 && look_at_file(image, images->max_open, &stamp) &&
	    !image->file.stamp.size)
		image->file.stamp = stamp;
	image->pins++;
	return opd_image_hold(image);
}

void opd_image_unpin(struct opd_image *image)
{
	image->pins--;
	opd_image_release(image);
}

static bool written_since(struct opd_stamp stamp, uint64_t time)
{
	const uint64_t wall = op_clock(CLOCK_REALTIME), ago = op_now() - time;

	return time && stamp.mtime <= wall && wall - stamp.mtime < ago;
}

/* False if the file has been rewritten in place, and this mapping is of what it holds now. */
static bool is_current(struct opd_image *image, const struct opd_mmap *mmap, uint64_t time)
{
	struct opd_stamp stamp;

	image->file.tid = mmap->tid;
	image->file.start = mmap->start;
	image->file.end = mmap->end;
	/* Half of the descriptors are kept for files that turn out to be sampled. */
	if (time < image->checked || !look_at_file(image, image->owner->max_open / 2, &stamp))
		return true;
	if (written_since(stamp, time)) {
		/*
		 * What was mapped is gone.
		 * A stamp that matches nothing keeps it from being named.
		 */
		if (!image->file.stamp.size)
			image->file.stamp.size = UINT64_MAX;
		return true;
	}
	if (image->file.stamp.size && !opd_stamp_equal(stamp, image->file.stamp))
		return false;
	image->file.stamp = stamp;
	image->checked = op_now();
	return true;
}

static struct opd_image *get_file(struct opd_images *images, const struct opd_mmap *mmap,
				  uint64_t time)
{
	size_t size =
		strlen(mmap->path) - (op_ends_with(mmap->path, DELETED) ? strlen(DELETED) : 0);
	struct opd_file_id file = mmap->file;

	if (*mmap->build_id)
		file.inode = op_hash(mmap->build_id, strlen(mmap->build_id));

	struct opd_image *image = get_image(images, OPDB_IMAGE_FILE, mmap->path, size, file);

	if (image && *mmap->build_id && !image->was_sought)
		op_copy_text(image->identity.build_id, sizeof(image->identity.build_id),
			     mmap->build_id);
	if (!image || !images->is_live || is_current(image, mmap, time))
		return image;
	unlist(images, op_table_find(&images->listed, &image->key));
	image = get_image(images, OPDB_IMAGE_FILE, mmap->path, size, mmap->file);
	if (image)
		is_current(image, mmap, time);
	return image;
}

static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
						"[anon" };

	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++)
		if (op_starts_with(path, prefixes[i]))
			return true;
	return !*path;
}

struct opd_image *opd_images_mapped(struct opd_images *images, const struct opd_mmap *mmap,
				    uint64_t time)
{
	const char *path = mmap->path;

	if (is_anonymous(path) ||
	    (mmap->executable && (strcmp(path, "[heap]") == 0 || op_starts_with(path, "[stack"))))
		return get_named(images, OPDB_IMAGE_ANON, OPDB_ANON);
	/* A 32-bit process has another vdso than ours, which is where the names come from. */
	if (strcmp(path, "[vdso]") == 0 && mmap->start > UINT32_MAX)
		return get_named(images, OPDB_IMAGE_VDSO, path);
	if (*path != '/' || !mmap->executable)
		return opd_images_label(images, path);
	return get_file(images, mmap, time);
}

static bool is_kernel_text(const struct opd_kernel *kernel, uint64_t address)
{
	return address >= kernel->stext && address < kernel->etext;
}

struct opd_place opd_images_kernel_place(struct opd_images *images, uint64_t address, uint64_t time)
{
	struct opd_kernel *kernel = &images->kernel;
	struct opd_image *image = images->fixed[OPD_IMAGE_KERNEL];
	uint64_t offset;

	if (images->elsewhere)
		return images->elsewhere->place_in_kernel(images->elsewhere, address);
	if (is_kernel_text(kernel, address))
		return (struct opd_place){ image, address - kernel->stext };
	/* Modules come and go without a record, so the list is not believed for long. */
	if (images->is_live && (!images->kernel_read || time > images->kernel_read + OP_SEC)) {
		opd_kernel_read(kernel, images->log);
		images->kernel_read = time ?: 1;
		image->base = kernel->stext;
	}
	if (opd_ksymbols_place(&images->ksymbols, address, &offset))
		return (struct opd_place){ image, offset };

	const struct opd_module *module = opd_kernel_module(kernel, address);

	if (!module)
		return (struct opd_place){ image, address - kernel->stext };
	image = get_image(
		images, OPDB_IMAGE_MODULE, module->name, strlen(module->name),
		(struct opd_file_id){ .inode = module->start, .generation = module->end });
	if (!image)
		return (struct opd_place){ images->fixed[OPD_IMAGE_UNKNOWN], 0 };
	if (!image->base && images->modules_saved != kernel->modules_version) {
		images->modules_saved = kernel->modules_version;
		images->needs_haste = true;
	}
	image->base = module->start;
	return (struct opd_place){ image, address - module->start };
}

bool opd_images_take_haste(struct opd_images *images)
{
	const bool needed = images->needs_haste;

	images->needs_haste = false;
	return needed;
}

void opd_images_sweep(struct opd_images *images)
{
	size_t nr_idle = 0;

	for (uint32_t i = images->listed.count; i-- > 0;) {
		struct listing *listing = op_table_at(&images->listed, i);
		struct opd_image *image = listing->image;
		const bool is_mapped =
			image->refs >
			(image->sites ? image->sites + image->sfiles + image->pins : 0);

		image->idle_sweeps = is_mapped ? 0 : image->idle_sweeps + 1;
		if (!image->pins && (!image->refs || image->idle_sweeps > MAX_SITE_SWEEPS ||
				     images->nr_open > images->max_open / 2))
			opd_image_close_file(image);
		if (!image->refs &&
		    (image->idle_sweeps > MAX_IDLE_SWEEPS || ++nr_idle > MAX_IDLE_IMAGES))
			unlist(images, listing);
	}
}
