/* The braces of a comparison, "COMMON { OLD } { NEW }", and the options of each side. */
#ifndef LIBPP_SIDES_H
#define LIBPP_SIDES_H

#include "libpp/options.h"

/* Takes a word of the command line: a brace, a term between braces, or one for the spec. */
int pp_options_word(struct pp_options *options, const char *word, struct op_error *err);

static inline bool pp_compares(const struct pp_options *options)
{
	return options->nr_braces;
}

/* Fails unless both groups are complete, and the options ask for something that can be compared. */
int pp_check_comparison(const struct pp_options *options, struct op_error *err);

/* @own borrows all of @options but the spec. Free that even after a failure. */
int pp_side_options(struct pp_options *own, const struct pp_options *options, enum pp_side side,
		    struct op_error *err);

/* Fails, for when options that choose by symbol leave samples on @side and none on the other. */
int pp_refuse_lone_side(size_t side, struct op_error *err);

static inline const char *pp_side_name(size_t side)
{
	return side == PP_OLD ? "old" : "new";
}

#endif
