#ifndef EXT_SPPROTO_SPPROTO_H
#define EXT_SPPROTO_SPPROTO_H

#include <opscope/ext.h>

extern const struct opd_ext_options spproto_feature;

/* Takes the value of "width=", for the importer and the format alike. */
int sp_parse_width(const char *text, size_t *width, struct op_error *err);

#endif
