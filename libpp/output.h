/* Where a report goes. A file appears whole or not at all, so a failure costs no earlier one. */
#ifndef LIBPP_OUTPUT_H
#define LIBPP_OUTPUT_H

#include <signal.h>

#include <opscope/base.h>
#include <opscope/error.h>

#include "libop/place.h"
#include "libop/shortage.h"

enum pp_delivery {
	PP_DIRECT,  /* the stream is the destination itself */
	PP_UNNAMED, /* a file beside it, which vanishes with us until it is linked */
	PP_NAMED,   /* a draft beside it; signals wait until that is gone */
	PP_COPIED,  /* a temporary file, as the destination would not survive being replaced */
};

struct pp_output {
	FILE *stream;
	const char *path; /* NULL if the stream is borrowed */
	enum pp_delivery delivery;
	struct op_place target;
	char draft[32]; /* its name in the target's folder */
	sigset_t mask;	/* to go back to */
	struct op_last_will will;
};

/* With no @path, or "-", the stream is @standard. */
int pp_output_open(struct pp_output *output, const char *path, FILE *standard,
		   struct op_error *err);

/* Keeps what was written unless @result is negative. Gives @result, or fails. */
int pp_output_close(struct pp_output *output, int result, struct op_error *err);

/* The format that a file's name suggests, or NULL. */
const char *pp_format_of_path(const char *path);

#endif
