/* Making an archive. archive_open.h has its layout. */
#ifndef LIBPP_ARCHIVE_H
#define LIBPP_ARCHIVE_H

#include "libpp/annotate.h"

struct pp_archive_options {
	struct pp_annotate_options search; /* the profile spec, and where sources are */
	const char *output;		   /* borrowed */
	bool lists, with_sources, as_oprofile;
};

/* Makes it whole or not at all; or, if @options only list, names its files' origins on @out. */
int pp_archive(const struct pp_archive_options *options, FILE *out, const struct op_log *log,
	       struct op_error *err);

#endif
