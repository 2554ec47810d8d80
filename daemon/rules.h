/*
 * The unwind rules that are known so far. Each different rule is kept once, each image has a sorted
 * list of the ranges that it has been asked about, and a small direct-mapped cache stands before
 * those. When the whole grows too large it is forgotten, and fills again with what is still in use.
 */
#ifndef DAEMON_RULES_H
#define DAEMON_RULES_H

#include <opscope/buf.h>

#include "daemon/images.h"
#include "libimage/rule.h"

#define OPD_RECENT_RULES 8192

struct opd_recent_rule {
	uint64_t offset, image; /* its serial */
	const struct opimg_rule *rule;
};

struct opd_rules {
	struct opd_images *images;
	uint32_t era; /* goes up when all is forgotten */
	OP_VEC(struct opimg_rule *) kept;
	struct op_table by_hash;
	size_t bytes;
	struct opd_recent_rule *recent;
};

int opd_rules_init(struct opd_rules *rules, struct opd_images *images, struct op_error *err);
void opd_rules_free(struct opd_rules *rules);

const struct opimg_rule *opd_rules_search(struct opd_rules *rules, struct opd_place place,
					  struct opd_recent_rule *recent);

/* NULL if it has to be asked for. It lasts until the next opd_rules_trim(). */
static inline const struct opimg_rule *opd_rules_find(struct opd_rules *rules,
						      struct opd_place place)
{
	const uint64_t mixed =
		(place.offset + (place.image->serial << 24)) * UINT64_C(0x9e3779b97f4a7c15);
	struct opd_recent_rule *recent = &rules->recent[(mixed >> 40) % OPD_RECENT_RULES];

	if (recent->offset == place.offset && recent->image == place.image->serial)
		return recent->rule;
	return opd_rules_search(rules, place, recent);
}

/* Takes in a RULES reply. One that does not cover @first leaves the image without rules for a
 * while. */
void opd_rules_learn(struct opd_rules *rules, struct opd_image *image, uint64_t first,
		     struct op_cursor reply);

void opd_rules_trim(struct opd_rules *rules);

#endif
