/*
 * Inlined functions. dwarf_getscopes() walks a unit's tree for each address, which takes minutes on
 * large C++ programs. Here the tree is walked once, and an address costs a binary search.
 */
#include <dwarf.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "libimage/lines_state.h"

#define MAX_DEPTH 2048

struct walk {
	const struct opimg_lines *lines;
	struct opimg_unit *unit;
	const void *last; /* entries must follow each other, or a forged tree would never end */
};

/* Sets *scope to the new one, or to OPIMG_NOBODY if @die has no code. */
static int add_scope(struct walk *walk, Dwarf_Die *die, uint32_t caller, uint32_t *scope)
{
	struct opimg_unit *unit = walk->unit;
	const uint32_t next = (uint32_t)unit->scopes.count;
	const int added = opimg_spans_add(&unit->spans, die, next, walk->lines->first_code);

	*scope = added > 0 ? next : OPIMG_NOBODY;
	return added > 0 ? op_vec_push(&unit->scopes, (struct opimg_scope){ *die, caller }) : added;
}

/* Functions can be anywhere: in namespaces, in types, and in other functions. */
static int walk_children(struct walk *walk, Dwarf_Die *parent, uint32_t around, unsigned int depth)
{
	Dwarf_Die die;

	if (depth > MAX_DEPTH || dwarf_child(parent, &die) != 0)
		return 0;
	do {
		const int tag = dwarf_tag(&die);
		uint32_t scope = around;
		int rc = 0;

		if (die.addr <= walk->last)
			break;
		walk->last = die.addr;
		if (tag == DW_TAG_subprogram)
			rc = add_scope(walk, &die, OPIMG_NOBODY, &scope);
		else if (tag == DW_TAG_inlined_subroutine && around != OPIMG_NOBODY)
			rc = add_scope(walk, &die, around, &scope);
		if (rc < 0 || walk_children(walk, &die, scope, depth + 1) < 0)
			return -ENOMEM;
	} while (dwarf_siblingof(&die, &die) == 0);
	return 0;
}

static bool is_special_file(const char *base, const char *folder, const char *name)
{
	char path[PATH_MAX];
	struct stat st;

	if (name[0] == '/')
		base = folder = "";
	return op_path(path, "%s/%s/%s", folder[0] == '/' ? "" : base, folder, name) == 0 &&
	       stat(path, &st) == 0 && !S_ISREG(st.st_mode);
}

/* A split unit's tree is in a .dwo or .dwp file, which libdw opens without asking what it is. */
static bool find_root(struct opimg_lines *lines, struct opimg_unit *unit, Dwarf_Die *root)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
	const char *name =
		dwarf_formstring(dwarf_attr(&unit->die, DW_AT_dwo_name, &attribute)
					 ?: dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &attribute));

	*root = unit->die;
	if (!name)
		return true;
	if (!lines->has_special_package && !is_special_file(lines->folder, "", name) &&
	    !is_special_file(lines->folder, folder ?: "", name) &&
	    dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, root, NULL, NULL, NULL) == 0 &&
	    root->addr)
		return true;
	lines->missing_part = name;
	return false;
}

static int read_scopes(struct opimg_lines *lines, struct opimg_unit *unit)
{
	struct walk walk = { .lines = lines, .unit = unit };
	Dwarf_Die root;

	unit->has_scopes = true;
	if (find_root(lines, unit, &root) && walk_children(&walk, &root, OPIMG_NOBODY, 0) < 0) {
		unit->spans.count = 0;
		return -ENOMEM;
	}
	opimg_spans_sort(&unit->spans);
	return 0;
}

static const char *name_of(Dwarf_Die *die)
{
	return opimg_die_text(die, DW_AT_linkage_name) ?: opimg_die_text(die, DW_AT_MIPS_linkage_name)
		       ?: opimg_die_text(die, DW_AT_name);
}

static struct opimg_place call_site(struct opimg_unit *unit, Dwarf_Die *inlined)
{
	const uint64_t file = opimg_die_number(inlined, DW_AT_call_file);
	const uint64_t line = opimg_die_number(inlined, DW_AT_call_line);
	struct opimg_place place = { .line = line <= INT32_MAX ? (uint32_t)line : 0 };
	Dwarf_Files *files;
	size_t count;

	if (dwarf_getsrcfiles(&unit->die, &files, &count) == 0 && file < count)
		opimg_place_in(&place, unit, dwarf_filesrc(files, file, NULL, NULL));
	return place;
}

int opimg_inlines_at(struct opimg_lines *lines, uint64_t address,
		     struct opimg_place chain[OPIMG_MAX_INLINES])
{
	struct opimg_unit *unit = opimg_unit_at(lines, address);
	struct opimg_place place;
	int count = 0;

	if (!unit)
		return 0;
	if (!unit->has_scopes && read_scopes(lines, unit) < 0)
		return -ENOMEM;
	opimg_line_at(lines, address, &place);
	for (uint32_t index = opimg_spans_find(&unit->spans, address); index != OPIMG_NOBODY;) {
		struct opimg_scope *scope = &unit->scopes.at[index];

		/* The last place is kept for the function that really is one. */
		count = OP_MIN(count, OPIMG_MAX_INLINES - 1);
		place.function = name_of(&scope->die);
		chain[count++] = place;
		place = call_site(unit, &scope->die);
		index = scope->caller;
	}
	if (!count && place.file)
		chain[count++] = place;
	return count;
}
