#include "libimage/layout.h"

#include <elf.h>

#include <opscope/file.h>

#define SMALLEST_PAGE UINT64_C(4096)

static uint64_t load(const uint8_t *ident, const uint8_t *bytes, size_t width)
{
	uint64_t value = 0;

	for (size_t i = 0; i < width; i++)
		value = value << 8 | bytes[ident[EI_DATA] == ELFDATA2MSB ? i : width - 1 - i];
	return value;
}

/* A member of an Elf32_@type or Elf64_@type, whichever @ident says. */
#define member_of(ident, bytes, type, name) \
	load(ident, (bytes) + offsetof(type, name), sizeof(((type *)0)->name))
#define member(ident, bytes, type, name)                                               \
	((ident)[EI_CLASS] == ELFCLASS64 ? member_of(ident, bytes, Elf64_##type, name) \
					 : member_of(ident, bytes, Elf32_##type, name))

static void add_load(struct opimg_layout *layout, const uint8_t *header, const uint8_t *entry,
		     bool *has_code)
{
	const uint64_t offset = member(header, entry, Phdr, p_offset);
	const uint64_t address = member(header, entry, Phdr, p_vaddr);
	const uint64_t end = address + member(header, entry, Phdr, p_memsz);

	layout->start = OP_MIN(layout->start, address & -SMALLEST_PAGE);
	layout->end = OP_MAX(layout->end, end);
	if (!*has_code && (member(header, entry, Phdr, p_flags) & PF_X)) {
		layout->code_origin = address - offset;
		*has_code = true;
	}
	layout->loads[layout->nr_loads].offset = offset;
	layout->loads[layout->nr_loads].address = address;
	layout->loads[layout->nr_loads++].size = member(header, entry, Phdr, p_filesz);
}

bool opimg_layout_read(struct opimg_layout *layout, int fd)
{
	uint8_t header[sizeof(Elf64_Ehdr)], entry[sizeof(Elf64_Phdr)];
	bool has_code = false;

	if (op_read_at(fd, header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header, ELFMAG, SELFMAG) != 0)
		return false;

	const size_t size = header[EI_CLASS] == ELFCLASS64 ? sizeof(entry) : sizeof(Elf32_Phdr);
	const uint64_t table = member(header, header, Ehdr, e_phoff);
	const uint64_t count = member(header, header, Ehdr, e_phnum);

	*layout = (struct opimg_layout){
		.start = UINT64_MAX,
		.mode_bits = member(header, header, Ehdr, e_machine) == EM_ARM,
	};
	for (uint64_t i = 0; i < count && layout->nr_loads < OPIMG_MAX_LOADS; i++) {
		if (op_read_at(fd, entry, size, table + i * size) != (ssize_t)size)
			return false;
		if (member(header, entry, Phdr, p_type) == PT_LOAD)
			add_load(layout, header, entry, &has_code);
	}
	return has_code && layout->start < layout->end;
}

bool opimg_layout_offset(const struct opimg_layout *layout, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < layout->nr_loads; i++) {
		if (address - layout->loads[i].address < layout->loads[i].size) {
			*offset = layout->loads[i].offset + (address - layout->loads[i].address);
			return true;
		}
	}
	return false;
}
