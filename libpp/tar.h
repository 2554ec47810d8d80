/*
 * Tar files. A member is a header of 512 bytes and its content, padded to 512. Two blocks of zeros
 * end the file. Numbers are octal text, or big-endian after a byte of 0x80 if they would not fit.
 *
 * We write GNU's form, where a member of type 'L' holds the long name of the next. We also read
 * ustar's prefix, and the path and size in pax's members of type 'x'. There are only files and
 * folders: with no link, no member can lead out of the folder that it is unpacked in.
 */
#ifndef LIBPP_TAR_H
#define LIBPP_TAR_H

#include <limits.h>
#include <sys/stat.h>

#include <opscope/error.h>

#include "libpp/stream.h"

#define PP_TAR_BLOCK 512
#define PP_TAR_MAX_MEMBERS 1000000
#define PP_TAR_MAX_GIB 64
#define PP_TAR_MAX_BYTES ((uint64_t)PP_TAR_MAX_GIB << 30)

struct pp_tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
	char type, link[100], magic[8], user[32], group[32], major[8], minor[8];
	char prefix[155], unused[12];
};
_Static_assert(sizeof(struct pp_tar_header) == PP_TAR_BLOCK, "a header is one block");

uint64_t pp_tar_checksum(const struct pp_tar_header *header);

static inline size_t pp_tar_padding(uint64_t size)
{
	return (size_t)(-size % PP_TAR_BLOCK);
}

/* Adds the file or folder @name under @dir_fd. These two give 0 or a negative errno. */
int pp_tar_add(struct pp_stream *out, int dir_fd, const char *name, const struct stat *st);
int pp_tar_finish(struct pp_stream *out);

/* Into the empty folder at @dir_fd, as private files. The message does not name the tar. */
int pp_tar_unpack(int fd, int dir_fd, struct op_error *err);
bool pp_tar_begins_with(int fd, const char *name);

#endif
