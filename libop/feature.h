/* Finding extended features, built in or plugged in, and checking their tables. */
#ifndef LIBOP_FEATURE_H
#define LIBOP_FEATURE_H

#include <opscope/ext.h>
#include <opscope/vec.h>

#include "libop/log.h"

#define OP_FEATURE_NAME_SIZE 32

/* A feature's tables, copied to this build's sizes: a handler that it lacks reads as NULL. */
struct op_feature {
	char name[OP_FEATURE_NAME_SIZE];
	const char *description, *joint;
	struct opd_ext_handlers handlers;
	struct opd_ext_sfile_handlers sfile;
	struct opd_ext_trans_handlers trans;
	struct opd_ext_import_handlers import;
	struct opd_ext_agent_handlers agent;
	OP_VEC(struct opd_ext_view) views;
	OP_VEC(struct opd_ext_format) formats;
	void *library; /* NULL if built in */
};

/*
 * Set the first two members and zero the rest. Plug-ins are looked for in @path, then in
 * $OPSCOPE_EXT_PATH, then in the installed plug-in directory, and loaded only when asked for.
 */
struct op_features {
	const struct opd_ext_options *const *builtins; /* ends with NULL */
	const char *path; /* folders or .so files, separated by ':' or ','; may be NULL */
	OP_VEC(struct op_feature *) loaded;
};

/* *feature lasts until op_features_free(). An unknown name fails with the nearest one. */
int op_features_find(struct op_features *features, const char *name,
		     const struct op_feature **feature, struct op_error *err);

/* Puts every feature in @features->loaded. One that does not load is left out, with a notice. */
void op_features_load_all(struct op_features *features, const struct op_log *log);
void op_features_free(struct op_features *features);

/* Splits "NAME[:ARGS]". *args points into @spec, at "" if there are none. */
int op_feature_split(const char *spec, char name[OP_FEATURE_NAME_SIZE], const char **args,
		     struct op_error *err);

/* Copies the description of a feature's event. False after the last. @state may be NULL. */
bool op_feature_event(const struct op_feature *feature, void *state, unsigned int counter,
		      struct opd_ext_event *event);

/*
 * Copies a struct that begins with its size from a feature, zeroing what it is too old to have.
 * Fails if it uses members that this build does not know. @what names it in the message.
 */
int op_adopt(void *ours, size_t size, const void *theirs, const char *what, struct op_error *err);

#endif
