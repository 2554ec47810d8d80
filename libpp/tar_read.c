#include <sys/statvfs.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libpp/scratch.h"
#include "libpp/tar.h"

#define MAX_EXTENSION (16 << 10)
#define MAX_TRAILER (16 << 20)
#define NO_NUMBER UINT64_MAX
#define MORE_ROOM "set TMPDIR to a folder with more room"

struct member {
	char name[PATH_MAX];
	char type;
	uint64_t size, mtime;
};

struct unpacking {
	struct pp_stream in;
	uint64_t nr_headers, bytes;
	struct op_error *err;
};

static int fail_to_read(const struct unpacking *tar, int code)
{
	if (code != ENODATA && code != EBADMSG)
		return op_fail(tar->err, code, "%s", strerror(code));
	return op_fail(tar->err, code, "it is %s; copy it again",
		       code == ENODATA ? "cut short" : "damaged");
}

static int read_bytes(struct unpacking *tar, void *bytes, size_t size)
{
	const ssize_t got = pp_stream_read(&tar->in, bytes, size);

	return got == (ssize_t)size ? 0 : fail_to_read(tar, got < 0 ? (int)-got : ENODATA);
}

static uint64_t number_in(const char *field, size_t width)
{
	uint64_t value = 0;
	size_t at = 0;

	if ((uint8_t)field[0] == 0x80) {
		while (++at < width && !(value >> 55))
			value = value << 8 | (uint8_t)field[at];
		return at == width ? value : NO_NUMBER;
	}
	while (at < width && field[at] == ' ')
		at++;
	for (; at < width && field[at] >= '0' && field[at] <= '7'; at++)
		value = value << 3 | (uint64_t)(field[at] - '0');
	return at == width || !field[at] || field[at] == ' ' ? value : NO_NUMBER;
}

static int not_a_tar(const struct unpacking *tar)
{
	return op_fail(tar->err, EINVAL,
		       "it is not a tar file, plain or compressed with gzip or zstd; name what "
		       "'oparchive -o' made");
}

/* Gives 1, or 0 at the end. */
static int read_header(struct unpacking *tar, struct pp_tar_header *header)
{
	static const struct pp_tar_header end;
	const ssize_t got = pp_stream_read(&tar->in, header, sizeof(*header));

	if (got < 0)
		return fail_to_read(tar, (int)-got);
	if (got < PP_TAR_BLOCK)
		return tar->nr_headers ? fail_to_read(tar, ENODATA) : not_a_tar(tar);
	if (memcmp(header, &end, sizeof(end)) == 0)
		return 0;
	if (number_in(header->checksum, sizeof(header->checksum)) != pp_tar_checksum(header))
		return tar->nr_headers ? fail_to_read(tar, EBADMSG) : not_a_tar(tar);
	/* A member may have a header of its own for its name. */
	if (++tar->nr_headers > 2 * (uint64_t)PP_TAR_MAX_MEMBERS)
		return op_fail(tar->err, EFBIG, "it has more than the limit of %d members",
			       PP_TAR_MAX_MEMBERS);
	return 1;
}

/* Each record is "LENGTH KEY=VALUE\n". */
static bool take_pax_records(struct member *member, char *text, size_t size)
{
	for (char *const end = text + size; text < end;) {
		char *key;
		const unsigned long length = strtoul(text, &key, 10);

		if (*key++ != ' ' || length > (size_t)(end - text) || text + length <= key)
			return false;
		text += length;
		text[-1] = '\0';
		if (op_starts_with(key, "GNU.sparse.") ||
		    (op_starts_with(key, "path=") &&
		     !op_copy_text(member->name, sizeof(member->name), key + strlen("path="))) ||
		    (op_starts_with(key, "size=") &&
		     !op_parse_uint(key + strlen("size="), &member->size)))
			return false;
	}
	return true;
}

static int read_extension(struct unpacking *tar, struct member *member, char type, uint64_t size)
{
	char text[MAX_EXTENSION + PP_TAR_BLOCK];

	if (size > MAX_EXTENSION)
		return op_fail(tar->err, EFBIG,
			       "a member has more than the limit of %d KiB of extensions; unpack "
			       "it with tar, and name the folder",
			       MAX_EXTENSION >> 10);
	if (read_bytes(tar, text, size + pp_tar_padding(size)) < 0)
		return op_failure(tar->err->code);
	text[size] = '\0';
	if ((type == 'L' && !op_copy_text(member->name, sizeof(member->name), text)) ||
	    (type == 'x' && !take_pax_records(member, text, size)))
		return fail_to_read(tar, EBADMSG);
	return 0;
}

/* Gives 1, or 0 at the end. */
static int next_member(struct unpacking *tar, struct member *member)
{
	struct pp_tar_header header;
	uint64_t size;

	*member = (struct member){ .size = NO_NUMBER };
	for (;;) {
		const int rc = read_header(tar, &header);

		if (rc <= 0)
			return rc;
		size = number_in(header.size, sizeof(header.size));
		if (!header.type || !strchr("LKxg", header.type))
			break;
		if (read_extension(tar, member, header.type, size) < 0)
			return op_failure(tar->err->code);
	}

	const bool has_prefix =
		memcmp(header.magic, "ustar", sizeof("ustar")) == 0 && header.prefix[0];

	if (!member->name[0])
		op_path(member->name, "%.*s%s%.*s", has_prefix ? (int)sizeof(header.prefix) : 0,
			header.prefix, has_prefix ? "/" : "", (int)sizeof(header.name),
			header.name);
	member->type = (char)(header.type ?: '0');
	member->mtime = number_in(header.mtime, sizeof(header.mtime));
	if (member->size == NO_NUMBER)
		member->size = size;
	return member->size == NO_NUMBER ? fail_to_read(tar, EBADMSG) : 1;
}

static int check_member(struct unpacking *tar, const struct member *member, int dir_fd)
{
	struct statvfs disk;

	if (!pp_stays_inside(member->name))
		return op_fail(tar->err, EINVAL,
			       "its member %.400s is absolute, has '..' or lies more than %d deep",
			       member->name, PP_MAX_DEPTH);
	if (member->type != '0' && member->type != '5')
		return op_fail(tar->err, EINVAL,
			       "its member %.400s is a link or a special file; an archive has only "
			       "files and folders",
			       member->name);
	if (member->size > PP_TAR_MAX_BYTES - tar->bytes)
		return op_fail(tar->err, EFBIG,
			       "it holds more than the limit of %d GiB; unpack it with tar, and "
			       "name the folder",
			       PP_TAR_MAX_GIB);
	tar->bytes += member->size;
	if (fstatvfs(dir_fd, &disk) == 0 && disk.f_blocks && disk.f_frsize &&
	    member->size / disk.f_frsize > disk.f_bavail)
		return op_fail(tar->err, ENOSPC, "there is no room for %.400s; " MORE_ROOM,
			       member->name);
	return 0;
}

static int fail_to_unpack(const struct unpacking *tar, const struct member *member, int code)
{
	return op_fail(tar->err, code, "cannot unpack %.400s: %s%s", member->name, strerror(code),
		       code == ENOSPC || code == EDQUOT ? "; " MORE_ROOM : "");
}

static int unpack_file(struct unpacking *tar, const struct member *member, int dir_fd)
{
	OP_AUTO_FD int fd = pp_create_inside(dir_fd, member->name);
	const struct timespec mtime = { .tv_sec = (time_t)member->mtime };
	char bytes[64 << 10];

	if (fd < 0)
		return fail_to_unpack(tar, member, -fd);
	for (uint64_t at = 0; at < member->size; at += sizeof(bytes)) {
		const size_t step = OP_MIN(sizeof(bytes), member->size - at);

		if (read_bytes(tar, bytes, step + pp_tar_padding(step)) < 0)
			return op_failure(tar->err->code);
		if (op_write_all(fd, bytes, step) < 0)
			return fail_to_unpack(tar, member, errno);
	}
	futimens(fd, (struct timespec[]){ mtime, mtime });
	return 0;
}

/* The compression's checksum comes last. */
static int read_trailer(struct unpacking *tar)
{
	char bytes[16 << 10];

	for (size_t size = 0; size < MAX_TRAILER; size += sizeof(bytes)) {
		const ssize_t got = pp_stream_read(&tar->in, bytes, sizeof(bytes));

		if (got < (ssize_t)sizeof(bytes))
			return got < 0 ? fail_to_read(tar, (int)-got) : 0;
	}
	return op_fail(tar->err, EFBIG,
		       "more than the limit of %d MiB follows its end; unpack it with tar, and "
		       "name the folder",
		       MAX_TRAILER >> 20);
}

static int unpack_members(struct unpacking *tar, int dir_fd)
{
	struct member member;
	int rc;

	for (int count = 0; (rc = next_member(tar, &member)) > 0; count++) {
		if (count == PP_TAR_MAX_MEMBERS)
			return op_fail(tar->err, EFBIG, "it has more than the limit of %d members",
				       PP_TAR_MAX_MEMBERS);
		if (check_member(tar, &member, dir_fd) < 0 ||
		    (member.type == '0' && unpack_file(tar, &member, dir_fd) < 0))
			return op_failure(tar->err->code);
	}
	return rc ?: read_trailer(tar);
}

int pp_tar_unpack(int fd, int dir_fd, struct op_error *err)
{
	struct unpacking tar = { .err = err };
	int rc = pp_stream_read_from(&tar.in, fd);

	rc = rc < 0 ? fail_to_read(&tar, -rc) : unpack_members(&tar, dir_fd);
	pp_stream_free(&tar.in);
	return rc;
}

bool pp_tar_begins_with(int fd, const char *name)
{
	struct op_error ignored;
	struct unpacking tar = { .err = &ignored };
	struct member member;
	const bool begins = pp_stream_read_from(&tar.in, fd) == 0 &&
			    next_member(&tar, &member) > 0 && strcmp(member.name, name) == 0;

	pp_stream_free(&tar.in);
	return begins;
}
