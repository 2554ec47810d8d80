/* Finding the file of a kernel module, which a session knows only by name and build-id. */
#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libimage/elf.h"
#include "libpp/archive_state.h"

#define MAX_DEPTH 12

struct hunt {
	const char *name; /* "[snd_hda_intel]" */
	const char *build_id;
	struct opimg *found;
	char file_name[NAME_MAX + 1];
};

/* The kernel writes '_' where the file's name may have '-'. */
static bool is_named(const char *file_name, const char *module)
{
	for (module += *module == '['; *module && *module != ']'; module++, file_name++)
		if (*file_name != *module && !(*file_name == '-' && *module == '_'))
			return false;
	return strcmp(file_name, ".ko") == 0;
}

static void try_file(struct hunt *hunt, int dir_fd, const char *name)
{
	OP_AUTO_FD int fd = op_open_regular(dir_fd, name, 0);
	OP_AUTO(opimg_drop) struct opimg *file = NULL;
	struct op_error ignored;

	if (fd < 0 || opimg_open(&file, fd, &ignored) < 0 ||
	    strcmp(file->build_id, hunt->build_id) != 0)
		return;
	file->fd = op_take_fd(&fd);
	file->owns_fd = true;
	hunt->found = op_take(&file);
	op_copy_text(hunt->file_name, sizeof(hunt->file_name), name);
}

static void search(struct hunt *hunt, int parent, const char *folder, unsigned int depth)
{
	OP_AUTO_DIR DIR *dir = hunt->found ? NULL : op_open_dir(parent, folder);
	struct stat st;

	for (const char *name; dir && !hunt->found && (name = op_next_name(dir));) {
		if (is_named(name, hunt->name))
			try_file(hunt, dirfd(dir), name);
		else if (depth < MAX_DEPTH &&
			 fstatat(dirfd(dir), name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
			 S_ISDIR(st.st_mode))
			search(hunt, dirfd(dir), name, depth + 1);
	}
}

struct opimg *pp_find_module(const struct pp_selection *selection, uint32_t id,
			     char place[PATH_MAX])
{
	const struct opdb_image *image = opdb_image(selection->catalog, id);
	const struct pp_spec *spec = &selection->options->spec;
	const char *const trees[] = { pp_spec_archive(spec), spec->root, "" };
	const char *release = opdb_fact(selection->catalog, "kernel") ?: "unknown";
	struct hunt hunt = { .name = pp_text(selection, image->path),
			     .build_id = pp_text(selection, image->build_id) };
	char path[PATH_MAX];

	op_vec_each(folder, &spec->image_path)
		search(&hunt, AT_FDCWD, *folder, 0);
	for (size_t i = 0; i < OP_COUNT_OF(trees); i++)
		if (trees[i] && op_path(path, "%s/lib/modules/%s", trees[i], release) == 0)
			search(&hunt, AT_FDCWD, path, 0);
	op_path(place, "/lib/modules/%.255s/%s", release, hunt.file_name);
	return hunt.found;
}
