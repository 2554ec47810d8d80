#include "libpp/stream.h"

#include <fcntl.h>

#include <opscope/file.h>

#define BUFFER_SIZE (128 << 10)
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"

static int open_gz(struct pp_stream *stream, const char *mode)
{
	OP_AUTO_FD int fd = fcntl(stream->fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return op_failure(errno);
	stream->gz = gzdopen(fd, mode);
	if (!stream->gz)
		return -ENOMEM;
	op_take_fd(&fd);
	return gzbuffer(stream->gz, BUFFER_SIZE);
}

static int failure_of(int gz_status)
{
	switch (gz_status) {
	case Z_OK:
		return 0;
	case Z_ERRNO:
		return op_failure(errno);
	case Z_MEM_ERROR:
		return -ENOMEM;
	case Z_BUF_ERROR:
		return -ENODATA;
	default:
		return -EBADMSG;
	}
}

static int gz_failure(const struct pp_stream *stream)
{
	int status;

	gzerror(stream->gz, &status);
	return failure_of(status);
}

int pp_stream_read_from(struct pp_stream *stream, int fd)
{
	char magic[sizeof(ZSTD_MAGIC) - 1] = "";

	*stream = (struct pp_stream){ .fd = fd };
	if (op_read_at(fd, magic, sizeof(magic), 0) < 0)
		return op_failure(errno);
	if (memcmp(magic, ZSTD_MAGIC, sizeof(magic)) != 0)
		return open_gz(stream, "r");
	stream->unpacker = ZSTD_createDCtx();
	stream->buffer = malloc(BUFFER_SIZE);
	return stream->unpacker && stream->buffer ? 0 : -ENOMEM;
}

static ssize_t read_zstd(struct pp_stream *stream, ZSTD_outBuffer *out)
{
	ZSTD_inBuffer *in = &stream->in;

	while (out->pos < out->size) {
		const size_t before = out->pos;

		if (in->pos == in->size) {
			const ssize_t got =
				TEMP_FAILURE_RETRY(read(stream->fd, stream->buffer, BUFFER_SIZE));

			if (got < 0)
				return op_failure(errno);
			if (got == 0 && !stream->is_in_frame)
				break;
			*in = (ZSTD_inBuffer){ stream->buffer, (size_t)got, 0 };
		}

		const size_t wanted = ZSTD_decompressStream(stream->unpacker, out, in);

		if (ZSTD_isError(wanted))
			return -EBADMSG;
		stream->is_in_frame = wanted;
		if (wanted && !in->size && out->pos == before)
			return -ENODATA;
	}
	return (ssize_t)out->pos;
}

ssize_t pp_stream_read(struct pp_stream *stream, void *bytes, size_t size)
{
	if (!stream->gz)
		return read_zstd(stream, &(ZSTD_outBuffer){ bytes, size, 0 });

	const size_t got = gzfread(bytes, 1, size, stream->gz);

	return (got < size ? gz_failure(stream) : 0) ?: (ssize_t)got;
}

int pp_stream_write_to(struct pp_stream *stream, int fd, enum pp_compression compression)
{
	*stream = (struct pp_stream){ .fd = fd };
	if (compression != PP_ZSTD)
		return open_gz(stream, compression == PP_GZIP ? "w" : "wT");
	stream->packer = ZSTD_createCCtx();
	stream->buffer = malloc(BUFFER_SIZE);
	if (!stream->packer || !stream->buffer)
		return -ENOMEM;
	ZSTD_CCtx_setParameter(stream->packer, ZSTD_c_checksumFlag, 1);
	return 0;
}

static int write_zstd(struct pp_stream *stream, ZSTD_inBuffer *in, ZSTD_EndDirective directive)
{
	size_t pending;

	do {
		ZSTD_outBuffer out = { stream->buffer, BUFFER_SIZE, 0 };

		pending = ZSTD_compressStream2(stream->packer, &out, in, directive);
		if (ZSTD_isError(pending))
			return -ENOMEM;
		if (op_write_all(stream->fd, out.dst, out.pos) < 0)
			return op_failure(errno);
	} while (directive == ZSTD_e_end ? pending != 0 : in->pos < in->size);
	return 0;
}

int pp_stream_write(struct pp_stream *stream, const void *bytes, size_t size)
{
	if (!stream->gz)
		return write_zstd(stream, &(ZSTD_inBuffer){ bytes, size, 0 }, ZSTD_e_continue);
	return gzfwrite(bytes, 1, size, stream->gz) < size ? gz_failure(stream) ?: -EIO : 0;
}

int pp_stream_finish(struct pp_stream *stream)
{
	if (!stream->gz)
		return write_zstd(stream, &(ZSTD_inBuffer){ 0 }, ZSTD_e_end);
	return failure_of(gzclose(op_take(&stream->gz)));
}

void pp_stream_free(struct pp_stream *stream)
{
	if (stream->gz)
		gzclose(stream->gz);
	ZSTD_freeCCtx(stream->packer);
	ZSTD_freeDCtx(stream->unpacker);
	free(stream->buffer);
	*stream = (struct pp_stream){ 0 };
}
