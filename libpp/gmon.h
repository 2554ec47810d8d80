/* One binary's samples and calls, as the file that gprof reads. */
#ifndef LIBPP_GMON_H
#define LIBPP_GMON_H

#include "libop/log.h"
#include "libpp/options.h"

/* Writes to the options' output, where "-" is @standard. It uses their spec and threshold too. */
int pp_gmon(const struct pp_options *given, FILE *standard, const struct op_log *log,
	    struct op_error *err);

#endif
