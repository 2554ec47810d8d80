/* What the parts of libopscope-agent.a share. */
#ifndef LIBOPAGENT_LINK_H
#define LIBOPAGENT_LINK_H

#include <opscope/agent.h>

#define OPA_NR_SENT ((size_t)1 << 16)

static inline struct opa_control *opa_control_of(const struct opa_link *link)
{
	return (void *)link->area;
}

/* Asks the collector to read the ring now. */
void opa_wake(const struct opa_link *link);

#endif
