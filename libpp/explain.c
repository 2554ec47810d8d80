/* Why a report is empty: the term that nothing matches, and what it could have been. */
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libpp/groups.h"

/* What the sessions offer to one tag. */
struct offer {
	struct pp_mention held;
	struct op_nearest nearest;
	bool matched;
};

static struct offer offer_to(const struct pp_selection *selection, enum pp_tag tag)
{
	const struct pp_list *values = &selection->options->spec.values[tag];

	return (struct offer){
		.nearest.word = values->count ? op_basename(values->at[values->count - 1]) : "",
		.matched = !values->count,
	};
}

static void add_name(struct offer *offer, const char *name, bool matches)
{
	pp_mention(&offer->held, name);
	op_nearest_offer(&offer->nearest, name);
	offer->matched |= matches;
}

static int refuse(const struct offer *offer, const char *what, struct op_error *err)
{
	const char *word = offer->nearest.word, *best = offer->nearest.best;

	if (offer->matched)
		return 0;
	if (!*word || strcmp(best, word) == 0)
		return op_fail(err, ENOENT, "no %s matches the profile spec; the session has %s",
			       what, offer->held.text);
	if (!*best)
		return op_fail(err, ENOENT, "no %s matches '%s'; the session has %s", what, word,
			       offer->held.text);
	return op_fail(err, ENOENT, "no %s matches '%s'; did you mean '%s'? The session has %s",
		       what, word, best, offer->held.text);
}

static bool has_rows(const struct pp_selection *selection)
{
	op_vec_each(extent, &selection->reader->extents)
		if (pp_selects(selection, extent, OPDB_BLOCK_ROWS))
			return true;
	return false;
}

static int check_events(const struct pp_selection *selection, struct op_error *err)
{
	struct offer offer = offer_to(selection, PP_TAG_EVENT);

	offer.matched = false;
	op_vec_each(extent, &selection->reader->extents) {
		if (!pp_selects(selection, extent, OPDB_BLOCK_COUNTS))
			continue;

		const struct opdb_event *event = opdb_event(selection->catalog, extent->event);
		const char *name = pp_text(selection, event->name);
		char spelt[200];

		snprintf(spelt, sizeof(spelt), "%s:%" PRIu64 "%s%s%s", name, event->period,
			 event->flags & OPDB_EVENT_RATE ? "hz" : "", event->mask ? ":" : "",
			 pp_text(selection, event->mask));
		pp_mention(&offer.held, event->period ? spelt : name);
		op_nearest_offer(&offer.nearest, name);
		offer.matched |= selection->event_of[extent->event] != PP_NONE;
	}
	if (!offer.held.text[0] && has_rows(selection))
		return op_fail(err, ENOENT,
			       "%s holds no samples, only tables; --view=help lists their views",
			       selection->sessions.at[0]);
	if (!offer.held.text[0])
		return op_fail(err, ENOENT,
			       "%s holds no samples; record for longer or more often, or run "
			       "'opcontrol --dump' if the daemon has just started",
			       selection->sessions.at[0]);
	return refuse(&offer, "sampled event", err);
}

static int check_ids(const struct pp_selection *selection, enum pp_tag tag, const char *what,
		     struct op_error *err)
{
	struct offer offer = offer_to(selection, tag);

	op_table_each(struct opdb_context, context, &selection->catalog->parts[OPDB_CONTEXTS]) {
		const uint32_t id = tag == PP_TAG_CPU	? context->cpu
				    : tag == PP_TAG_TID ? context->tid
							: context->tgid;
		char number[16];

		snprintf(number, sizeof(number), "%" PRIu32, id);
		pp_mention(&offer.held, id == OPDB_ALL ? "" : number);
		offer.matched |= pp_spec_allows_id(&selection->options->spec, tag, id);
	}
	if (!offer.matched && !offer.held.text[0])
		return op_fail(err, ENOENT,
			       "the samples were not separated by %s; record with 'operf "
			       "--separate-%s' or 'opcontrol --separate=%s'",
			       what, tag == PP_TAG_CPU ? "cpu" : "thread",
			       tag == PP_TAG_CPU ? "cpu" : "thread");
	return refuse(&offer, what, err);
}

static void add_path(struct offer *offer, const struct pp_selection *selection, enum pp_tag tag,
		     uint32_t string)
{
	const char *path = pp_text(selection, string);

	add_name(offer, op_basename(path), pp_spec_names(&selection->options->spec, tag, path));
}

static struct offer offer_paths(const struct pp_selection *selection, enum pp_tag tag)
{
	const struct opdb_catalog *catalog = selection->catalog;
	struct offer offer = offer_to(selection, tag);

	if (tag != PP_TAG_LIB_IMAGE)
		op_table_each(struct opdb_context, context, &catalog->parts[OPDB_CONTEXTS])
			add_path(&offer, selection, tag, context->app);
	if (tag == PP_TAG_IMAGE)
		return offer;
	op_vec_each(extent, &selection->reader->extents)
		if (pp_selects(selection, extent, OPDB_BLOCK_COUNTS))
			add_path(&offer, selection, tag, opdb_image(catalog, extent->image)->path);
	return offer;
}

static bool names_an_image(const struct pp_selection *selection, enum pp_tag tag)
{
	op_table_each(struct opdb_image, image, &selection->catalog->parts[OPDB_IMAGES])
		if (pp_spec_names(&selection->options->spec, tag, pp_text(selection, image->path)))
			return true;
	return false;
}

static int check_paths(const struct pp_selection *selection, enum pp_tag tag, const char *what,
		       struct op_error *err)
{
	const struct offer offer = offer_paths(selection, tag);

	if (tag == PP_TAG_IMAGE && !offer.matched && names_an_image(selection, tag))
		return op_fail(err, ENOENT,
			       "image: selects applications; for a library or the kernel, write "
			       "lib-image:%s",
			       offer.nearest.word);
	return refuse(&offer, what, err);
}

int pp_check_terms(const struct pp_selection *selection, struct op_error *err)
{
	if (pp_groups_check(selection, err) < 0 ||
	    check_ids(selection, PP_TAG_TGID, "process", err) < 0 ||
	    check_ids(selection, PP_TAG_TID, "thread", err) < 0 ||
	    check_ids(selection, PP_TAG_CPU, "CPU", err) < 0 ||
	    check_paths(selection, PP_TAG_IMAGE, "application", err) < 0 ||
	    check_paths(selection, PP_TAG_LIB_IMAGE, "image", err) < 0 ||
	    check_paths(selection, PP_TAG_BARE, "application or image", err) < 0)
		return op_failure(err->code);
	return 0;
}

static bool was_idle(const struct pp_selection *selection)
{
	const struct opdb_reader *reader = selection->reader;

	op_vec_each(extent, &reader->extents)
		if (selection->commits[extent->commit])
			return false;
	return pp_window_is_bounded(&selection->window) && selection->window.recorded &&
	       !reader->damage.count && !reader->losses.count && !selection->options->fleet;
}

int pp_nothing_matches(const struct pp_selection *selection, struct op_error *err)
{
	const struct pp_options *options = selection->options;
	char text[PP_WINDOW_TEXT];

	if (was_idle(selection))
		return op_fail(err, ENOENT, "the collector was running from %s and took no samples",
			       pp_window_text(text, &selection->window));
	if (check_events(selection, err) < 0 || pp_check_terms(selection, err) < 0)
		return op_failure(err->code);
	if (selection->reader->damage.count)
		return op_fail(err, EBADMSG,
			       "none of the samples asked for could be read; restore the damaged "
			       "files or record again");
	if (options->include_symbols.count || options->exclude_symbols.count)
		return op_fail(err, ENOENT,
			       "--include-symbols and --exclude-symbols leave no samples; they "
			       "take exact names, as 'opreport -l' shows them");
	return op_fail(err, ENOENT,
		       "no sample matches all the terms at once; leave one out. The session has %s",
		       offer_paths(selection, PP_TAG_BARE).held.text);
}
