/* A text file as a stream of bytes: unpacked if it is gzipped, and in UTF-8 if it was in UTF-16. */
#ifndef EXT_GPU_IMPORT_INPUT_H
#define EXT_GPU_IMPORT_INPUT_H

#include <opscope/base.h>
#include <opscope/error.h>

struct import_input {
	const char *at, *end; /* what is ready to be taken */
	bool is_damaged;      /* the packed data ended early, or made no sense */
	struct op_error failure;
	struct import_source *source;
};

/* Close it either way. */
int import_input_open(struct import_input *input, const char *path, struct op_error *err);
void import_input_close(struct import_input *input);

/* Replaces what was ready. False at the end, or with @failure set. */
bool import_input_fill(struct import_input *input);

static inline int import_input_peek(struct import_input *input)
{
	return input->at < input->end || import_input_fill(input) ? (unsigned char)*input->at : EOF;
}

static inline int import_input_next(struct import_input *input)
{
	const int byte = import_input_peek(input);

	input->at += byte != EOF;
	return byte;
}

/* Makes a failure to read the caller's. */
static inline int import_input_check(const struct import_input *input, struct op_error *err)
{
	if (!input->failure.code)
		return 0;
	*err = input->failure;
	return op_failure(err->code);
}

/*
 * ext/ is part of every command, and only an import has use for zlib, json-c and SQLite. So they
 * are loaded when needed, and stay. NULL, with ENOENT in @err, if that fails.
 */
void *import_load_library(const char *soname, const char *package, struct op_error *err);

#endif
