/* The features that are compiled in. This is the only place that names them. */
#ifndef EXT_BUILTIN_H
#define EXT_BUILTIN_H

#include <opscope/ext.h>

/* Ends with NULL. */
extern const struct opd_ext_options *const ext_opt_table[];

#endif
