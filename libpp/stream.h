/* A file of bytes that may be compressed, read or written from start to end. */
#ifndef LIBPP_STREAM_H
#define LIBPP_STREAM_H

#include <zlib.h>
#include <zstd.h>

#include <opscope/base.h>

enum pp_compression {
	PP_UNCOMPRESSED,
	PP_GZIP,
	PP_ZSTD,
};

/* A zeroed one can be freed. It borrows its descriptor. */
struct pp_stream {
	int fd;
	gzFile gz; /* which also passes uncompressed bytes through */
	ZSTD_CCtx *packer;
	ZSTD_DCtx *unpacker;
	uint8_t *buffer;
	ZSTD_inBuffer in;
	bool is_in_frame;
};

/* All give a negative errno upon failure: EBADMSG for damage, and ENODATA if it is cut short. */

/* The content tells how it is compressed. */
int pp_stream_read_from(struct pp_stream *stream, int fd);
/* Gives the size read, which is short only at the end. */
ssize_t pp_stream_read(struct pp_stream *stream, void *bytes, size_t size);

int pp_stream_write_to(struct pp_stream *stream, int fd, enum pp_compression compression);
int pp_stream_write(struct pp_stream *stream, const void *bytes, size_t size);
int pp_stream_finish(struct pp_stream *stream);

void pp_stream_free(struct pp_stream *stream);

#endif
