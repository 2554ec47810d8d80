/* Importing files into a session, whole or not at all, for opimport and oprofiled --replay. */
#ifndef UTILS_IMPORTER_H
#define UTILS_IMPORTER_H

#include "utils/collect_options.h"

/* The options that both commands have for it. Theirs end before IMPORT_ROOT. */
enum {
	IMPORT_ROOT = 90,
	IMPORT_IMAGE_PATH,
};

#define IMPORT_OPTIONS                                                                  \
	{ "root", 'R',	       POPT_ARG_STRING,                                         \
	  NULL,	  IMPORT_ROOT, "look for a recording's binaries under this folder too", \
	  "DIR" },                                                                      \
	{                                                                               \
		"image-path", 'p', POPT_ARG_STRING, NULL, IMPORT_IMAGE_PATH,            \
			"and in these folders", "LIST"                                  \
	}

struct recorder;

/* A zeroed one is ready. */
struct importer {
	char *root, *image_path;
	bool append;

	/*
	 * Optional.
	 * Gives 1 if it has stored @path without a collector, and 0 to leave it to one.
	 */
	int (*convert)(const struct importer *importer, struct recorder *recorder,
		       const char *path);
};

/* Does nothing unless @val is one of the above. */
int importer_take_option(struct importer *importer, struct cli *cli, int val, const char *argument);

/* @files ends with NULL. @dir is the session directory, or NULL for OPDB_LOCAL_DIR. */
int importer_run(const struct importer *importer, struct collect_options *options,
		 const char *const *files, const char *dir);
void importer_free(struct importer *importer);

#endif
