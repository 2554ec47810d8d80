/* The writers of a comparison. They fail only for want of memory. */
#ifndef LIBPP_WRITE_COMPARE_H
#define LIBPP_WRITE_COMPARE_H

#include "libpp/compare.h"
#include "libpp/writers.h"

/* Each takes a writer for each side, which differ in their losses. */
int pp_text_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison);
int pp_json_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison);
int pp_csv_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison);
int pp_folded_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison);

/* Notices of what the reader should know, and with @sums_up of what the output cannot show. */
void pp_tell_of_comparison(const struct pp_comparison *comparison, bool sums_up,
			   const struct op_log *log);

#endif
