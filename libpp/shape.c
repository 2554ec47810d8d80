#include "libpp/shape.h"

#include "libpp/page.h"
#include "libpp/timeline.h"

bool pp_is_tree(const struct pp_options *options)
{
	return options->view && strcmp(options->view, PP_TREE_VIEW) == 0;
}

static bool asks_for_ratio(const struct pp_options *options)
{
	return options->ratios.count > pp_list_has(&options->ratios, PP_NO_RATIOS);
}

/* The first option given that means nothing in a report of that shape, or NULL. */
static const char *idle_option(const struct pp_options *options, enum pp_shape shape)
{
	const unsigned int named =
		PP_AS_SYMBOLS | PP_AS_STACKS | PP_AS_TREE | PP_AS_EXPORT | PP_AS_PAGE;
	const unsigned int listed = PP_AS_IMAGES | PP_AS_SYMBOLS | PP_AS_STACKS;
	const unsigned int sorted = listed | PP_AS_VIEW | (pp_compares(options) ? PP_AS_TREE : 0);
	const struct {
		const char *name;
		bool given;
		unsigned int shapes;
	} uses[] = {
		{ "--callgraph", options->callgraph,
		  PP_AS_SYMBOLS | PP_AS_STACKS | PP_AS_PAGE | PP_AS_EXPORT | PP_AS_FOREIGN },
		{ "--details", options->details, PP_AS_SYMBOLS | PP_AS_VIEW },
		{ "--debug-info", options->debug_info,
		  PP_AS_SYMBOLS | PP_AS_TREE | PP_AS_VIEW | PP_AS_EXPORT },
		{ "--inlines", options->inlines, named },
		{ "--show-address", options->show_address && !options->details,
		  PP_AS_SYMBOLS | PP_AS_STACKS },
		{ "--accumulated", options->accumulated, PP_AS_SYMBOLS | PP_AS_STACKS },
		{ "--include-symbols", options->include_symbols.count,
		  named | PP_AS_VIEW | PP_AS_TRACE },
		{ "--exclude-symbols", options->exclude_symbols.count,
		  named | PP_AS_VIEW | PP_AS_TRACE },
		{ "--sort=vma", pp_sorts_by(options, PP_SORT_VMA), PP_AS_SYMBOLS | PP_AS_STACKS },
		{ "--sort=debug", pp_sorts_by(options, PP_SORT_DEBUG), PP_AS_SYMBOLS },
		{ "--sort", options->nr_sort_keys || options->sort_columns.count, sorted },
		{ "--reverse-sort", options->reverse, sorted },
		{ "--limit", options->limit, PP_AS_SYMBOLS | PP_AS_STACKS | PP_AS_VIEW },
		{ "--ratio", asks_for_ratio(options), PP_AS_IMAGES | PP_AS_SYMBOLS },
		{ "--group-by", options->nr_group_keys && !pp_is_timeline(options->view),
		  listed | PP_AS_TREE | PP_AS_PAGE | PP_AS_EXPORT },
		{ "--threshold", options->threshold > 0, listed | PP_AS_TREE },
	};

	for (size_t i = 0; i < OP_COUNT_OF(uses); i++)
		if (uses[i].given && !(uses[i].shapes & shape))
			return uses[i].name;
	return NULL;
}

enum pp_shape pp_shape_of(const struct pp_options *options, const struct pp_format *format)
{
	if (options->view)
		return pp_is_tree(options) ? PP_AS_TREE : PP_AS_VIEW;
	if (format->foreign)
		return PP_AS_FOREIGN;
	if (format->trace)
		return PP_AS_TRACE;
	if (format->page)
		return PP_AS_PAGE;
	if (format->export)
		return PP_AS_EXPORT;
	if (format->stacks)
		return PP_AS_STACKS;
	return options->by_symbol ? PP_AS_SYMBOLS : PP_AS_IMAGES;
}

bool pp_implies_symbols(const struct pp_options *options, const struct pp_format *format)
{
	return pp_shape_of(options, format) == PP_AS_IMAGES &&
	       (format->needs_symbols || idle_option(options, PP_AS_IMAGES));
}

int pp_check_options(const struct pp_options *options, const struct pp_format *format,
		     struct op_error *err)
{
	const enum pp_shape shape = pp_shape_of(options, format);
	const char *idle = idle_option(options, shape);

	if (pp_compares(options) && pp_check_comparison(options, err) < 0)
		return op_failure(err->code);
	if (pp_compares(options) && !format->comparison)
		return op_fail(err, ENOTSUP,
			       "the %s format holds one profile; compare in text, json, csv, html, "
			       "svg or folded",
			       format->name);
	if (!pp_compares(options) && (options->changes || options->per))
		return op_fail(err, EINVAL, "%s applies to a comparison; add { OLD } { NEW }",
			       options->per ? "--per" : "--changes");
	if (options->view && !format->view)
		return op_fail(err, EINVAL, "a view has no %s format; use text, json or csv",
			       format->name);
	if (shape != PP_AS_TREE && (options->bottom_up || options->has_depth))
		return op_fail(err, EINVAL, "%s applies to the call tree; add --view=tree",
			       options->bottom_up ? "--bottom-up" : "--depth");
	if (options->no_source && format->page != pp_html_page)
		return op_fail(err, EINVAL, "--no-source applies to a page; add --format=html");
	if (pp_is_grouped(options) && (options->merge & PP_MERGE_LIB))
		return op_fail(err, EINVAL,
			       "--merge=lib would undo --group-by; merge only cpu, tid or tgid");
	if (format->profile == pp_xml_profile && asks_for_ratio(options))
		return op_fail(err, EINVAL, "XML has no place for --ratio; use text, json or csv");
	if ((options->callgraph || options->details) && asks_for_ratio(options))
		return op_fail(err, EINVAL, "--ratio does not apply to %s; use -l",
			       options->details ? "--details" : "--callgraph");
	if (!idle)
		return 0;
	if (shape & (PP_AS_STACKS | PP_AS_FOREIGN | PP_AS_PAGE | PP_AS_EXPORT | PP_AS_TRACE))
		return op_fail(err, EINVAL, "%s does not apply to the %s format; leave it out",
			       idle, format->name);
	return op_fail(err, EINVAL, "%s does not apply to %s; leave it out", idle,
		       shape == PP_AS_TREE ? "the call tree" : "a view");
}
