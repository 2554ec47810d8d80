#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libimage/debug.h"
#include "libimage/debuginfod.h"
#include "libimage/lines_state.h"

static bool has_dwarf(const struct opimg *image)
{
	return image->fd >= 0 && (opimg_section_named(image, ".debug_info") ||
				  opimg_section_named(image, ".zdebug_info"));
}

static void find_folder(struct opimg_lines *lines)
{
	char path[PATH_MAX];
	struct stat st;

	if (op_path(path, "/proc/self/fd/%d", lines->holder->fd) < 0 ||
	    !realpath(path, lines->folder)) {
		strcpy(lines->folder, ".");
		return;
	}
	lines->has_special_package = op_path(path, "%s.dwp", lines->folder) == 0 &&
				     stat(path, &st) == 0 && !S_ISREG(st.st_mode);
	*strrchr(lines->folder, '/') = '\0';
}

static bool take_shared(struct opimg_lines *lines, int taken, const char *build_id)
{
	OP_AUTO_FD int fd = taken;
	OP_AUTO(opimg_drop) struct opimg *file = NULL;
	struct op_error ignored;

	if (fd < 0 || opimg_open(&file, fd, &ignored) < 0 || strcmp(file->build_id, build_id) != 0)
		return false;
	lines->shared = dwarf_begin(fd, DWARF_C_READ);
	if (!lines->shared)
		return false;
	file->fd = op_take_fd(&fd);
	file->owns_fd = true;
	lines->shared_file = op_take(&file);
	dwarf_setalt(lines->dwarf, lines->shared);
	return true;
}

static bool try_shared(struct opimg_lines *lines, const char *path, const char *build_id)
{
	return take_shared(lines, op_open_regular(AT_FDCWD, path, 0), build_id);
}

static bool try_shared_roots(struct opimg_lines *lines, const char *roots, const char *name,
			     const char *id)
{
	const char *packaged = strstr(name, "/.dwz/");
	char path[PATH_MAX];

	for (const char *root = roots; root && *root;) {
		const int size = (int)strcspn(root, ":");

		if (op_path(path, "%.*s/.build-id/%.2s/%s.debug", size, root, id, id + 2) == 0 &&
		    try_shared(lines, path, id))
			return true;
		if (packaged && op_path(path, "%.*s%s", size, root, packaged) == 0 &&
		    try_shared(lines, path, id))
			return true;
		root += size + (root[size] == ':');
	}
	return false;
}

/* Left to itself, libdw would take any file of the right name, and wait on a FIFO. */
static int open_shared(struct opimg_lines *lines, const struct opimg_search *search,
		       struct op_error *err)
{
	char id[2 * OPIMG_MAX_BUILD_ID + 1] = "", path[PATH_MAX];
	const char *name = "";
	const void *bytes;
	const ssize_t size = dwelf_dwarf_gnu_debugaltlink(lines->dwarf, &name, &bytes);

	if (size == 0)
		return 0;
	if (size < 0 || size > OPIMG_MAX_BUILD_ID)
		return op_fail(err, ENODATA, "its debug data is damaged");
	for (ssize_t i = 0; i < size; i++)
		sprintf(id + 2 * i, "%02x", ((const uint8_t *)bytes)[i]);
	if ((op_path(path, "%s/%s", name[0] == '/' ? "" : lines->folder, name) == 0 &&
	     try_shared(lines, path, id)) ||
	    try_shared_roots(lines, search->roots, name, id) ||
	    try_shared_roots(lines, "/usr/lib/debug", name, id) ||
	    (opimg_debuginfod_is_set() &&
	     take_shared(lines, opimg_debuginfod_fetch(OPIMG_FETCH_DEBUGINFO, id, NULL, err), id)))
		return 0;
	return op_fail(err, ENODATA, "its debug data needs %s, which is missing or has changed",
		       name);
}

static uint64_t first_code_of(const struct opimg *image)
{
	uint64_t first = UINT64_MAX;

	op_vec_each(section, &image->sections)
		if (section->header.sh_flags & SHF_EXECINSTR)
			first = OP_MIN(first, section->header.sh_addr);
	return first;
}

/* .debug_aranges would be quicker, but clang leaves it out, and so it may cover only some units. */
static int read_units(struct opimg_lines *lines)
{
	struct opimg_unit unit = { 0 };
	uint8_t type;

	for (Dwarf_CU *cu = NULL;
	     dwarf_get_units(lines->dwarf, cu, &cu, NULL, &type, &unit.die, NULL) == 0;) {
		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;

		const int added = opimg_spans_add(&lines->spans, &unit.die,
						  (uint32_t)lines->units.count, lines->first_code);

		if (added < 0 || (added && op_vec_push(&lines->units, unit) < 0))
			return -ENOMEM;
	}
	opimg_spans_sort(&lines->spans);
	return 0;
}

static bool try_search(struct opimg_lines *lines, const struct opimg *image,
		       struct opimg_search *search)
{
	OP_AUTO(opimg_drop) struct opimg *file = opimg_find_debug_file(image, search);

	if (!file || !has_dwarf(file))
		return false;
	/* It may be one of the search's candidates, which are closed before we are. */
	if (!file->owns_fd)
		file->fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	file->owns_fd = true;
	lines->debug_file = op_take(&file);
	return true;
}

static int find_debug_file(struct opimg_lines *lines, const struct opimg *image,
			   struct opimg_search *search, struct op_error *err)
{
	if (try_search(lines, image, search))
		return 0;
	if (image->build_id[0] && opimg_debuginfod_is_set()) {
		OP_AUTO_FD int fd =
			opimg_debuginfod_fetch(OPIMG_FETCH_DEBUGINFO, image->build_id, NULL, err);
		struct opimg_search fetched = { .fds = &fd, .nr_fds = 1 };

		if (fd < 0 && fd != -ENOENT)
			return op_fail_within(err, "it has no debug data");
		if (fd >= 0 && try_search(lines, image, &fetched))
			return 0;
	}
	return op_fail(err, ENODATA, "it has no debug data");
}

static void drop_lines(struct opimg_lines **lines)
{
	opimg_lines_close(*lines);
}

int opimg_lines_open(struct opimg_lines **opened, const struct opimg *image,
		     struct opimg_search *search, struct op_error *err)
{
	OP_AUTO(drop_lines) struct opimg_lines *lines = calloc(1, sizeof(*lines));

	if (!lines)
		return op_nomem(err);
	if (!has_dwarf(image) && find_debug_file(lines, image, search, err) < 0)
		return op_failure(err->code);
	lines->holder = lines->debug_file ?: image;
	lines->dwarf = dwarf_begin(lines->holder->fd, DWARF_C_READ);
	if (!lines->dwarf)
		return op_fail(err, ENODATA, "libdw cannot read its debug data (%s)",
			       dwarf_errmsg(-1));
	lines->first_code = first_code_of(lines->holder);
	find_folder(lines);
	if (open_shared(lines, search, err) < 0)
		return op_failure(err->code);
	if (read_units(lines) < 0)
		return op_nomem(err);
	if (!lines->units.count)
		return op_fail(err, ENODATA, "its debug data describes no code");
	*opened = op_take(&lines);
	return 0;
}

void opimg_lines_close(struct opimg_lines *lines)
{
	if (!lines)
		return;
	op_vec_each(unit, &lines->units) {
		op_vec_free(&unit->scopes);
		op_vec_free(&unit->spans);
	}
	op_vec_free(&lines->units);
	op_vec_free(&lines->spans);
	dwarf_end(lines->dwarf);
	dwarf_end(lines->shared);
	opimg_close(lines->shared_file);
	opimg_close(lines->debug_file);
	free(lines);
}

struct opimg_unit *opimg_unit_at(const struct opimg_lines *lines, uint64_t address)
{
	const uint32_t index = opimg_spans_find(&lines->spans, address);

	return index == OPIMG_NOBODY ? NULL : &lines->units.at[index];
}

void opimg_place_in(struct opimg_place *place, struct opimg_unit *unit, const char *file)
{
	Dwarf_Attribute attribute;
	/* Not integrated: that would open the .dwo file of a split unit. */
	const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));

	place->file = file;
	/* libdw has put the folder before some files already, which shows if it is relative too. */
	if (file && file[0] != '/' && folder &&
	    !(op_starts_with(file, folder) && file[strlen(folder)] == '/'))
		place->folder = folder;
}

static bool describe_row(struct opimg_unit *unit, Dwarf_Line *row, struct opimg_place *place)
{
	int line;

	*place = (struct opimg_place){ 0 };
	if (!row || dwarf_lineno(row, &line) != 0)
		return false;
	opimg_place_in(place, unit, dwarf_linesrc(row, NULL, NULL));
	place->line = (uint32_t)OP_MAX(line, 0);
	return place->file;
}

bool opimg_line_at(struct opimg_lines *lines, uint64_t address, struct opimg_place *place)
{
	struct opimg_unit *unit = opimg_unit_at(lines, address);

	return describe_row(unit, unit ? dwarf_getsrc_die(&unit->die, address) : NULL, place);
}

/* The index of the first row at or above @address. */
static size_t first_row_from(Dwarf_Lines *rows, size_t count, uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		Dwarf_Addr start;

		if (dwarf_lineaddr(dwarf_onesrcline(rows, middle), &start) == 0 && start < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool opimg_line_opening(struct opimg_lines *lines, uint64_t address, struct opimg_place *place)
{
	struct opimg_unit *unit = opimg_unit_at(lines, address);
	Dwarf_Lines *rows;
	size_t count;

	if (!unit || dwarf_getsrclines(&unit->die, &rows, &count) != 0)
		return describe_row(unit, NULL, place);
	for (size_t i = first_row_from(rows, count, address); i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);
		bool ends, begins;
		Dwarf_Addr start;

		if (dwarf_lineaddr(row, &start) != 0 || start != address)
			break;
		/* The function before may have left rows here. */
		if (dwarf_lineendsequence(row, &ends) == 0 && !ends &&
		    dwarf_linebeginstatement(row, &begins) == 0 && begins)
			return describe_row(unit, row, place);
	}
	return opimg_line_at(lines, address, place);
}

const char *opimg_lines_missing_part(const struct opimg_lines *lines)
{
	return lines->missing_part;
}
