/* Where a report goes. A file appears whole or not at all, so a failure costs no earlier one. */
#ifndef LIBPP_OUTPUT_H
#define LIBPP_OUTPUT_H

#include <limits.h>

#include <opscope/base.h>
#include <opscope/error.h>

struct pp_output {
	FILE *stream;
	const char *path;     /* NULL if the stream is borrowed */
	char draft[PATH_MAX]; /* "" if the stream is the destination itself */
};

/* With no @path, or "-", the stream is @standard. */
int pp_output_open(struct pp_output *output, const char *path, FILE *standard,
		   struct op_error *err);

/* Keeps what was written unless @result is negative. Gives @result, or fails. */
int pp_output_close(struct pp_output *output, int result, struct op_error *err);

#endif
