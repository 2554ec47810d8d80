#include "libimage/debug.h"

#include <fcntl.h>
#include <lzma.h>

#include "libimage/elf.h"
#include "libop/file.h"

#define SYSTEM_ROOT "/usr/lib/debug"
#define MAX_CHECKSUMMED (UINT64_C(2) << 30)
#define MAX_UNPACKED ((size_t)256 << 20)
#define MAX_DICTIONARY (UINT64_C(128) << 20)

static bool has_checksum(const struct opimg *file, uint32_t expected)
{
	uint8_t bytes[OPIMG_WINDOW_SIZE];
	uint64_t at = 0;
	uint32_t crc = 0;

	if (file->size > MAX_CHECKSUMMED)
		return false;
	for (size_t got; (got = opimg_read(file, bytes, sizeof(bytes), at)); at += got)
		crc = lzma_crc32(bytes, got, crc);
	return crc == expected;
}

/* A build-id can be set by hand, so the code must also lie where it does in the binary. */
static bool has_same_layout(const struct opimg *image, const struct opimg *file)
{
	struct opimg_extent text = opimg_extent_of(opimg_section_named(image, ".text"));

	op_vec_each(section, &file->sections)
		if (text.size && strcmp(section->name, ".text") == 0)
			return section->header.sh_addr == text.address &&
			       section->header.sh_size == text.size;
	return true;
}

static bool belongs_to(const struct opimg *image, const struct opimg *file)
{
	if (!opimg_section_typed(file, SHT_SYMTAB) || file->machine != image->machine ||
	    strcmp(file->build_id, image->build_id) != 0 || !has_same_layout(image, file))
		return false;
	return image->build_id[0] || (image->debug_link[0] && has_checksum(file, image->debug_crc));
}

static struct opimg *try_fd(const struct opimg *image, int fd)
{
	OP_AUTO(opimg_drop) struct opimg *file = NULL;
	struct op_error ignored;

	if (opimg_open(&file, fd, &ignored) < 0 || !belongs_to(image, file))
		return NULL;
	return op_take(&file);
}

static struct opimg *try_path(const struct opimg *image, const char *path, bool *denied)
{
	int fd = op_open_regular(AT_FDCWD, path, 0);
	struct opimg *file = fd < 0 ? NULL : try_fd(image, fd);

	if (fd == -EACCES && denied)
		*denied = true;
	if (file)
		file->owns_fd = true;
	else
		op_close(&fd);
	return file;
}

/* The length of the folder in @path, with its last slash; 0 if the debug link is of no use. */
static int link_folder(const struct opimg *image, const char *path)
{
	return image->debug_link[0] && path && path[0] == '/' ? (int)(strrchr(path, '/') + 1 - path)
							      : 0;
}

static struct opimg *try_root(const struct opimg *image, const char *binary, const char *root,
			      int root_size)
{
	int folder = link_folder(image, binary);
	const char *id = image->build_id;
	struct opimg *file = NULL;
	char path[PATH_MAX];

	if (!root_size)
		return NULL;
	if (id[0] &&
	    op_path(path, "%.*s/.build-id/%.2s/%s.debug", root_size, root, id, id + 2) == 0)
		file = try_path(image, path, NULL);
	if (!file && folder &&
	    op_path(path, "%.*s%.*s%s", root_size, root, folder, binary, image->debug_link) == 0)
		file = try_path(image, path, NULL);
	return file;
}

static struct opimg *try_beside(const struct opimg *image, struct opimg_search *search)
{
	static const char *const places[] = { "", ".debug/" };
	int folder = link_folder(image, search->path);
	struct opimg *file = NULL;
	char path[PATH_MAX];
	bool denied = false;

	for (size_t i = 0; folder && !file && i < OP_COUNT_OF(places); i++)
		if (op_path(path, "%.*s%s%s", folder, search->path, places[i], image->debug_link) ==
		    0)
			file = try_path(image, path, &denied);
	search->denied = denied && !file;
	return file;
}

struct opimg *opimg_find_debug_file(const struct opimg *image, struct opimg_search *search)
{
	struct opimg *file = NULL;

	for (size_t i = 0; !file && i < search->nr_fds; i++)
		file = try_fd(image, search->fds[i]);
	for (const char *root = search->roots; !file && root && *root;) {
		size_t size = strcspn(root, ":");

		file = try_root(image, search->path, root, (int)size);
		root += size + (root[size] == ':');
	}
	if (!file)
		file = try_root(image, search->path, SYSTEM_ROOT, (int)strlen(SYSTEM_ROOT));
	return file ?: try_beside(image, search);
}

static bool unpack(struct opimg_window *packed, struct op_buf *out)
{
	enum {
		STEP = 64 << 10
	};
	OP_AUTO(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_DICTIONARY, 0);

	while (status == LZMA_OK && out->size < MAX_UNPACKED) {
		struct op_cursor in = opimg_peek(packed, stream.total_in, 1);

		stream.next_in = in.at;
		stream.avail_in = in.left;
		stream.next_out = op_buf_extend(out, STEP);
		stream.avail_out = STEP;
		if (!stream.next_out)
			return false;
		status = lzma_code(&stream, LZMA_RUN);
		out->size -= stream.avail_out;
	}
	return status == LZMA_STREAM_END;
}

struct opimg *opimg_unpack_debug_data(const struct opimg *image)
{
	const struct opimg_section *section = opimg_section_named(image, ".gnu_debugdata");
	OP_AUTO(op_buf_free) struct op_buf out = { 0 };
	struct opimg *file = NULL;
	struct opimg_window packed;
	struct op_error ignored;

	opimg_window_open(&packed, image, opimg_extent_of(section), OPIMG_IN_ORDER);
	if (section && unpack(&packed, &out))
		opimg_open_memory(&file, op_take(&out.bytes), out.size, &ignored);
	return file;
}
