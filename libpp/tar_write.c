#include <fcntl.h>
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libpp/tar.h"

static const char zeros[2 * PP_TAR_BLOCK];

uint64_t pp_tar_checksum(const struct pp_tar_header *header)
{
	struct pp_tar_header blanked = *header;
	uint64_t sum = 0;

	memset(blanked.checksum, ' ', sizeof(blanked.checksum));
	for (size_t i = 0; i < sizeof(blanked); i++)
		sum += ((const uint8_t *)&blanked)[i];
	return sum;
}

static void put_number(char *field, size_t width, uint64_t value)
{
	if (value >> 3 * (width - 1)) {
		for (size_t i = width - 1; i; i--, value >>= 8)
			field[i] = (char)(value & 0xff);
		field[0] = (char)0x80;
		return;
	}
	for (size_t i = width - 1; i--; value >>= 3)
		field[i] = (char)('0' + (value & 7));
}

static int put_header(struct pp_stream *out, char type, const char *name, uint64_t size,
		      time_t mtime)
{
	struct pp_tar_header header = { .type = type, .magic = "ustar  " };

	op_copy_text(header.name, sizeof(header.name), name);
	put_number(header.mode, sizeof(header.mode), type == '5' ? 0700 : 0600);
	put_number(header.uid, sizeof(header.uid), geteuid());
	put_number(header.gid, sizeof(header.gid), getegid());
	put_number(header.size, sizeof(header.size), size);
	put_number(header.mtime, sizeof(header.mtime), (uint64_t)OP_MAX(mtime, 0));
	put_number(header.checksum, sizeof(header.checksum), pp_tar_checksum(&header));
	return pp_stream_write(out, &header, sizeof(header));
}

static int put_long_name(struct pp_stream *out, const char *name)
{
	const size_t size = strlen(name) + 1;

	if (size <= sizeof((struct pp_tar_header){ 0 }.name))
		return 0;

	const int rc =
		put_header(out, 'L', "././@LongLink", size, 0) ?: pp_stream_write(out, name, size);

	return rc ?: pp_stream_write(out, zeros, pp_tar_padding(size));
}

static int put_content(struct pp_stream *out, int dir_fd, const char *name, uint64_t size)
{
	OP_AUTO_FD int fd = op_open_regular(dir_fd, name, O_NOFOLLOW);
	char bytes[64 << 10];
	int rc = OP_MIN(fd, 0);

	for (uint64_t at = 0; rc == 0 && at < size; at += sizeof(bytes)) {
		const size_t step = OP_MIN(sizeof(bytes), size - at);

		rc = op_read_at(fd, bytes, step, at) == (ssize_t)step
			     ? pp_stream_write(out, bytes, step)
			     : -EIO;
	}
	return rc ?: pp_stream_write(out, zeros, pp_tar_padding(size));
}

int pp_tar_add(struct pp_stream *out, int dir_fd, const char *name, const struct stat *st)
{
	const uint64_t size = (uint64_t)st->st_size;
	const int rc = put_long_name(out, name);

	if (rc < 0 || S_ISDIR(st->st_mode))
		return rc ?: put_header(out, '5', name, 0, st->st_mtime);
	return put_header(out, '0', name, size, st->st_mtime)
		       ?: put_content(out, dir_fd, name, size);
}

int pp_tar_finish(struct pp_stream *out)
{
	return pp_stream_write(out, zeros, sizeof(zeros)) ?: pp_stream_finish(out);
}
