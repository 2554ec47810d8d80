/*
 * The server chooses the windows, leaves out most of what the spec rules out, and adds up the rest
 * as finely as the report needs. The selection then judges those sums as it would a session's.
 */
#include "libpp/fleet.h"

#include <opscope/text.h>

#include "libfleet/ask.h"
#include "libop/moment.h"
#include "libpp/groups.h"
#include "libpp/tree.h"

#define ON_THE_HOST "run opreport on the host itself"

static bool has_format(const struct pp_options *options, const char *name)
{
	return strcasecmp(options->format ?: "text", name) == 0;
}

static bool is_of_stacks(const struct pp_options *options)
{
	return has_format(options, "folded") || has_format(options, "html") ||
	       has_format(options, "svg") || has_format(options, "pprof") ||
	       has_format(options, "speedscope") || has_format(options, "callgrind");
}

static const char *option_needing_binaries(const struct pp_options *options)
{
	if (options->debug_info)
		return "--debug-info";
	if (options->inlines)
		return "--inlines";
	if (pp_sorts_by(options, PP_SORT_DEBUG))
		return "--sort=debug";
	return options->details ? "--details" : NULL;
}

static int check_options(const struct pp_options *options, struct op_error *err)
{
	const struct pp_spec *spec = &options->spec;
	const char *option = option_needing_binaries(options);

	if (option)
		return op_fail(err, ENOTSUP,
			       "%s needs addresses, and a fleet keeps only symbols; " ON_THE_HOST,
			       option);
	if (options->view && strcmp(options->view, PP_TREE_VIEW) != 0)
		return op_fail(
			err, ENOTSUP,
			"a fleet keeps only sums of counts, so its one view is the tree; for "
			"%s, " ON_THE_HOST,
			options->view);
	if (!has_format(options, "text") && !has_format(options, "json") &&
	    !has_format(options, "csv") && !is_of_stacks(options))
		return op_fail(err, ENOTSUP,
			       "a fleet keeps only sums of counts; use text, json, csv, html, svg, "
			       "folded, pprof, speedscope or callgrind, or " ON_THE_HOST);
	if (spec->session_dir || pp_spec_has(spec, PP_TAG_SESSION) ||
	    pp_spec_has(spec, PP_TAG_SESSION_EXCLUDE) || pp_spec_has(spec, PP_TAG_ARCHIVE))
		return op_fail(err, EINVAL,
			       "a fleet has no sessions or archives; choose with host:, label:, "
			       "--since and --until");
	op_vec_each(label, &spec->values[PP_TAG_LABEL])
		if (**label == '=' || !strchr(*label, '='))
			return op_fail(err, EINVAL, "label:%s: write label:KEY=VALUE", *label);
	return 0;
}

static struct fleet_globs globs_of(const struct pp_spec *spec, enum pp_tag tag)
{
	return (struct fleet_globs){ spec->values[tag].at, spec->values[tag].count };
}

static enum fleet_grain grain_of(const struct pp_options *options)
{
	if (options->callgraph || options->view || is_of_stacks(options) || options->focus.count ||
	    options->ignore.count)
		return FLEET_BY_STACK;
	return options->by_symbol ? FLEET_BY_SYMBOL : FLEET_BY_IMAGE;
}

static bool wants_event(void *selection, const char *name)
{
	return pp_allows_event(selection, name);
}

/* Processes, threads and CPUs of different hosts have nothing in common, so they are merged. */
static struct fleet_question question_of(struct pp_selection *selection)
{
	const struct pp_options *options = selection->options;
	const struct pp_spec *spec = &options->spec;

	return (struct fleet_question){
		.since = selection->window.since,
		.until = selection->window.until ?: UINT64_MAX,
		.hosts = globs_of(spec, PP_TAG_HOST),
		.labels = globs_of(spec, PP_TAG_LABEL),
		.apps = globs_of(spec, PP_TAG_IMAGE),
		.images = globs_of(spec, PP_TAG_LIB_IMAGE),
		.apps_or_images = globs_of(spec, PP_TAG_BARE),
		.wants_event = wants_event,
		.arg = selection,
		.grain = grain_of(options),
		.by_cgroup = pp_spec_has_owners(spec) || pp_groups_by_owner(options) ||
			     has_format(options, "pprof"),
		.by_tgid = pp_spec_has(spec, PP_TAG_TGID),
		.by_tid = pp_spec_has(spec, PP_TAG_TID),
		.by_cpu = pp_spec_has(spec, PP_TAG_CPU),
		.by_host = pp_groups_by(options, PP_GROUP_HOST),
		.by_label = pp_groups_by(options, PP_GROUP_LABEL) ? options->group_label : NULL,
	};
}

/* Each question is answered into a new reader. */
static int ask(struct pp_selection *selection, const struct fleet_question *question,
	       struct fleet_answer *answer, struct op_error *err)
{
	fleet_answer_free(answer);
	opdb_reader_free(op_take(&selection->reader));
	if (opdb_reader_new(&selection->reader, err) < 0)
		return op_failure(err->code);
	selection->catalog = &selection->reader->catalog;
	return fleet_ask(selection->options->fleet->client, question, selection->reader, answer,
			 err);
}

static bool wants_no_event(void *arg, const char *name)
{
	(void)arg;
	(void)name;
	return false;
}

static struct pp_mention mention(const struct pp_selection *selection, const struct opdb_ids *names)
{
	struct pp_mention mention = { 0 };

	op_vec_each(name, names)
		pp_mention(&mention, pp_text(selection, *name));
	return mention;
}

/*
 * Leaves out one condition after another, to find the one that no window meets. A push may land
 * between two answers, so a condition that was never set must not be tried.
 */
static int explain_no_windows(struct pp_selection *selection, struct fleet_question question,
			      struct fleet_answer *answer, struct op_error *err)
{
	const char *url = selection->options->fleet->address.url;
	const bool has_labels = question.labels.count, has_hosts = question.hosts.count;
	char oldest[OP_MOMENT_TEXT], newest[OP_MOMENT_TEXT];

	question.wants_event = wants_no_event;
	question.since = 0;
	question.until = UINT64_MAX;
	if (ask(selection, &question, answer, err) < 0)
		return op_failure(err->code);
	if (answer->hosts.count)
		return op_fail(err, ENOENT,
			       "nothing was pushed for that time; the chosen hosts cover %s to %s",
			       op_format_moment(oldest, selection->reader->reach.oldest),
			       op_format_moment(newest, selection->reader->reach.newest));
	question.labels.count = 0;
	if (has_labels && ask(selection, &question, answer, err) < 0)
		return op_failure(err->code);
	if (answer->hosts.count)
		return op_fail(err, ENOENT,
			       "no chosen host has those labels; --group-by=label:KEY shows the "
			       "values of one");
	question.hosts.count = 0;
	if (has_hosts && ask(selection, &question, answer, err) < 0)
		return op_failure(err->code);
	if (answer->hosts.count)
		return op_fail(err, ENOENT, "no host matches '%s'; the fleet has %s",
			       question.hosts.at[0], mention(selection, &answer->hosts).text);
	return op_fail(err, ENOENT, "%s has no profiles yet; send some with oppush", url);
}

static int read_fleet(struct pp_selection *selection, struct op_error *err)
{
	const struct pp_fleet *fleet = selection->options->fleet;
	OP_AUTO(fleet_answer_free) struct fleet_answer answer = { 0 };
	struct fleet_question question = question_of(selection);

	if (check_options(selection->options, err) < 0 ||
	    ask(selection, &question, &answer, err) < 0)
		return op_failure(err->code);
	if (!answer.hosts.count)
		return explain_no_windows(selection, question, &answer, err);
	/* The report will be empty. To say why, it needs the names that there are. */
	if (!answer.nr_counts) {
		question.apps.count = question.images.count = question.apps_or_images.count = 0;
		question.grain = FLEET_BY_IMAGE;
		if (ask(selection, &question, &answer, err) < 0)
			return op_failure(err->code);
	}
	selection->nr_hosts = answer.hosts.count;
	selection->host_seconds = answer.seconds;
	selection->origins = op_take(&answer.groups.at);
	return pp_list_add(&selection->sessions, fleet->address.url, err);
}

int pp_fleet_open(struct pp_fleet *fleet, struct pp_options *options, struct op_error *err)
{
	const struct fleet_address *address = &fleet->address;

	if (!address->url && (address->database || address->credentials || address->ca_file))
		return op_fail(err, EINVAL,
			       "--database, --credentials and --ca-file apply to a fleet; add "
			       "--fleet=URL");
	if (!address->url)
		return 0;
	fleet->read = read_fleet;
	options->fleet = fleet;
	return fleet_client_open(&fleet->client, address, err);
}

void pp_fleet_free(struct pp_fleet *fleet)
{
	fleet_client_free(op_take(&fleet->client));
}
