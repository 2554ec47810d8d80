/* The collector as a feature sees it. Each struct opd_feature begins with a copy of this. */
#ifndef DAEMON_HOST_H
#define DAEMON_HOST_H

#include <opscope/ext.h>

extern const struct opd_host opd_host_functions;

#endif
