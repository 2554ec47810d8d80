#include "daemon/placed.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include <opscope/file.h>

#define MAX_FILES 256

static void drop_file(struct opd_placed_file *file)
{
	if (file->image)
		opd_image_release(file->image);
}

static bool covers(const struct opd_placed_file *file, uint64_t address)
{
	return address - file->shift - file->layout.start < file->layout.end - file->layout.start;
}

static uint64_t start_of(const struct opd_placed_file *file)
{
	return file->layout.start + file->shift;
}

static const struct opd_placed_file *find(const struct opd_placed *placed, uint64_t address)
{
	op_vec_each(file, &placed->files)
		if (covers(file, address))
			return file;
	return NULL;
}

static int open_file(struct opd_placed_file *file, struct opd_images *images, const char *path,
		     struct op_error *err)
{
	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, path, 0);
	char real[PATH_MAX];

	if (fd == -EINVAL)
		return op_fail(err, EINVAL, "%s is not a regular file", path);
	if (fd < 0 || !realpath(path, real))
		return op_fail_errno(err, "cannot read %s", path);
	if (!opimg_layout_read(&file->layout, fd))
		return op_fail(err, ENOEXEC, "%s is no linked ELF file", path);

	struct opd_image *image = opd_images_recorded(images, OPDB_IMAGE_FILE, real);

	if (!image)
		return op_nomem(err);
	file->image = opd_image_hold(image);
	if (!image->is_here && !opd_image_adopt_file(image, real, fd))
		return op_fail_errno(err, "cannot read %s", path);
	image->was_sought = image->is_here = true;
	return 0;
}

int opd_placed_add(struct opd_placed *placed, struct opd_images *images, const char *path,
		   uint64_t address, bool is_shift, struct op_error *err)
{
	OP_AUTO(drop_file) struct opd_placed_file file = { 0 };

	if (placed->files.count == MAX_FILES)
		return op_fail(err, E2BIG, "at most %d binaries can be given", MAX_FILES);
	if (open_file(&file, images, path, err) < 0)
		return op_failure(err->code);
	file.shift = is_shift ? address : address - file.layout.start;
	op_vec_each(other, &placed->files)
		if (covers(other, start_of(&file)) || covers(&file, start_of(other)))
			return op_fail(err, EEXIST,
				       "%s at 0x%" PRIx64 " overlaps %s; say where each was loaded",
				       path, start_of(&file), other->image->path);
	if (op_vec_push(&placed->files, file) < 0)
		return op_nomem(err);
	file = (struct opd_placed_file){ 0 };
	return 0;
}

void opd_placed_free(struct opd_placed *placed)
{
	op_vec_each(file, &placed->files)
		drop_file(file);
	op_vec_free(&placed->files);
}

struct opd_place opd_placed_code(const struct opd_placed *placed, uint64_t address, bool is_return)
{
	const uint64_t back = is_return && address;
	const struct opd_placed_file *file = find(placed, address - back);
	uint64_t offset;

	if (file &&
	    opimg_layout_offset(&file->layout,
				(address & ~file->layout.mode_bits) - back - file->shift, &offset))
		return (struct opd_place){ file->image, offset };
	return (struct opd_place){ NULL, address - back };
}

struct opd_place opd_placed_data(const struct opd_placed *placed, uint64_t address)
{
	const struct opd_placed_file *file = find(placed, address);

	if (!file)
		return (struct opd_place){ 0 };
	return (struct opd_place){ file->image, address - file->shift - file->layout.code_origin };
}
