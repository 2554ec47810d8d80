#include "libimage/debug.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <lzma.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <opscope/file.h>

#include "libimage/elf.h"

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

/* A search in one file system. */
struct hunt {
	const struct opimg *image;
	const char *binary; /* its path, or NULL */
	int root;	    /* of a container; AT_FDCWD for our own */
	bool denied;
};

/* For a kernel that cannot keep links inside a folder: follows none. */
static int walk_from(int root, const char *path)
{
	OP_AUTO_FD int at = fcntl(root, F_DUPFD_CLOEXEC, 0);
	char names[PATH_MAX], *rest = names;

	if (op_path(names, "%s", path) < 0)
		return -1;
	for (const char *name; at >= 0 && (name = strsep(&rest, "/"));) {
		OP_AUTO_FD int folder = op_take_fd(&at);

		if (strcmp(name, "..") != 0)
			at = openat(folder, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
	}
	return op_take_fd(&at);
}

/* Whoever runs a container may plant links in it, so they lead where they would for its own. */
static int open_in_root(int root, const char *path)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	OP_AUTO_FD int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	char link[32];
	struct stat st;

	if (handle < 0 && errno != ENOENT)
		handle = walk_from(root, path);
	if (handle < 0 || fstat(handle, &st) < 0 || !S_ISREG(st.st_mode))
		return -ENOENT;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return op_open_regular(AT_FDCWD, link, 0);
}

static struct opimg *try_path(struct hunt *hunt, const char *path)
{
	int fd = hunt->root == AT_FDCWD ? op_open_regular(AT_FDCWD, path, 0)
					: open_in_root(hunt->root, path);
	struct opimg *file = fd < 0 ? NULL : try_fd(hunt->image, fd);

	hunt->denied |= fd == -EACCES;
	if (file)
		file->owns_fd = true;
	else
		op_close(&fd);
	return file;
}

/* The length of the binary's folder, with its last slash; 0 if the debug link is of no use. */
static int link_folder(const struct hunt *hunt)
{
	const char *path = hunt->binary;

	if (!hunt->image->debug_link[0] || !path || path[0] != '/')
		return 0;
	return (int)(strrchr(path, '/') + 1 - path);
}

static struct opimg *try_root(struct hunt *hunt, const char *root, int root_size)
{
	const char *id = hunt->image->build_id, *link = hunt->image->debug_link;
	const int folder = link_folder(hunt);
	struct opimg *file = NULL;
	char path[PATH_MAX];

	if (!root_size)
		return NULL;
	if (id[0] &&
	    op_path(path, "%.*s/.build-id/%.2s/%s.debug", root_size, root, id, id + 2) == 0)
		file = try_path(hunt, path);
	if (!file && folder &&
	    op_path(path, "%.*s%.*s%s", root_size, root, folder, hunt->binary, link) == 0)
		file = try_path(hunt, path);
	return file;
}

/* Leaves in @hunt whether a place beside the binary was closed to us. */
static struct opimg *try_usual_places(struct hunt *hunt)
{
	static const char *const places[] = { "", ".debug/" };
	struct opimg *file = try_root(hunt, SYSTEM_ROOT, (int)strlen(SYSTEM_ROOT));
	const int folder = link_folder(hunt);
	char path[PATH_MAX];

	hunt->denied = false;
	for (size_t i = 0; folder && !file && i < OP_COUNT_OF(places); i++)
		if (op_path(path, "%.*s%s%s", folder, hunt->binary, places[i],
			    hunt->image->debug_link) == 0)
			file = try_path(hunt, path);
	return file;
}

static bool is_folder(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISDIR(st.st_mode);
}

struct opimg *opimg_find_debug_file(const struct opimg *image, struct opimg_search *search)
{
	struct hunt ours = { .image = image, .binary = search->path, .root = AT_FDCWD };
	struct hunt theirs = ours;
	struct opimg *file = NULL;

	for (size_t i = 0; !file && i < search->nr_fds; i++) {
		if (is_folder(search->fds[i]))
			theirs.root = search->fds[i];
		else
			file = try_fd(image, search->fds[i]);
	}
	for (const char *root = search->roots; !file && root && *root;) {
		size_t size = strcspn(root, ":");

		file = try_root(&ours, root, (int)size);
		root += size + (root[size] == ':');
	}
	file = file ?: try_usual_places(&ours);
	if (!file && theirs.root != AT_FDCWD)
		file = try_usual_places(&theirs);
	search->denied = ours.denied && !file;
	return file;
}

bool opimg_has_symtab(const struct opimg *image, struct opimg_search *search)
{
	if (opimg_section_typed(image, SHT_SYMTAB))
		return true;

	OP_AUTO(opimg_drop) struct opimg *file = opimg_find_debug_file(image, search);

	return file != NULL;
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
