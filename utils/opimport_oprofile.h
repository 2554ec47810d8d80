/* What opimport does with OProfile's data. */
#ifndef UTILS_OPIMPORT_OPROFILE_H
#define UTILS_OPIMPORT_OPROFILE_H

#include "utils/importer.h"

/* An importer's convert. It takes an archive, a session directory or one session. */
int convert_oprofile(const struct importer *importer, struct recorder *recorder, const char *path);

/* Fails if an import of @files into @dir would put their own sessions aside. */
int check_oprofile_sources(const char *const *files, const char *dir, struct op_error *err);

/* OProfile's own opimport: one sample file, rewritten in this machine's layout. */
struct port {
	char *abi, *output;
	bool force;
};

int port_sample_file(const struct port *port, const char *input, bool verbose, struct cli *cli);

#endif
