/* A feature's struct sfile for each binary that it has counted in. */
#ifndef DAEMON_SFILE_H
#define DAEMON_SFILE_H

#include "daemon/features.h"

/* Shows a count to the feature's sfile handlers, which may change @counter. False to drop it. */
bool opd_sfiles_route(struct opd_feature *feature, const struct transient *trans,
		      const struct opd_hit *hit, unsigned int *counter);

struct opd_image *opd_sfile_image(struct sfile *sfile);

/* Syncs them all, and closes those of binaries that are no longer in use. */
void opd_sfiles_sync(struct opd_feature *feature);
/* Syncs and closes them all. */
void opd_sfiles_close(struct opd_feature *feature);

#endif
