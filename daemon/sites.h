/*
 * The sites that one feature holds: a forest in which a root says who was running, and every other
 * node is a frame called from its parent. A site is the number of its innermost node.
 *
 * A node that nobody holds stays until the next sweep, since it is likely to be wanted again. Each
 * remembers its ids in the batch being filled, so only its first use in a window walks its stack.
 */
#ifndef DAEMON_SITES_H
#define DAEMON_SITES_H

#include "daemon/tally.h"

/* For nodes and names together. A node takes about 90 bytes. */
#define OPD_MAX_SITE_BYTES ((size_t)256 << 20)

struct opd_sites {
	struct opd_tally *tally;
	OP_VEC(struct opd_site_node) nodes; /* by number; the first is not used */
	struct op_table roots;		    /* from their owners to their numbers */
	struct op_index frames; /* leads straight to the nodes, which saves a cache miss */
	uint32_t first_free, last_root;
	size_t bytes, max_bytes;
	size_t sweep_above;	  /* bytes */
	size_t nr_let_go;	  /* sites that lost their last hold since the last sweep */
	OP_VEC(uint32_t) scratch; /* a path towards a root */
};

void opd_sites_init(struct opd_sites *sites, struct opd_tally *tally);
void opd_sites_free(struct opd_sites *sites);

/*
 * These give a site with one more hold, or 0 if there is no room. @callers are innermost first.
 * Without a leaf's image the site is @owner alone.
 */
uint32_t opd_sites_hold(struct opd_sites *sites, const struct opd_owner *owner,
			struct opd_place leaf, const struct opd_caller *callers, size_t depth,
			uint64_t time);
/* @caller is held. */
uint32_t opd_sites_hold_named(struct opd_sites *sites, uint32_t caller, struct opd_image *label,
			      const char *symbol);

bool opd_sites_is_held(const struct opd_sites *sites, uint64_t site);

/* The rest take a site that is held. */
void opd_sites_keep(struct opd_sites *sites, uint32_t site);
void opd_sites_release(struct opd_sites *sites, uint32_t site);
void opd_sites_count(struct opd_sites *sites, uint32_t site, uint32_t event, uint64_t samples,
		     uint64_t weight);
/* Its cell in a row of the batch being filled, or 0 if that has no room. */
uint64_t opd_sites_cell(struct opd_sites *sites, uint32_t site);

/* Frees the nodes that lead to no held site. Their numbers are used again, lowest first. */
void opd_sites_sweep(struct opd_sites *sites);

#endif
