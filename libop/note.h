/* ELF notes, which binaries carry, and which sysfs shows for the kernel and its modules. */
#ifndef LIBOP_NOTE_H
#define LIBOP_NOTE_H

#include <opscope/base.h>

struct op_notes {
	const void *bytes;
	size_t size;
	size_t align; /* 4 or 8 */
	bool big_endian;
};

/* Puts the GNU build-id, in hex, into the @size bytes of @hex: "" if there is none that fits. */
void op_notes_build_id(const struct op_notes *notes, char *hex, size_t size);

#endif
