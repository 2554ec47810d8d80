#include "libimage/rule.h"

_Static_assert(sizeof(struct opimg_rule) == 32 && sizeof(struct opimg_recovery) == 8 &&
		       sizeof(struct opimg_op) == 16,
	       "rules are compared as bytes");

static bool is_sound(const struct opimg_rule *rule, const struct opimg_recovery *recovery)
{
	if (recovery->reg >= OPIMG_MAX_REGS || recovery->base >= OPIMG_MAX_REGS)
		return false;
	if (recovery->how < OPIMG_AT_EXPRESSION)
		return true;
	return recovery->how <= OPIMG_IS_EXPRESSION && recovery->operand >= 0 &&
	       recovery->operand <= rule->nr_ops - recovery->nr_ops;
}

bool opimg_rule_load(union opimg_rule_room *room, const void *bytes, size_t size)
{
	const struct opimg_rule *rule = &room->rule;

	if (size < sizeof(*rule) || size > sizeof(*room))
		return false;
	memcpy(room, bytes, size);
	if (opimg_rule_size(rule) != size || rule->nr_hot > rule->nr_saved ||
	    !is_sound(rule, &rule->cfa) || !is_sound(rule, &rule->pc))
		return false;
	for (size_t i = 0; i < rule->nr_saved; i++)
		if (!is_sound(rule, &rule->saved[i]))
			return false;
	return true;
}
