#include "import_input.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <iconv.h>
#include <zlib.h>

#include <opscope/file.h>

#define CHUNK (64 << 10)
/* Traces unpack to 10 to 40 times their size, and the most that gzip can do is 1032. */
#define MAX_RATIO 200
#define RATIO_GRACE (16 << 20)

struct zlib {
	__typeof__(inflateInit2_) *inflateInit2_;
	__typeof__(inflate) *inflate;
	__typeof__(inflateReset) *inflateReset;
	__typeof__(inflateEnd) *inflateEnd;
};

struct import_source {
	int fd;
	uint64_t offset, unpacked;
	bool is_packed, is_between_members, is_wide;
	struct zlib zlib;
	z_stream stream;
	iconv_t from_wide;
	size_t nr_bytes; /* read, and not yet converted */
	unsigned char packed[CHUNK];
	char bytes[CHUNK], text[2 * CHUNK];
};

void *import_load_library(const char *soname, const char *package, struct op_error *err)
{
	void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);

	if (!library)
		op_set_error(err, ENOENT, "%s; install the package %s", dlerror(), package);
	return library;
}

static int start_unpacking(struct import_source *source, struct op_error *err)
{
	void *library = import_load_library("libz.so.1", "zlib1g", err);
	struct zlib *zlib = &source->zlib;

	if (!library)
		return -ENOENT;
#define FIND(function) (zlib->function = dlsym(library, #function))
	if (!FIND(inflateInit2_) || !FIND(inflate) || !FIND(inflateReset) || !FIND(inflateEnd) ||
	    zlib->inflateInit2_(&source->stream, 16 + MAX_WBITS, ZLIB_VERSION, sizeof(z_stream)))
		return op_fail(err, ENOTSUP, "cannot start zlib; unpack the file first");
#undef FIND
	source->is_packed = true;
	return 0;
}

static size_t read_file(struct import_input *input, void *to, size_t room)
{
	const ssize_t size = op_read_at(input->source->fd, to, room, input->source->offset);

	if (size < 0)
		op_set_errno_error(&input->failure, "cannot read it");
	input->source->offset += (uint64_t)OP_MAX(size, 0);
	return (size_t)OP_MAX(size, 0);
}

static size_t unpack(struct import_input *input, void *to, size_t room)
{
	struct import_source *source = input->source;
	z_stream *stream = &source->stream;

	stream->next_out = to;
	stream->avail_out = (unsigned int)room;
	while (stream->avail_out && !input->is_damaged) {
		if (!stream->avail_in) {
			stream->next_in = source->packed;
			stream->avail_in = (unsigned int)read_file(input, source->packed, CHUNK);
		}
		/* Files may be joined, or padded. */
		if (source->is_between_members && (!stream->avail_in || !*stream->next_in))
			break;

		const int rc = source->zlib.inflate(stream, Z_NO_FLUSH);

		source->is_between_members = rc == Z_STREAM_END;
		if (rc == Z_STREAM_END)
			source->zlib.inflateReset(stream);
		else
			input->is_damaged = rc != Z_OK;
	}
	source->unpacked += room - stream->avail_out;
	if (source->unpacked > RATIO_GRACE &&
	    source->unpacked / MAX_RATIO > source->offset - stream->avail_in)
		op_set_error(&input->failure, EFBIG,
			     "it unpacks to over %d times its size, as no trace does; if you trust "
			     "it, unpack it first",
			     MAX_RATIO);
	return room - stream->avail_out;
}

static void read_bytes(struct import_input *input)
{
	struct import_source *source = input->source;

	source->nr_bytes += (source->is_packed ? unpack : read_file)(
		input, source->bytes + source->nr_bytes, CHUNK - source->nr_bytes);
}

/* Half a character waits for the next chunk. */
static void offer_bytes(struct import_input *input)
{
	struct import_source *source = input->source;
	char *from = source->bytes, *to = source->text;
	size_t room = sizeof(source->text);

	if (!source->is_wide) {
		input->at = source->bytes;
		input->end = source->bytes + source->nr_bytes;
		source->nr_bytes = 0;
		return;
	}
	if (iconv(source->from_wide, &from, &source->nr_bytes, &to, &room) == (size_t)-1 &&
	    errno == EILSEQ)
		op_set_error(&input->failure, EILSEQ, "it is broken UTF-16; save it as UTF-8");
	memmove(source->bytes, from, source->nr_bytes);
	input->at = source->text;
	input->end = to;
}

bool import_input_fill(struct import_input *input)
{
	if (input->failure.code)
		return false;
	read_bytes(input);
	offer_bytes(input);
	return input->at < input->end;
}

static const char *find_wide_encoding(const char *bytes, size_t size)
{
	if (size < 4)
		return NULL;
	if (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))
		return "UTF-16LE";
	if (memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1] && !bytes[2] && bytes[3]))
		return "UTF-16BE";
	return NULL;
}

int import_input_open(struct import_input *input, const char *path, struct op_error *err)
{
	struct import_source *source = calloc(1, sizeof(*source));
	char magic[2];

	*input = (struct import_input){ .source = source };
	if (!source)
		return op_nomem(err);
	if ((source->fd = op_open_regular(AT_FDCWD, path, 0)) < 0)
		return op_fail_errno(err, "cannot open it");
	if (op_read_at(source->fd, magic, 2, 0) == 2 && memcmp(magic, "\x1f\x8b", 2) == 0 &&
	    start_unpacking(source, err) < 0)
		return op_failure(err->code);
	read_bytes(input);

	const char *encoding = find_wide_encoding(source->bytes, source->nr_bytes);

	if (encoding && (intptr_t)(source->from_wide = iconv_open("UTF-8", encoding)) == -1)
		return op_fail_errno(err, "cannot convert from %s", encoding);
	source->is_wide = encoding;
	offer_bytes(input);
	if (input->end - input->at >= 3 && memcmp(input->at, "\xef\xbb\xbf", 3) == 0)
		input->at += 3;
	return 0;
}

void import_input_close(struct import_input *input)
{
	struct import_source *source = op_take(&input->source);

	if (!source)
		return;
	if (source->is_packed)
		source->zlib.inflateEnd(&source->stream);
	if (source->is_wide)
		iconv_close(source->from_wide);
	op_close(&source->fd);
	free(source);
}
