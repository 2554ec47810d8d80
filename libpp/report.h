/* A whole report: select, aggregate, write, and warn of what is missing. */
#ifndef LIBPP_REPORT_H
#define LIBPP_REPORT_H

#include "libop/feature.h"
#include "libpp/options.h"

/* Writes to the options' output file, or else to @out, which is the caller's to flush and check. */
int pp_report(const struct pp_options *given, struct op_features *features, FILE *out,
	      const struct op_log *log, struct op_error *err);

#endif
