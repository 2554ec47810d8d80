#include "libimage/cfi.h"

#include <opscope/text.h>

#include "libimage/debug.h"
#include "libimage/draft.h"
#include "libimage/elf.h"

/* The code at an entry point is a few dozen instructions; the dynamic linker's has no rules. */
#define ENTRY_SIZE 128
#define MAX_DEBUG_FRAME (UINT64_C(256) << 20)

/* The .debug_frame of one file. */
struct debug_frame {
	bool was_tried;
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *rules;
};

struct opimg_cfi {
	const struct opimg *image;
	const struct opimg_machine *machine;
	uint64_t entry;
	char *path;
	const char *roots;

	Elf *elf;
	Dwarf_CFI *eh_frame;
	struct debug_frame own, separate;
	struct opimg *debug_file;
};

static Elf *map_elf(const struct opimg *image, Elf_Cmd command)
{
	return image->bytes ? elf_memory((char *)image->bytes, image->size)
			    : elf_begin(image->fd, command, NULL);
}

int opimg_cfi_open(struct opimg_cfi **cfi, const struct opimg *image,
		   const struct opimg_search *search, struct op_error *err)
{
	OP_AUTO_FREE struct opimg_cfi *made = calloc(1, sizeof(*made));
	GElf_Ehdr header;

	if (!made || !(made->path = strdup(search->path ?: "")))
		return op_nomem(err);
	made->image = image;
	made->roots = search->roots;
	made->machine = image->big_endian ? NULL : opimg_machine(image->machine);
	if (made->machine && gelf_getehdr(image->elf, &header)) {
		made->entry = header.e_entry;
		made->elf = map_elf(image, ELF_C_READ_MMAP);
		made->eh_frame = dwarf_getcfi_elf(made->elf);
	}
	*cfi = op_take(&made);
	return 0;
}

static void close_debug_frame(struct debug_frame *frame)
{
	dwarf_end(frame->dwarf);
	elf_end(frame->elf);
}

void opimg_cfi_close(struct opimg_cfi *cfi)
{
	if (!cfi)
		return;
	close_debug_frame(&cfi->separate);
	close_debug_frame(&cfi->own);
	opimg_close(cfi->debug_file);
	dwarf_cfi_end(cfi->eh_frame);
	elf_end(cfi->elf);
	free(cfi->path);
	free(cfi);
}

static bool is_debug_frame(const char *name)
{
	return strcmp(name, ".debug_frame") == 0 || strcmp(name, ".zdebug_frame") == 0;
}

/* libdw would unpack every debug section as it opens the file. It passes over empty ones. */
static void hide_other_sections(Elf *elf)
{
	size_t names;
	GElf_Shdr header;

	if (elf_getshdrstrndx(elf, &names) < 0)
		return;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;

		if (!name || is_debug_frame(name) ||
		    (!op_starts_with(name, ".debug_") && !op_starts_with(name, ".zdebug_")))
			continue;
		header.sh_type = SHT_NOBITS;
		gelf_update_shdr(section, &header);
	}
}

static Dwarf_CFI *debug_frame_of(struct debug_frame *frame, const struct opimg *file)
{
	if (frame->was_tried || !file || file->bytes)
		return frame->rules;
	frame->was_tried = true;

	const struct opimg_section *section = opimg_section_named(file, ".debug_frame")
						      ?: opimg_section_named(file, ".zdebug_frame");

	if (!section || section->header.sh_size > MAX_DEBUG_FRAME)
		return NULL;
	frame->elf = map_elf(file, ELF_C_READ_MMAP_PRIVATE);
	hide_other_sections(frame->elf);
	frame->dwarf = frame->elf ? dwarf_begin_elf(frame->elf, DWARF_C_READ, NULL) : NULL;
	return frame->rules = dwarf_getcfi(frame->dwarf);
}

static Dwarf_CFI *separate_debug_frame(struct opimg_cfi *cfi)
{
	struct opimg_search search = { .path = cfi->path, .roots = cfi->roots };

	if (!cfi->separate.was_tried &&
	    !(cfi->debug_file = opimg_find_debug_file(cfi->image, &search)))
		cfi->separate.was_tried = true;
	return debug_frame_of(&cfi->separate, cfi->debug_file);
}

static bool has_row(Dwarf_CFI *rules, uint64_t address)
{
	Dwarf_Frame *frame;

	if (!rules || dwarf_cfi_addrframe(rules, address, &frame) < 0)
		return false;
	free(frame);
	return true;
}

static bool is_entry_code(const struct opimg_cfi *cfi, uint64_t address)
{
	if (!cfi->entry || address - cfi->entry >= ENTRY_SIZE)
		return false;
	for (uint64_t at = cfi->entry; at < address; at += 4)
		if (has_row(cfi->eh_frame, at) || has_row(cfi->own.rules, at))
			return false;
	return true;
}

static void draft_rule(struct opimg_cfi *cfi, uint64_t address, struct opimg_draft *draft)
{
	const bool has_link = cfi->machine->link != cfi->machine->pc;

	/*
	 * Where arm64's signal return has rules at all, they skip the function that was
	 * interrupted.
	 */
	if ((has_link && cfi->image->bytes &&
	     opimg_draft_signal_return(draft, cfi->image, address)) ||
	    opimg_draft_from_cfi(draft, cfi->eh_frame, address) ||
	    opimg_draft_from_cfi(draft, debug_frame_of(&cfi->own, cfi->image), address) ||
	    opimg_draft_stub(draft, cfi->image, address) ||
	    opimg_draft_signal_return(draft, cfi->image, address) ||
	    opimg_draft_from_cfi(draft, separate_debug_frame(cfi), address))
		return;
	if (is_entry_code(cfi, address))
		draft->flags = OPIMG_RULE_ROOT;
	else if (!opimg_draft_edge(draft, cfi->image, address))
		draft->flags = OPIMG_RULE_NONE;
}

void opimg_cfi_find(struct opimg_cfi *cfi, uint64_t offset, struct opimg_row *row)
{
	struct opimg_draft draft;
	uint64_t address = 0;
	const bool is_code = cfi->machine && opimg_address(cfi->image, offset, &address);

	/* The arrays are large, and are filled as they are counted. */
	memset(&draft, 0, offsetof(struct opimg_draft, saved));
	draft.machine = cfi->machine;
	draft.nr_saved = draft.nr_ops = 0;
	draft.start = address;
	draft.end = address + 1;
	if (is_code)
		draft_rule(cfi, address, &draft);
	else
		draft.flags = OPIMG_RULE_NONE;
	opimg_draft_finish(&draft, &row->room);

	const uint64_t before = OP_MIN(address - draft.start, offset);

	row->start = offset - before;
	row->size = before + OP_MIN(draft.end - address, UINT32_MAX);
}
