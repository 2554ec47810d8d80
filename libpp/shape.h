/* The shape of report that the options and the format come to, and which options apply to it. */
#ifndef LIBPP_SHAPE_H
#define LIBPP_SHAPE_H

#include "libpp/formats.h"

enum pp_shape {
	PP_AS_IMAGES = 1 << 0,
	PP_AS_SYMBOLS = 1 << 1,
	PP_AS_STACKS = 1 << 2,
	PP_AS_TREE = 1 << 3,
	PP_AS_VIEW = 1 << 4,
	PP_AS_FOREIGN = 1 << 5,
	PP_AS_PAGE = 1 << 6,
	PP_AS_EXPORT = 1 << 7,
	PP_AS_TRACE = 1 << 8,
};

enum pp_shape pp_shape_of(const struct pp_options *options, const struct pp_format *format);
bool pp_is_tree(const struct pp_options *options);

/* Whether the options ask for something that only symbols have, and so imply -l. */
bool pp_implies_symbols(const struct pp_options *options, const struct pp_format *format);

/* Fails on an option that would have no effect. */
int pp_check_options(const struct pp_options *options, const struct pp_format *format,
		     struct op_error *err);

#endif
