/* Where an archive goes. It is gathered in a draft, which takes the target's place when whole. */
#ifndef LIBPP_ARCHIVE_TARGET_H
#define LIBPP_ARCHIVE_TARGET_H

#include "libop/place.h"
#include "libpp/scratch.h"
#include "libpp/stream.h"

struct pp_target {
	const char *name;      /* as it was given */
	struct op_place place; /* where that leads */
	bool is_tar;
	enum pp_compression compression;
	enum {
		PP_TARGET_NEW,
		PP_TARGET_EMPTY_FOLDER,
		PP_TARGET_REPLACED,
	} state;

	struct pp_scratch *scratch;
	int fd;		/* of the draft folder */
	uint64_t bytes; /* once published */
};

/* Refuses a target that holds anything but an archive. Close it even after a failure. */
int pp_target_open(struct pp_target *target, const char *name, struct op_error *err);
int pp_target_publish(struct pp_target *target, struct op_error *err);
void pp_target_close(struct pp_target *target);

#endif
