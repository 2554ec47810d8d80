#include "daemon/rules.h"

#define MAX_RANGES ((size_t)384 << 10)
#define MAX_RULE_BYTES ((size_t)4 << 20)
#define RETRY_AFTER (30 * OP_SEC)

struct hashed_rule {
	uint32_t hash, size;

	uint32_t index; /* in kept, + 1 */
};

static const struct opimg_rule no_rule = { .flags = OPIMG_RULE_NONE };
static const struct opimg_rule jit_rule = { .flags = OPIMG_RULE_NONE | OPIMG_RULE_JIT };

int opd_rules_init(struct opd_rules *rules, struct opd_images *images, struct op_error *err)
{
	*rules = (struct opd_rules){
		.images = images,
		.by_hash = OP_MAP(struct hashed_rule, index),
		.recent = calloc(OPD_RECENT_RULES, sizeof(*rules->recent)),
	};
	return rules->recent ? 0 : op_nomem(err);
}

static void forget_rules(struct opd_rules *rules)
{
	op_vec_each(rule, &rules->kept)
		free(*rule);
	op_vec_free(&rules->kept);
	op_table_free(&rules->by_hash);
	rules->bytes = 0;
	rules->era++;
}

void opd_rules_free(struct opd_rules *rules)
{
	forget_rules(rules);
	free(op_take(&rules->recent));
}

void opd_rules_trim(struct opd_rules *rules)
{
	if (rules->images->nr_ranges <= MAX_RANGES && rules->bytes <= MAX_RULE_BYTES)
		return;
	forget_rules(rules);
	memset(rules->recent, 0, OPD_RECENT_RULES * sizeof(*rules->recent));
	opd_images_forget_ranges(rules->images);
}

/* The number of the image's ranges that start at or before @offset. */
static size_t count_up_to(const struct opd_rules *rules, struct opd_image *image, uint64_t offset)
{
	size_t low = 0;

	if (image->rules_era != rules->era)
		opd_image_forget_ranges(image);
	image->rules_era = rules->era;
	for (size_t high = image->ranges.count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (image->ranges.at[middle].start <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct opimg_rule *find_in_ranges(const struct opd_rules *rules,
					       struct opd_place place)
{
	const size_t count = count_up_to(rules, place.image, place.offset);
	const struct opd_rule_range *range = count ? &place.image->ranges.at[count - 1] : NULL;

	return range && place.offset - range->start < range->size ? rules->kept.at[range->rule]
								  : NULL;
}

const struct opimg_rule *opd_rules_search(struct opd_rules *rules, struct opd_place place,
					  struct opd_recent_rule *recent)
{
	const enum opdb_image_kind kind = opd_image_kind(place.image);

	if (kind == OPDB_IMAGE_ANON)
		return &jit_rule;
	if (!opd_image_has_content(place.image))
		return &no_rule;

	const struct opimg_rule *rule = find_in_ranges(rules, place);

	if (rule)
		*recent = (struct opd_recent_rule){ place.offset, place.image->serial, rule };
	else if (place.image->ruleless_until && op_now() < place.image->ruleless_until)
		return &no_rule;
	return rule;
}

/* Gives its index, or -ENOMEM. */
static int keep_rule(struct opd_rules *rules, const struct opimg_rule *rule)
{
	const size_t size = opimg_rule_size(rule);
	const struct hashed_rule key = { op_hash(rule, size), (uint32_t)size, 0 };
	struct hashed_rule *hashed = op_table_get(&rules->by_hash, &key);

	if (!hashed || op_vec_reserve(&rules->kept, 1) < 0)
		return -ENOMEM;
	if (hashed->index && memcmp(rules->kept.at[hashed->index - 1], rule, size) == 0)
		return (int)hashed->index - 1;

	struct opimg_rule *copy = malloc(size);

	if (!copy)
		return -ENOMEM;
	rules->kept.at[rules->kept.count++] = memcpy(copy, rule, size);
	rules->bytes += size;
	hashed->index = (uint32_t)rules->kept.count;
	return (int)hashed->index - 1;
}

/* Where it overlaps ranges that we have, it replaces them. */
static int add_range(struct opd_rules *rules, struct opd_image *image, struct opd_rule_range range)
{
	size_t first = count_up_to(rules, image, range.start), end = first;

	if (op_vec_reserve(&image->ranges, 1) < 0)
		return -ENOMEM;

	struct opd_rule_range *at = image->ranges.at;

	if (first && at[first - 1].start == range.start)
		first--;
	while (end < image->ranges.count && at[end].start - range.start < range.size)
		end++;
	memmove(at + first + 1, at + end, (image->ranges.count - end) * sizeof(*at));
	at[first] = range;
	image->ranges.count += 1 - (end - first);
	rules->images->nr_ranges += 1 - (end - first);
	return 0;
}

void opd_rules_learn(struct opd_rules *rules, struct opd_image *image, uint64_t first,
		     struct op_cursor reply)
{
	while (reply.left) {
		const uint64_t start = op_get_uint(&reply), size = op_get_uint(&reply);
		const size_t rule_size = op_get_uint(&reply);
		const void *bytes = op_get_bytes(&reply, rule_size);
		union opimg_rule_room room;

		if (!bytes || !opimg_rule_load(&room, bytes, rule_size))
			break;

		int rule = keep_rule(rules, &room.rule);
		const struct opd_rule_range range = { start, (uint32_t)OP_MIN(size, UINT32_MAX),
						      (uint32_t)rule };

		if (rule < 0 || add_range(rules, image, range) < 0)
			break;
	}
	if (!find_in_ranges(rules, (struct opd_place){ image, first }))
		image->ruleless_until = op_now() + RETRY_AFTER;
}
