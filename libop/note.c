#include "libop/note.h"

#include <elf.h>
#include <endian.h>

static uint64_t host_order(const struct op_notes *notes, uint32_t word)
{
	return notes->big_endian ? be32toh(word) : le32toh(word);
}

static uint64_t aligned(const struct op_notes *notes, uint64_t position)
{
	return (position + notes->align - 1) / notes->align * notes->align;
}

void op_notes_build_id(const struct op_notes *notes, char *hex, size_t size)
{
	const uint8_t *bytes = notes->bytes;
	Elf32_Nhdr header;

	hex[0] = '\0';
	for (uint64_t at = 0; at + sizeof(header) <= notes->size;) {
		memcpy(&header, bytes + at, sizeof(header));

		uint64_t owner = at + sizeof(header);
		uint64_t owner_size = host_order(notes, header.n_namesz);
		uint64_t id = aligned(notes, owner + owner_size);
		uint64_t id_size = host_order(notes, header.n_descsz);

		if (id + id_size > notes->size)
			return;
		if (host_order(notes, header.n_type) == NT_GNU_BUILD_ID && 2 * id_size < size &&
		    owner_size == sizeof(ELF_NOTE_GNU) &&
		    memcmp(bytes + owner, ELF_NOTE_GNU, owner_size) == 0) {
			for (size_t i = 0; i < id_size; i++)
				snprintf(hex + 2 * i, 3, "%02x", bytes[id + i]);
			return;
		}
		at = aligned(notes, id + id_size);
	}
}
