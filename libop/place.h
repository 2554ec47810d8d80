/*
 * Where a path leads, when other users may have had a hand in it.
 *
 * The path is walked one name at a time, and all that is judged is held open, so nothing can be
 * swapped after the check. One rule holds: a symbolic link that is neither ours nor root's may lead
 * only to what its owner owns, or to a free name in a folder that its owner owns.
 */
#ifndef LIBOP_PLACE_H
#define LIBOP_PLACE_H

#include <limits.h>
#include <sys/stat.h>

#include <opscope/base.h>
#include <opscope/error.h>

struct op_place {
	int folder; /* both are O_PATH */
	int fd;	    /* -1 if the name is free */
	char name[NAME_MAX + 1];
	struct stat st;	    /* of the file; of the folder if the name is free */
	bool is_descriptor; /* a link in /proc, which means an open file and not a name */
};

#define OP_NO_PLACE ((struct op_place){ .folder = -1, .fd = -1 })

/*
 * Only the last name may be free. A planted link fails with EXDEV; for other causes the text is
 * that of strerror(). Close the place even after a failure.
 */
int op_place_find(struct op_place *place, int dirfd, const char *path, struct op_error *err);
void op_place_close(struct op_place *place);

/* Opens what was found. Sets errno. */
int op_place_open(const struct op_place *place, int flags);

/* Finds a file to write. It must not be one that another user has left for us. */
int op_place_find_output(struct op_place *place, const char *path, struct op_error *err);
/* As open() with O_WRONLY, O_CREAT and @flags. Sets errno. */
int op_place_open_output(const struct op_place *place, int flags);

/* Opens a folder with @flags. Unless @mode is 0, makes it first, as mkdir -p. */
int op_open_folder(const char *path, int flags, mode_t mode, struct op_error *err);

/* As openat() for reading, with the rule applied if the last name is a link. Never waits. */
int op_open_input(int dirfd, const char *path, struct op_error *err);

#endif
