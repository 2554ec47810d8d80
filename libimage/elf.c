#include "libimage/elf.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "libop/note.h"

/* Linked programs have a few dozen of each. */
#define MAX_HEADERS 65535
#define MAX_NOTES 4096

size_t opimg_read(const struct opimg *image, void *bytes, size_t size, uint64_t offset)
{
	if (offset >= image->size)
		return 0;
	size = OP_MIN(size, image->size - offset);
	if (image->bytes) {
		memcpy(bytes, image->bytes + offset, size);
		return size;
	}

	ssize_t got = op_read_at(image->fd, bytes, size, offset);

	return got < 0 ? 0 : (size_t)got;
}

const struct opimg_section *opimg_section_at(const struct opimg *image, size_t index)
{
	if (index >= image->sections.count)
		return NULL;

	const struct opimg_section *section = &image->sections.at[index];

	return section->header.sh_type != SHT_NOBITS && section->header.sh_size ? section : NULL;
}

const struct opimg_section *opimg_section_named(const struct opimg *image, const char *name)
{
	for (size_t i = 0; i < image->sections.count; i++)
		if (strcmp(image->sections.at[i].name, name) == 0)
			return opimg_section_at(image, i);
	return NULL;
}

const struct opimg_section *opimg_section_typed(const struct opimg *image, uint32_t type)
{
	for (size_t i = 0; i < image->sections.count; i++)
		if (image->sections.at[i].header.sh_type == type)
			return opimg_section_at(image, i);
	return NULL;
}

struct opimg_extent opimg_extent_of(const struct opimg_section *section)
{
	if (!section)
		return (struct opimg_extent){ 0 };
	return (struct opimg_extent){ section->header.sh_offset, section->header.sh_size,
				      section->header.sh_addr };
}

struct opimg_extent opimg_extent_from(const struct opimg *image, uint64_t address)
{
	op_vec_each(segment, &image->segments) {
		uint64_t skip = address - segment->address;

		if (skip < segment->size)
			return (struct opimg_extent){ segment->offset + skip, segment->size - skip,
						      address };
	}
	return (struct opimg_extent){ 0 };
}

bool opimg_address(const struct opimg *image, uint64_t offset, uint64_t *address)
{
	op_vec_each(segment, &image->segments) {
		if (offset - segment->offset < segment->size) {
			*address = segment->address + (offset - segment->offset);
			return true;
		}
	}
	return false;
}

const char *opimg_debug_link(const struct opimg *image)
{
	return image->debug_link;
}

static void read_build_id(struct opimg *image, uint64_t offset, uint64_t size, uint64_t align)
{
	uint8_t bytes[MAX_NOTES];
	struct op_notes notes = { .bytes = bytes,
				  .align = align == 8 ? 8 : 4,
				  .big_endian = image->big_endian };

	if (image->build_id[0])
		return;
	notes.size = opimg_read(image, bytes, OP_MIN(size, sizeof(bytes)), offset);
	op_notes_build_id(&notes, image->build_id, sizeof(image->build_id));
}

/* The section holds a file name, a NUL, padding to a multiple of four, and the file's CRC-32. */
static void read_debug_link(struct opimg *image)
{
	struct opimg_extent link = opimg_extent_of(opimg_section_named(image, ".gnu_debuglink"));
	uint8_t bytes[NAME_MAX + 1 + 4];
	size_t size = opimg_read(image, bytes, OP_MIN(link.size, sizeof(bytes)), link.offset);
	size_t length = strnlen((const char *)bytes, size);
	size_t crc_at = (length + 4) & ~(size_t)3;

	if (crc_at + 4 > size || memchr(bytes, '/', length))
		return;
	memcpy(image->debug_link, bytes, length + 1);
	image->debug_crc = (uint32_t)opimg_load(image, bytes + crc_at, 4);
}

static int read_sections(struct opimg *image)
{
	size_t count, names;

	if (elf_getshdrnum(image->elf, &count) < 0 || count > MAX_HEADERS ||
	    elf_getshdrstrndx(image->elf, &names) < 0)
		return 0;
	for (size_t i = 0; i < count; i++) {
		struct opimg_section section;
		const GElf_Shdr *header = &section.header;

		if (!gelf_getshdr(elf_getscn(image->elf, i), &section.header))
			break;
		section.name = elf_strptr(image->elf, names, header->sh_name) ?: "";
		if (op_vec_push(&image->sections, section) < 0)
			return -ENOMEM;
		if (header->sh_type == SHT_NOTE)
			read_build_id(image, header->sh_offset, header->sh_size,
				      header->sh_addralign);
	}
	return 0;
}

static int compare_offsets(const void *a, const void *b)
{
	const struct opimg_extent *left = a, *right = b;

	return OP_COMPARE(left->offset, right->offset) ?: OP_COMPARE(left->size, right->size);
}

/* Gives each offset one address: where segments overlap in the file, the later one has it. */
static void separate_segments(struct opimg *image)
{
	struct opimg_extent *at = image->segments.at;

	op_vec_sort(&image->segments, compare_offsets);
	for (size_t i = 1; i < image->segments.count; i++)
		at[i - 1].size = OP_MIN(at[i - 1].size, at[i].offset - at[i - 1].offset);
}

static int read_segments(struct opimg *image)
{
	size_t count;
	GElf_Phdr header;

	if (elf_getphdrnum(image->elf, &count) < 0 || count > MAX_HEADERS)
		return 0;
	for (int i = 0; i < (int)count && gelf_getphdr(image->elf, i, &header); i++) {
		struct opimg_extent extent = { header.p_offset, header.p_filesz, header.p_vaddr };

		if (extent.offset + extent.size <= extent.offset ||
		    extent.address + extent.size < extent.address)
			continue;
		if (header.p_type == PT_LOAD && op_vec_push(&image->segments, extent) < 0)
			return -ENOMEM;
		if (header.p_type == PT_LOAD && (header.p_flags & PF_X) && !image->code.size)
			image->code = extent;
		if (header.p_type == PT_GNU_EH_FRAME)
			image->eh_frame_hdr = extent;
		if (header.p_type == PT_DYNAMIC)
			image->dynamic = extent;
		if (header.p_type == PT_NOTE)
			read_build_id(image, extent.offset, extent.size, header.p_align);
	}
	separate_segments(image);
	return 0;
}

static int read_headers(struct opimg *image)
{
	GElf_Ehdr header;

	elf_version(EV_CURRENT);
	image->elf = image->bytes ? elf_memory((char *)image->bytes, image->size)
				  : elf_begin(image->fd, ELF_C_READ, NULL);
	if (elf_kind(image->elf) != ELF_K_ELF || !gelf_getehdr(image->elf, &header))
		return 0;
	image->machine = header.e_machine;
	image->is_64 = header.e_ident[EI_CLASS] == ELFCLASS64;
	image->big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
	if (read_sections(image) < 0 || read_segments(image) < 0)
		return -ENOMEM;
	read_debug_link(image);
	return 0;
}

static int open_content(struct opimg **image, int fd, uint8_t *bytes, uint64_t size,
			struct op_error *err)
{
	OP_AUTO(opimg_drop) struct opimg *opened = malloc(sizeof(*opened));

	if (!opened) {
		free(bytes);
		return op_nomem(err);
	}
	*opened = (struct opimg){ .fd = fd, .bytes = bytes, .size = size };
	if (read_headers(opened) < 0)
		return op_nomem(err);
	*image = op_take(&opened);
	return 0;
}

int opimg_open(struct opimg **image, int fd, struct op_error *err)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return op_fail_errno(err, "cannot examine the file");
	if (!S_ISREG(st.st_mode))
		return op_fail(err, EINVAL, "it is not a regular file");
	return open_content(image, fd, NULL, (uint64_t)st.st_size, err);
}

int opimg_open_memory(struct opimg **image, uint8_t *bytes, size_t size, struct op_error *err)
{
	return open_content(image, -1, bytes, size, err);
}

int opimg_open_vdso(struct opimg **image, struct op_error *err)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	if (!header)
		return op_fail(err, ENOENT, "this kernel provides no vdso");

	/* The whole file is mapped, and its section headers come last. */
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	uint8_t *copy = malloc(size);

	if (!copy)
		return op_nomem(err);
	return opimg_open_memory(image, memcpy(copy, header, size), size, err);
}

void opimg_close(struct opimg *image)
{
	if (!image)
		return;
	elf_end(image->elf);
	if (image->owns_fd)
		op_close(&image->fd);
	op_vec_free(&image->segments);
	op_vec_free(&image->sections);
	free(image->bytes);
	free(image);
}
