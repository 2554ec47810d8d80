/* The path of one of OProfile's sample files, which says whose samples it holds. */
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/odb.h"

#define ROOT "{root}"
#define KERN "{kern}/"
#define ANON "{anon:"
#define DEP "/{dep}/"
#define CG "/{cg}/"

/* Ends @text at the last @mark, and gives what followed. */
static char *cut_last(char *text, char mark)
{
	char *at = strrchr(text, mark);

	if (at)
		*at++ = '\0';
	return at;
}

/* Likewise at the first. */
static char *cut_first(char *text, const char *mark)
{
	char *at = strstr(text, mark);

	if (!at)
		return NULL;
	*at = '\0';
	return at + strlen(mark);
}

static bool parse_number(const char *text, uint64_t *value)
{
	return text && op_parse_uint(text, value);
}

static bool parse_id(const char *text, uint32_t *id)
{
	uint64_t value = OPDB_ALL;
	const bool is_id = text && (strcmp(text, "all") == 0 ||
				    (op_parse_uint(text, &value) && value < OPDB_ALL));

	*id = (uint32_t)value;
	return is_id;
}

static bool parse_image(struct odb_image *image, char *text)
{
	if (op_starts_with(text, ROOT "/")) {
		*image = (struct odb_image){ ODB_ROOT, .name = text + strlen(ROOT) };
		return image->name[1];
	}
	if (op_starts_with(text, KERN)) {
		*image = (struct odb_image){ ODB_KERN, .name = text + strlen(KERN) };
		return image->name[0] && !strchr(image->name, '/');
	}

	char *region = op_starts_with(text, ANON) ? cut_last(text, '/') : NULL;

	if (!region || !op_ends_with(text, "}"))
		return false;
	cut_last(text, '}');
	*image = (struct odb_image){ ODB_ANON, .name = text + strlen(ANON) };
	return parse_number(cut_last(region, '.'), &image->end) &&
	       parse_number(cut_last(region, '.'), &image->start) && parse_id(region, &image->tgid);
}

bool odb_path_parse(struct odb_path *path, char *text)
{
	char *name = cut_last(text, '/');
	char *image = name ? cut_first(text, DEP) : NULL;
	char *callee = image ? cut_first(image, CG) : NULL;

	*path = (struct odb_path){ .event = name };
	return image && parse_id(cut_last(name, '.'), &path->cpu) &&
	       parse_id(cut_last(name, '.'), &path->tid) &&
	       parse_id(cut_last(name, '.'), &path->tgid) &&
	       parse_number(cut_last(name, '.'), &path->mask) &&
	       parse_number(cut_last(name, '.'), &path->period) && *name &&
	       parse_image(&path->app, text) && parse_image(&path->image, image) &&
	       (!callee || parse_image(&path->callee, callee));
}

static bool is_plain(const char *name)
{
	return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool can_be_filed(const struct odb_image *image)
{
	char folder[PATH_MAX];

	if (image->kind != ODB_ROOT)
		return image->kind == ODB_ABSENT || is_plain(image->name);
	return image->name[0] == '/' && op_path(folder, "%s/", image->name) == 0 &&
	       !strstr(folder, "/../") && !strstr(folder, DEP) && !strstr(folder, CG);
}

static int format_image(char text[PATH_MAX], const struct odb_image *image, struct op_error *err)
{
	int rc = 0;

	*text = '\0';
	if (!can_be_filed(image))
		return op_fail(err, EINVAL, "OProfile's layout has no place for an image named %s",
			       image->name);
	if (image->kind == ODB_ANON)
		rc = op_path(text, ANON "%s}/%" PRIu32 ".0x%" PRIx64 ".0x%" PRIx64, image->name,
			     image->tgid, image->start, image->end);
	else if (image->kind != ODB_ABSENT)
		rc = op_path(text, "%s%s", image->kind == ODB_ROOT ? ROOT : KERN, image->name);
	return rc < 0 ? op_fail_errno(err, "cannot name the samples of %.900s", image->name) : 0;
}

int odb_path_format(char text[PATH_MAX], const struct odb_path *path, struct op_error *err)
{
	char app[PATH_MAX], image[PATH_MAX], callee[PATH_MAX], ids[3][16];

	if (!is_plain(path->event))
		return op_fail(err, EINVAL, "OProfile's layout has no place for an event named %s",
			       path->event);
	if (format_image(app, &path->app, err) < 0 || format_image(image, &path->image, err) < 0 ||
	    format_image(callee, &path->callee, err) < 0)
		return op_failure(err->code);
	if (op_path(text, "%s" DEP "%s%s%s/%s.%" PRIu64 ".%" PRIu64 ".%s.%s.%s", app, image,
		    *callee ? CG : "", callee, path->event, path->period, path->mask,
		    opdb_format_id(ids[0], path->tgid), opdb_format_id(ids[1], path->tid),
		    opdb_format_id(ids[2], path->cpu)) < 0)
		return op_fail_errno(err, "cannot name the samples of %.900s", path->image.name);
	return 0;
}
