/*
 * The inside of an image. libelf reads the headers. It would load each table whole, which for a
 * browser is hundreds of megabytes, so tables are read through a small window instead.
 */
#ifndef LIBIMAGE_ELF_H
#define LIBIMAGE_ELF_H

#include <gelf.h>
#include <limits.h>

#include <opscope/buf.h>
#include <opscope/vec.h>

#include "libimage/image.h"

/* A part of the file, and the address that it was linked at. */
struct opimg_extent {
	uint64_t offset, size, address;
};

struct opimg_section {
	const char *name;
	GElf_Shdr header;
};

struct opimg {
	int fd; /* -1 if it is in memory */
	bool owns_fd;
	uint8_t *bytes;
	uint64_t size;

	Elf *elf;
	unsigned int machine;
	bool is_64, big_endian;
	OP_VEC(struct opimg_extent) segments; /* loadable ones, by offset, and apart */
	OP_VEC(struct opimg_section) sections;
	struct opimg_extent eh_frame_hdr, dynamic;
	struct opimg_extent code; /* the first executable segment */

	char build_id[2 * OPIMG_MAX_BUILD_ID + 1];
	char debug_link[NAME_MAX + 1];
	uint32_t debug_crc;
};

/* Takes @bytes, which were allocated, even if it fails. */
int opimg_open_memory(struct opimg **image, uint8_t *bytes, size_t size, struct op_error *err);

/* Gives the size read, which is short at the end of the file and after an error. */
size_t opimg_read(const struct opimg *image, void *bytes, size_t size, uint64_t offset);

/* These find only sections that have content in the file. */
const struct opimg_section *opimg_section_named(const struct opimg *image, const char *name);
const struct opimg_section *opimg_section_typed(const struct opimg *image, uint32_t type);
const struct opimg_section *opimg_section_at(const struct opimg *image, size_t index);

/* Empty for NULL. */
struct opimg_extent opimg_extent_of(const struct opimg_section *section);

/* From @address to the end of its segment; empty if it is in none. */
struct opimg_extent opimg_extent_from(const struct opimg *image, uint64_t address);

/* For a file without section headers. Both are empty if it has no dynamic symbols. */
void opimg_find_dynamic_symbols(const struct opimg *image, struct opimg_extent *symbols,
				struct opimg_extent *strings);

/* An unsigned number of 1, 2, 4 or 8 bytes, in the image's byte order. */
static inline uint64_t opimg_load(const struct opimg *image, const uint8_t *bytes, size_t width)
{
	uint64_t value = 0;

	memcpy(&value, bytes, width);
	return image->big_endian ? be64toh(value) >> (64 - 8 * width) : le64toh(value);
}

/* As opimg_load(), from a cursor; 0 past its end. */
static inline uint64_t opimg_get(const struct opimg *image, struct op_cursor *in, size_t width)
{
	const uint8_t *bytes = op_get_bytes(in, width);

	return bytes ? opimg_load(image, bytes, width) : 0;
}

/* The size of an Elf32_@type or Elf64_@type, whichever the image has, and a member of one. */
#define opimg_sizeof(image, type) ((image)->is_64 ? sizeof(Elf64_##type) : sizeof(Elf32_##type))
#define opimg_member(image, bytes, type, member)                               \
	((image)->is_64 ? opimg_member_of_(image, bytes, Elf64_##type, member) \
			: opimg_member_of_(image, bytes, Elf32_##type, member))
#define opimg_member_of_(image, bytes, type, member) \
	opimg_load(image, (bytes) + offsetof(type, member), sizeof(((type *)0)->member))

#define OPIMG_WINDOW_SIZE 16384

/* A view of an extent that holds only a little of it at a time. */
struct opimg_window {
	const struct opimg *image;
	struct opimg_extent extent;
	size_t step; /* the least that one read fetches */
	uint64_t first;
	size_t held;
	uint8_t bytes[OPIMG_WINDOW_SIZE];
};

/* How a window will be used, which sets its step. */
enum opimg_access {
	OPIMG_RANDOM = 512,
	OPIMG_IN_ORDER = OPIMG_WINDOW_SIZE,
};

void opimg_window_open(struct opimg_window *window, const struct opimg *image,
		       struct opimg_extent extent, enum opimg_access access);

/* Bytes from @position in the extent on: at least @wanted, unless it or the window is too small. */
struct op_cursor opimg_peek(struct opimg_window *window, uint64_t position, size_t wanted);

/* Entry @index of a table, or NULL past its end. */
const uint8_t *opimg_entry(struct opimg_window *window, uint64_t index, size_t size);

/* Copies a string out of a string table. One that lacks its NUL reads as "". */
void opimg_text(struct opimg_window *window, uint64_t position, char text[OPIMG_MAX_NAME + 1]);

#endif
