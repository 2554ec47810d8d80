#include "libop/event_entry.h"

#include <inttypes.h>

#include <opscope/text.h>

#include "libop/event_kernel.h"
#include "libop/event_pfm.h"

const char *const op_mask_type_names[] = {
	[OP_MASK_MANDATORY] = "mandatory",
	[OP_MASK_EXCLUSIVE] = "exclusive",
	[OP_MASK_BITS] = "bitmask",
};

const char *op_entries_keep(struct op_event_entries *entries, const char *text)
{
	int id = op_pool_add(&entries->texts, text);

	return id < 0 ? NULL : op_pool_text(&entries->texts, (uint32_t)id);
}

void op_entries_free(struct op_event_entries *entries)
{
	op_vec_each(entry, &entries->list)
		op_vec_free(&entry->masks.list);
	op_vec_free(&entries->list);
	op_pool_free(&entries->texts);
}

/* Fails with @problem and as many of the valid masks as a line can bear. */
static int refuse(const struct op_event_entry *entry, int code, const char *problem,
		  struct op_error *err)
{
	char choices[400] = "";
	size_t size = 0;

	op_vec_each(mask, &entry->masks.list) {
		char *end = choices + size;

		if (size > sizeof(choices) - 100) {
			snprintf(end, sizeof(choices) - size, " and more that 'ophelp' lists");
			break;
		}
		snprintf(end, sizeof(choices) - size, "%s%.60s%s0x%" PRIx64, size ? ", " : "",
			 mask->name, mask->name[0] ? "=" : "", mask->value);
		size += strlen(end);
	}
	return op_fail(err, code, "event %s %s; its masks are %s", entry->name, problem, choices);
}

static int take(struct op_mask_choice *choice, const struct op_unit_mask *mask,
		struct op_error *err)
{
	size_t size = strlen(choice->names);

	choice->value |= mask->value;
	choice->extra_bits |= mask->extra_bits;
	if (size && mask->name[0] && size < sizeof(choice->names) - 1)
		choice->names[size++] = '+';
	if (!op_copy_text(choice->names + size, sizeof(choice->names) - size, mask->name))
		return op_fail(err, E2BIG, "the names of these unit masks exceed %zu characters",
			       sizeof(choice->names) - 1);
	return 0;
}

static int take_named(struct op_mask_choice *choice, const struct op_event_entry *entry,
		      const char *name, struct op_error *err)
{
	struct op_nearest nearest = { .word = name };
	char problem[OP_EVENT_SPEC_SIZE];

	op_vec_each(mask, &entry->masks.list) {
		if (name[0] && strcasecmp(mask->name, name) == 0)
			return take(choice, mask, err);
		op_nearest_offer(&nearest, mask->name);
	}
	if (nearest.best[0])
		return op_fail(err, EINVAL, "event %s has no unit mask '%s'; did you mean '%s'?",
			       entry->name, name, nearest.best);
	snprintf(problem, sizeof(problem), "has no unit mask '%s'", name);
	return refuse(entry, EINVAL, problem, err);
}

static int choose_by_name(struct op_mask_choice *choice, const struct op_event_entry *entry,
			  const char *text, struct op_error *err)
{
	char names[OP_EVENT_NAME_SIZE], *rest = names;

	if (strchr(text, '+') && entry->masks.type != OP_MASK_BITS)
		return refuse(entry, EINVAL, "takes one unit mask at a time", err);
	op_copy_text(names, sizeof(names), text);
	choice->by_name = true;
	while (rest)
		if (take_named(choice, entry, op_trim(strsep(&rest, "+")), err) < 0)
			return op_failure(err->code);
	return 0;
}

/* Masks that differ in their extra bits may share a value. The plain one is then meant. */
static const struct op_unit_mask *find_value(const struct op_mask_set *masks, uint64_t value,
					     bool *ambiguous)
{
	const struct op_unit_mask *found = NULL;

	*ambiguous = false;
	op_vec_each(mask, &masks->list) {
		if (mask->value != value)
			continue;
		*ambiguous = mask->extra_bits && found;
		found = mask;
		if (!mask->extra_bits)
			break;
	}
	return found;
}

static int choose_by_value(struct op_mask_choice *choice, const struct op_event_entry *entry,
			   uint64_t value, struct op_error *err)
{
	bool ambiguous;
	const struct op_unit_mask *exact = find_value(&entry->masks, value, &ambiguous);
	char problem[80];

	if (exact && !ambiguous)
		return take(choice, exact, err);
	if (!exact && entry->masks.type == OP_MASK_BITS) {
		op_vec_each(mask, &entry->masks.list)
			if (!(mask->value & ~value) && (mask->value & ~choice->value) &&
			    !mask->extra_bits && take(choice, mask, err) < 0)
				return op_failure(err->code);
		if (choice->value == value)
			return 0;
	}
	snprintf(problem, sizeof(problem),
		 exact ? "has several unit masks 0x%" PRIx64 ", so give one by name"
		       : "has no unit mask 0x%" PRIx64,
		 value);
	return refuse(entry, EINVAL, problem, err);
}

static bool is_modifier(const char *word)
{
	return strchr(word, '=') || (word[0] && !word[1] && strchr("eit", word[0]));
}

/* Sorts the words of @text into the choice's modifiers and @masks, which it returns. */
static const char *take_modifiers(struct op_mask_choice *choice, const char *text,
				  char masks[OP_EVENT_NAME_SIZE])
{
	char words[OP_EVENT_NAME_SIZE], *rest = words;

	op_copy_text(words, sizeof(words), text);
	masks[0] = '\0';
	while (rest) {
		const char *word = op_trim(strsep(&rest, "+"));
		char *list = is_modifier(word) ? choice->modifiers : masks;
		size_t size = strlen(list);

		snprintf(list + size, OP_EVENT_NAME_SIZE - size, "%s%s",
			 size || list != masks ? "+" : "", word);
	}
	return masks;
}

int op_mask_refuse(const char *name, const char *mask, struct op_error *err)
{
	if (!mask[strspn(mask, "ukpPhIGHSDWeb")])
		return op_fail(err, EINVAL,
			       "event %s cannot take ':%s'; of perf's modifiers, use u, k, p and P",
			       name, mask);
	return op_fail(err, EINVAL, "event %s has no unit masks; write 0 in place of '%s'", name,
		       mask);
}

int op_mask_choose(struct op_mask_choice *choice, const struct op_event_entry *entry,
		   const char *text, struct op_error *err)
{
	char masks[OP_EVENT_NAME_SIZE];
	uint64_t value;
	bool ambiguous;

	*choice = (struct op_mask_choice){ 0 };
	if (entry->pfm_pmu)
		text = take_modifiers(choice, text, masks);
	if (op_parse_uint(text, &value) && !value && !find_value(&entry->masks, 0, &ambiguous))
		text = "";
	if (entry->ext && !entry->masks.list.count) {
		/* No table knows better, so the feature judges its mask. */
		choice->by_name = text[0] && !op_parse_uint(text, &choice->value);
		op_copy_text(choice->names, sizeof(choice->names), text);
		return 0;
	}
	if (!entry->masks.list.count)
		return text[0] ? op_mask_refuse(entry->name, text, err) : 0;
	choice->by_default = !text[0];
	if (choice->by_default)
		text = entry->masks.fallback;
	if (!text)
		return refuse(entry, ENODATA, "needs a unit mask, as in NAME:COUNT:MASK", err);
	return op_parse_uint(text, &value) ? choose_by_value(choice, entry, value, err)
					   : choose_by_name(choice, entry, text, err);
}

static void encode_raw(struct op_event *event, uint64_t code, const struct op_mask_choice *choice)
{
#if defined(__x86_64__) || defined(__i386__)
	/* AMD's event numbers have four more bits, at 32. */
	code = (code & 0xff) | (code & 0xf00) << 24 | choice->value << 8 |
	       (choice->extra_bits & ~OP_EXTRA_PEBS);
#endif
	op_kernel_encode(event, PERF_TYPE_RAW, code);
	if (choice->extra_bits & OP_EXTRA_PEBS)
		for (size_t i = 0; i < event->nr_encodings; i++)
			event->encodings[i].attr.precise_ip = 2;
}

int op_entry_encode(struct op_event *event, const struct op_event_entry *entry,
		    struct op_error *err)
{
	const struct op_kernel_event *known =
		entry->alias ? op_kernel_event_find(entry->alias) : NULL;
	struct op_mask_choice choice;

	op_copy_text(event->spec.name, sizeof(event->spec.name), entry->name);
	event->code = entry->code;
	if (op_mask_choose(&choice, entry, event->spec.mask, err) < 0)
		return op_failure(err->code);

	op_copy_text(event->unit, sizeof(event->unit), entry->unit);
	op_copy_text(event->description, sizeof(event->description), entry->description);
	event->minimum = entry->minimum;
	event->counters = entry->counters;
	event->extra_bits = choice.extra_bits;
	if (choice.by_name)
		op_copy_text(event->mask, sizeof(event->mask), choice.names);
	else
		snprintf(event->mask, sizeof(event->mask), "%" PRIu64, choice.value);

	const size_t size = strlen(event->mask);

	op_copy_text(event->mask + size, sizeof(event->mask) - size, choice.modifiers);
	if (entry->pfm_pmu)
		return op_pfm_encode(event, entry, &choice, err);
	if (entry->ext) {
		op_copy_text(event->ext, sizeof(event->ext), entry->ext);
	} else if (known) {
		event->kernel_only = known->kernel_only;
		op_kernel_encode(event, known->type, known->config);
	} else {
		encode_raw(event, entry->code, &choice);
	}
	return 0;
}

struct op_event_entry op_feature_entry(const struct op_feature *feature, unsigned int counter,
				       const struct opd_ext_event *known)
{
	return (struct op_event_entry){
		.name = known->name,
		.description = known->description,
		.unit = known->unit,
		.code = known->number ?: counter,
		.is_numbered = known->number,
		.minimum = 1,
		.ext = feature->name,
		.origin = "",
	};
}

int op_entry_feature(struct op_features *features, const char *ext,
		     const struct op_feature **feature, struct op_error *err)
{
	char name[OP_FEATURE_NAME_SIZE];

	if (!features)
		return op_fail(err, ENOENT, "the events of features cannot be used here");

	int rc = op_features_find(features, ext, feature, err);
	const char *part = strrchr(ext, '_');

	if (rc != -ENOENT || !part)
		return rc;
	op_copy_text(name, OP_MIN(sizeof(name), (size_t)(part - ext) + 1), ext);
	return op_features_find(features, name, feature, err);
}
