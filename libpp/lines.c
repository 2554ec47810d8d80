#include "libpp/lines.h"

#include <limits.h>

#include <opscope/file.h>

struct known_address {
	uint64_t image, offset;

	const char *file;
	uint32_t line;
	uint32_t chain, chain_size; /* in chains */
	bool has_line, has_chain;
};

/* These two are keyed by libdw's pointers, so a path is tidied and a name demangled only once. */
struct known_file {
	const char *folder, *file;

	const char *path;
};

struct known_function {
	const char *name;

	const char *raw, *demangled;
};

int pp_lines_init(struct pp_lines *lines, const struct pp_selection *selection,
		  const struct op_log *log, struct op_error *err)
{
	*lines = (struct pp_lines){
		.addresses = OP_MAP(struct known_address, file),
		.files = OP_MAP(struct known_file, path),
		.functions = OP_MAP(struct known_function, raw),
	};
	return pp_binaries_init(&lines->binaries, selection, log, err);
}

void pp_lines_free(struct pp_lines *lines)
{
	pp_binaries_free(&lines->binaries);
	op_table_free(&lines->addresses);
	op_table_free(&lines->files);
	op_table_free(&lines->functions);
	op_vec_free(&lines->chains);
	op_pool_free(&lines->texts);
	pp_demangler_free(&lines->demangler);
}

static const char *keep(struct pp_lines *lines, const char *text)
{
	const int id = op_pool_add(&lines->texts, text);

	return id < 0 ? NULL : op_pool_text(&lines->texts, (uint32_t)id);
}

/* Removes ".", "//" and "name/..", in place. Only a relative path keeps "..", at its start. */
static void tidy_path(char *path)
{
	const bool is_absolute = path[0] == '/';
	char *const start = path + is_absolute, *end = start;
	size_t removable = 0;

	for (const char *part = start, *next; *part; part = next) {
		const size_t size = strcspn(part, "/");
		const bool is_parent = size == 2 && part[0] == '.' && part[1] == '.';

		next = part + size + (part[size] == '/');
		if (is_parent && removable) {
			end = memrchr(start, '/', (size_t)(end - start)) ?: start;
			removable--;
		} else if (size && !(size == 1 && part[0] == '.') && !(is_parent && is_absolute)) {
			if (end > start)
				*end++ = '/';
			end = (char *)memmove(end, part, size) + size;
			removable += !is_parent;
		}
	}
	*end = '\0';
}

static const char *path_of(struct pp_lines *lines, const struct opimg_place *found)
{
	char path[PATH_MAX], real[PATH_MAX];

	if (op_path(path, "%s%s%s", found->folder ?: "", found->folder ? "/" : "", found->file) < 0)
		return keep(lines, found->file);

	/* If ".." comes after a link, only the file system knows where it leads. */
	const bool resolved = path[0] == '/' && strstr(path, "/../") && realpath(path, real);

	tidy_path(path);
	return keep(lines, resolved && access(path, F_OK) < 0 ? real : path);
}

static int adopt(struct pp_lines *lines, const struct opimg_place *found, struct pp_place *place)
{
	*place = (struct pp_place){ 0 };
	if (found->file) {
		const struct known_file key = { found->folder, found->file, NULL };
		struct known_file *file = op_table_get(&lines->files, &key);

		if (file && !file->path)
			file->path = path_of(lines, found);
		if (!file || !file->path)
			return -ENOMEM;
		place->file = file->path;
		place->line = found->line;
	}
	if (found->function) {
		const enum pp_demangling mode = lines->binaries.selection->options->demangling;
		struct known_function *function = op_table_get(&lines->functions, &found->function);

		if (function && !function->raw) {
			function->raw = keep(lines, found->function);
			function->demangled =
				keep(lines, pp_demangle(&lines->demangler, mode, found->function));
		}
		if (!function || !function->raw || !function->demangled)
			return -ENOMEM;
		place->function = function->demangled;
		place->raw_function = function->raw;
	}
	return 0;
}

/* The debug data that covers an offset, and its address there; or NULL. */
static struct opimg_lines *locate(struct pp_lines *lines, uint32_t image, uint64_t offset,
				  uint64_t *address)
{
	struct opimg_lines *debug = pp_binary_lines(&lines->binaries, image);

	return debug && pp_binary_address(&lines->binaries.at[image], offset, address) ? debug
										       : NULL;
}

static struct known_address *known_at(struct pp_lines *lines, uint32_t image, uint64_t offset)
{
	const struct known_address key = { .image = image, .offset = offset };

	return op_table_get(&lines->addresses, &key);
}

int pp_lines_find(struct pp_lines *lines, uint32_t image, uint64_t offset, struct pp_place *place)
{
	uint64_t address;
	struct opimg_lines *debug = locate(lines, image, offset, &address);
	struct known_address *known = debug ? known_at(lines, image, offset) : NULL;
	struct opimg_place found;

	*place = (struct pp_place){ 0 };
	if (!known)
		return debug ? -ENOMEM : 0;
	if (known->has_line) {
		*place = (struct pp_place){ .file = known->file, .line = known->line };
		return 0;
	}
	opimg_line_at(debug, address, &found);
	if (adopt(lines, &found, place) < 0)
		return -ENOMEM;
	known->file = place->file;
	known->line = place->line;
	known->has_line = true;
	return 0;
}

int pp_lines_opening(struct pp_lines *lines, uint32_t image, uint64_t offset,
		     struct pp_place *place)
{
	uint64_t address;
	struct opimg_lines *debug = locate(lines, image, offset, &address);
	struct opimg_place found = { 0 };

	if (debug)
		opimg_line_opening(debug, address, &found);
	return adopt(lines, &found, place);
}

static int add_chain(struct pp_lines *lines, struct opimg_lines *debug, uint64_t address,
		     struct known_address *known)
{
	struct opimg_place found[OPIMG_MAX_INLINES];
	const bool was_whole = !opimg_lines_missing_part(debug);
	const int count = opimg_inlines_at(debug, address, found);

	if (count < 0 || op_vec_reserve(&lines->chains, (size_t)count + 1) < 0)
		return -ENOMEM;
	if (was_whole && opimg_lines_missing_part(debug))
		op_notice(lines->binaries.log,
			  "%s lacks inlined functions: %s is missing or has changed; put the .dwo "
			  "files back where they were built",
			  lines->binaries.at[known->image].name, opimg_lines_missing_part(debug));
	known->chain = (uint32_t)lines->chains.count;
	for (int i = 0; i < count; i++)
		if (adopt(lines, &found[i], &lines->chains.at[lines->chains.count++]) < 0)
			return -ENOMEM;
	known->chain_size = (uint32_t)count;
	known->has_chain = true;
	return 0;
}

int pp_lines_inlines(struct pp_lines *lines, uint32_t image, uint64_t offset,
		     const struct pp_place **chain)
{
	uint64_t address;
	struct opimg_lines *debug = locate(lines, image, offset, &address);
	struct known_address *known = debug ? known_at(lines, image, offset) : NULL;

	*chain = NULL;
	if (!known)
		return debug ? -ENOMEM : 0;
	if (!known->has_chain && add_chain(lines, debug, address, known) < 0)
		return -ENOMEM;
	*chain = lines->chains.at + known->chain;
	return (int)known->chain_size;
}
