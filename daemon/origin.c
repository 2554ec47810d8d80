#include "daemon/origin.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/kallsyms.h"
#include "libop/moment.h"

#define KERNEL_PATH "[kernel.kallsyms]"
#define LARGEST_KERNEL (UINT64_C(256) << 20)
#define DRIFT (5 * OP_SEC) /* and a thousandth of the time since boot */

/* Older perf pads a short id with zeros. */
static bool is_same_build(const char *recorded, const char *ours)
{
	const size_t size = strlen(ours);

	if (!size || !*recorded)
		return false;
	if (strlen(recorded) == OPD_BUILD_ID_TEXT - 1 && op_starts_with(ours, recorded))
		return true;
	return op_starts_with(recorded, ours) && !recorded[size + strspn(recorded + size, "0")];
}

static bool has_build_id(const struct opd_origin *origin, const struct opd_binary *binary,
			 const char *recorded)
{
	struct opd_identity identity;
	struct op_error ignored;

	return opd_namer_identify(origin->namer, binary, &identity, &ignored) == 0 &&
	       is_same_build(recorded, identity.build_id);
}

static bool is_this_machine(const struct opd_perf_header *header)
{
	struct utsname system;

	return header->host && header->release && uname(&system) == 0 &&
	       strcmp(header->host, system.nodename) == 0 &&
	       strcmp(header->release, system.release) == 0;
}

/*
 * The latest that a file can have been written and still be what ran. What comes through a pipe may
 * have been saved long ago; its clock is near ours, but drifts from it.
 */
static uint64_t latest_write(const struct opd_origin *origin)
{
	const uint64_t now = op_now(), then = *origin->time + DRIFT + now / 1000;

	if (origin->made)
		return origin->made;
	return *origin->time && then < now ? op_clock(CLOCK_REALTIME) - (now - then) : UINT64_MAX;
}

/* A pipe carries no build-ids, but the kernel's records say which inode was mapped. */
static bool is_very_file(const struct opd_origin *origin, const struct opd_image *image, int fd)
{
	struct opd_stamp stamp;
	long generation = 0;

	if (!is_this_machine(origin->header) || !opd_file_is(&image->file, fd, &stamp) ||
	    stamp.mtime > latest_write(origin))
		return false;
	return !image->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)image->generation;
}

/*
 * @is_offered: the user named this place, which is all that there is to go by without a build-id.
 */
static bool try_file(struct opd_origin *origin, struct opd_image *image, const char *recorded,
		     bool is_offered, const char *path)
{
	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, path, 0);
	const struct opd_binary binary = { .kind = OPDB_IMAGE_FILE, .path = path, .fd = fd };

	if (fd < 0)
		return false;
	if (recorded ? !has_build_id(origin, &binary, recorded)
		     : !is_offered && !is_very_file(origin, image, fd))
		return false;
	origin->nr_trusted += !recorded && is_offered;
	return opd_image_adopt_file(image, path, fd);
}

/* A link can lead from a copy of another machine's files to this machine's own. */
static bool is_within(const char *folder, const char *path)
{
	char real_folder[PATH_MAX], real_path[PATH_MAX];

	return realpath(folder, real_folder) && realpath(path, real_path) &&
	       op_starts_with(real_path, real_folder) && real_path[strlen(real_folder)] == '/';
}

static bool try_folder(struct opd_origin *origin, struct opd_image *image, const char *recorded,
		       const char *folder, const char *name)
{
	char path[PATH_MAX];

	return op_path(path, "%s/%s", folder, name) == 0 &&
	       try_file(origin, image, recorded, is_within(folder, path), path);
}

static bool try_offered(struct opd_origin *origin, struct opd_image *image, const char *recorded)
{
	const char *root = origin->config->root, *list = origin->config->image_path;
	char folder[PATH_MAX];

	if (root && try_folder(origin, image, recorded, root, image->path))
		return true;
	for (int size; list && *list; list += size + (list[size] != '\0')) {
		size = (int)strcspn(list, ",:");
		if (size && op_path(folder, "%.*s", size, list) == 0 &&
		    (try_folder(origin, image, recorded, folder, image->path) ||
		     try_folder(origin, image, recorded, folder, op_basename(image->path))))
			return true;
	}
	return false;
}

/* perf keeps a folder for each build-id; before Linux 4.8 it was the file itself. */
static bool try_perf_cache(struct opd_origin *origin, struct opd_image *image, const char *recorded)
{
	static const char *const names[] = { "/elf", "/vdso", "" };
	const char *cache = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
	char path[PATH_MAX];

	for (size_t i = 0;
	     recorded && strlen(recorded) > 2 && (cache || home) && i < OP_COUNT_OF(names); i++)
		if (op_path(path, "%s%s/.build-id/%.2s/%s%s", cache ?: home, cache ? "" : "/.debug",
			    recorded, recorded + 2, names[i]) == 0 &&
		    try_file(origin, image, recorded, false, path))
			return true;
	return false;
}

static bool find_content(struct opd_origin *origin, struct opd_image *image, const char *recorded)
{
	const struct opd_binary vdso = { .kind = OPDB_IMAGE_VDSO, .path = image->path, .fd = -1 };

	if (opd_image_kind(image) == OPDB_IMAGE_VDSO)
		return (recorded ? has_build_id(origin, &vdso, recorded)
				 : is_this_machine(origin->header)) ||
		       try_perf_cache(origin, image, recorded);
	return try_file(origin, image, recorded, false, image->path) ||
	       try_offered(origin, image, recorded) || try_perf_cache(origin, image, recorded);
}

static void note_missing(struct opd_origin *origin, struct opd_image *image, const char *recorded)
{
	/* It is all that will tell this binary from another of its name. */
	if (recorded && recorded != image->identity.build_id)
		op_copy_text(image->identity.build_id, sizeof(image->identity.build_id), recorded);
	image->is_identified = true;
	if (!origin->nr_missing++)
		op_copy_text(origin->first_missing, sizeof(origin->first_missing), image->path);
}

/* Whether another file had taken the mapped one's place by the time that the recording ended. */
static bool was_replaced(const struct opd_origin *origin, const struct opd_image *image)
{
	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, image->path, 0);
	struct stat st;

	return fd >= 0 && image->file.inode && is_this_machine(origin->header) &&
	       fstat(fd, &st) == 0 && st.st_dev == image->file.device &&
	       !is_very_file(origin, image, fd) && op_ns_of(st.st_ctim) <= origin->made;
}

/* perf reads the build-ids in the header as it ends, from whatever is then at each path. */
static const char *recorded_id(const struct opd_origin *origin, const struct opd_image *image)
{
	if (*image->identity.build_id)
		return image->identity.build_id;
	return was_replaced(origin, image) ? NULL : opd_perf_build_id(origin->header, image->path);
}

static void seek(struct opd_elsewhere *elsewhere, struct opd_image *image)
{
	struct opd_origin *origin = op_container_of(elsewhere, struct opd_origin, elsewhere);
	const char *recorded = recorded_id(origin, image);

	image->is_here = find_content(origin, image, recorded);
	if (!image->is_here)
		note_missing(origin, image, recorded);
}

/* perf adds the name of a symbol to the kernel's path, and gives its address as the offset. */
static void match_kernel(struct opd_origin *origin, const struct opd_mmap *mmap)
{
	const char *recorded =
		*mmap->build_id ? mmap->build_id : opd_perf_build_id(origin->header, KERNEL_PATH);
	const struct opd_binary binary = { .kind = OPDB_IMAGE_KERNEL,
					   .path = origin->kernel->path,
					   .fd = -1 };
	const char *symbol = strchr(mmap->path, ']') ? strchr(mmap->path, ']') + 1 : "";
	const uint64_t ours = opd_kernel_early_symbol(&origin->images->kernel, symbol);
	struct opd_image *image = origin->kernel;

	image->was_sought = true;
	image->base = opd_kernel_early_symbol(&origin->images->kernel, "_stext");
	image->is_here = ours && image->base && mmap->offset &&
			 (recorded ? has_build_id(origin, &binary, recorded)
				   : is_this_machine(origin->header) && ours == mmap->offset);
	origin->stext = image->is_here ? mmap->offset + (image->base - ours) : mmap->offset;
	if (image->is_here)
		return;
	op_copy_text(image->identity.build_id, sizeof(image->identity.build_id), recorded ?: "");
	image->is_identified = true;
}

static int map_kernel(struct opd_origin *origin, const struct opd_mmap *mmap)
{
	/* Later ones are entry trampolines, which lie elsewhere than they were linked. */
	if (origin->kernel)
		return 0;
	origin->kernel = opd_images_recorded(origin->images, OPDB_IMAGE_KERNEL, "[kernel]");
	if (!origin->kernel)
		return -ENOMEM;
	opd_image_hold(origin->kernel);
	origin->kernel_start = mmap->start;
	origin->kernel_end = mmap->end;
	match_kernel(origin, mmap);
	return 0;
}

int opd_origin_map(struct opd_origin *origin, const struct opd_mmap *mmap)
{
	if (op_starts_with(mmap->path, "[kernel"))
		return map_kernel(origin, mmap);

	const bool is_trampoline = strcmp(mmap->path, "__entry_SYSCALL_64_trampoline") == 0;
	const struct opd_map map = {
		.start = mmap->start,
		.end = mmap->end,
		.image = opd_images_label(origin->images, is_trampoline ? "[kernel]" : mmap->path),
		.executable = true,
	};

	return map.image && origin->modules && origin->modules->count >= OPD_MAX_MAPS ? 0
	       : map.image ? opd_space_map(&origin->modules, &map)
			   : -ENOMEM;
}

static struct opd_place place_in_kernel(struct opd_elsewhere *elsewhere, uint64_t address)
{
	struct opd_origin *origin = op_container_of(elsewhere, struct opd_origin, elsewhere);
	const struct opd_map *map = opd_space_find(origin->modules, address);
	struct opd_image *image = origin->kernel;

	if (map)
		return opd_map_place(map, address);
	if (address < origin->kernel_start || address >= origin->kernel_end)
		image = NULL;
	/* What lies beyond the kernel's own text differs from boot to boot. */
	else if (image->is_here && address - origin->stext > LARGEST_KERNEL)
		image = opd_images_label(origin->images, "[kernel]");
	return image ? (struct opd_place){ image, address - origin->stext }
		     : (struct opd_place){ origin->images->fixed[OPD_IMAGE_UNKNOWN], 0 };
}

int opd_origin_open(struct opd_origin *origin, struct op_error *err)
{
	origin->elsewhere = (struct opd_elsewhere){ seek, place_in_kernel };
	origin->images->elsewhere = &origin->elsewhere;
	return opd_namer_new(&origin->namer, origin->config->log, err);
}

void opd_origin_close(struct opd_origin *origin)
{
	if (origin->kernel)
		opd_image_release(origin->kernel);
	opd_space_release(origin->modules);
	opd_namer_free(origin->namer);
	origin->images->elsewhere = NULL;
	opd_images_unlist_all(origin->images);
}

void opd_origin_report(const struct opd_origin *origin, const char *path)
{
	const struct op_log *log = origin->config->log;

	if (origin->nr_missing)
		op_notice(log,
			  "%s: %u of its binaries, such as %s, are missing or of another build, "
			  "and stay without names; say where they are with --root or --image-path, "
			  "or use 'perf archive'",
			  path, origin->nr_missing, origin->first_missing);
	if (origin->nr_trusted)
		op_notice(log,
			  "%s has no build-id for %u of the binaries that you gave, so they were "
			  "not checked",
			  path, origin->nr_trusted);
	if (origin->kernel && origin->kernel->parcel_serial && !origin->kernel->is_here)
		op_notice(log,
			  "%s: kernel code stays without names; they need that very kernel to be "
			  "running here, and the right to read /proc/kallsyms",
			  path);
}
