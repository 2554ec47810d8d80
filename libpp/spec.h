/*
 * A profile spec: the words that say which samples a report is about.
 *
 * Different tags must all match. The values of one tag are alternatives, whether they come in one
 * word or in several, and bare words count as one tag.
 */
#ifndef LIBPP_SPEC_H
#define LIBPP_SPEC_H

#include "libpp/list.h"

enum pp_tag {
	PP_TAG_ARCHIVE,
	PP_TAG_SESSION,
	PP_TAG_SESSION_EXCLUDE,
	PP_TAG_IMAGE,	  /* always the application */
	PP_TAG_LIB_IMAGE, /* always the image that holds the code */
	PP_TAG_IMAGE_EXCLUDE,
	PP_TAG_EVENT,
	PP_TAG_COUNT,
	PP_TAG_UNIT_MASK,
	PP_TAG_TGID,
	PP_TAG_TID,
	PP_TAG_CPU,
	PP_TAG_SINCE, /* of several, all hold; likewise until */
	PP_TAG_UNTIL,
	PP_TAG_CGROUP,
	PP_TAG_CONTAINER,
	PP_TAG_POD,
	PP_TAG_UNIT,
	PP_TAG_HOST,
	PP_TAG_LABEL,
	PP_TAG_BARE,
	PP_NR_TAGS
};

/* A zeroed one selects everything in the current session of the default directory. */
struct pp_spec {
	struct pp_list values[PP_NR_TAGS];
	bool own_code_only; /* leave out what an application ran in other images */

	/* Set these before adding words. The strings are borrowed, and may be NULL. */
	const char *session_dir;
	const char *root;	   /* under which the binaries that words name are found */
	struct pp_list image_path; /* and further folders to find them in */

	/* An archive that came as one file; its value is a folder here. */
	struct pp_scratch *unpacked;
};

int pp_spec_add(struct pp_spec *spec, const char *word, struct op_error *err);
/* The argument of --since or --until. */
int pp_spec_add_time(struct pp_spec *spec, enum pp_tag tag, const char *text, struct op_error *err);
void pp_spec_free(struct pp_spec *spec);

/* With its colon; "" for PP_TAG_BARE. */
const char *pp_tag_name(size_t tag);

static inline bool pp_spec_has(const struct pp_spec *spec, enum pp_tag tag)
{
	return spec->values[tag].count;
}

/* NULL if it names none. */
static inline const char *pp_spec_archive(const struct pp_spec *spec)
{
	return pp_spec_has(spec, PP_TAG_ARCHIVE) ? spec->values[PP_TAG_ARCHIVE].at[0] : NULL;
}

/* A name always matches itself, whatever brackets and stars it has. */
bool pp_glob_matches(const char *glob, const char *name);

/* Matches @path, or its last part if the glob has no slash. */
bool pp_glob_matches_path(const char *glob, const char *path);

/* Whether one of a tag's globs matches @path. */
bool pp_spec_names(const struct pp_spec *spec, enum pp_tag tag, const char *path);

/* These are true if the tag is absent, too. */
bool pp_spec_allows_path(const struct pp_spec *spec, enum pp_tag tag, const char *path);
bool pp_spec_allows_id(const struct pp_spec *spec, enum pp_tag tag, uint64_t id);
bool pp_spec_allows_setting(const struct pp_spec *spec, const char *mask, uint64_t period,
			    bool is_rate);

/* Masks are names or numbers, and no mask is 0. */
bool pp_same_mask(const char *a, const char *b);

#endif
