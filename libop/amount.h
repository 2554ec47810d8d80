/* Limits of space and age as people write them: "1.5G", "500 MiB", "30 days", "none". */
#ifndef LIBOP_AMOUNT_H
#define LIBOP_AMOUNT_H

#include <limits.h>

#include <opscope/error.h>

#define OP_NO_LIMIT UINT_MAX

struct op_measure;
extern const struct op_measure op_space; /* in KiB */
extern const struct op_measure op_age;	 /* in seconds */

/* An empty text, or "default", gives 0. */
int op_amount_parse(unsigned int *amount, const struct op_measure *measure, const char *text,
		    struct op_error *err);
/* Writes it so that op_amount_parse() reads it back. */
void op_amount_put(FILE *out, const struct op_measure *measure, unsigned int amount);

#endif
