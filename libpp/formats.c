#include "libpp/formats.h"

#include "libpp/output.h"
#include "libpp/page.h"
#include "libpp/write_compare.h"

#define TEXT_TREE_THRESHOLD 0.5 /* percent */

static const struct pp_format formats[] = {
	{ "text", "Tables for people", .profile = pp_text_profile, .view = pp_text_view,
	  .tree = pp_text_tree, .comparison = pp_text_comparison,
	  .tree_threshold = TEXT_TREE_THRESHOLD, .is_for_people = true },
	{ "json", "For programs", .profile = pp_json_profile, .view = pp_json_view,
	  .tree = pp_json_tree, .comparison = pp_json_comparison },
	{ "csv", "For spreadsheets", .profile = pp_csv_profile, .view = pp_csv_view,
	  .tree = pp_csv_tree, .comparison = pp_csv_comparison },
	{ "xml", "For readers of OProfile's XML", .profile = pp_xml_profile,
	  .needs_symbols = true },
	{ "html", "An interactive page, in one file", .page = pp_html_page,
	  .comparison = pp_html_comparison },
	{ "svg", "A flame graph", .page = pp_svg_page, .comparison = pp_svg_comparison },
	{ "pprof", "For go tool pprof, Pyroscope and Parca", .export = pp_pprof_export,
	  .is_binary = true, .nests_inlines = true },
	{ "speedscope", "For speedscope", .export = pp_speedscope_export },
	{ "callgrind", "For KCachegrind and callgrind_annotate", .export = pp_callgrind_export },
	{ "trace", "Spans and counters over time, for Perfetto", .trace = pp_trace_write },
	{ "folded", "Stacks for a flame graph", .stacks = pp_folded_stacks,
	  .comparison = pp_folded_comparison },
};

static int choose_foreign(struct pp_format *chosen, const struct op_features *features,
			  const char *word, struct op_error *err)
{
	const char *end = strchrnul(word, ':');
	OP_AUTO_FREE char *name = strndup(word, (size_t)(end - word));
	OP_AUTO_FREE OP_VEC(const char *) names = { 0 };
	bool failed = !name;

	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		failed |= op_vec_push(&names, formats[i].name) < 0;
	op_vec_each(feature, &features->loaded)
		op_vec_each(format, &(*feature)->formats) {
			failed |= op_vec_push(&names, format->name) < 0;
			if (name && !chosen->foreign && strcasecmp(name, format->name) == 0)
				*chosen = (struct pp_format){ format->name, .foreign = format,
							      .is_binary = format->flags &
									   OPD_FORMAT_BINARY,
							      .args = *end ? end + 1 : end };
		}
	if (failed || op_vec_push(&names, NULL) < 0)
		return op_nomem(err);
	if (pp_choose("--format", name, names.at, err) < 0)
		return op_failure(err->code);
	if (!chosen->foreign || (*chosen->args && !chosen->foreign->arguments))
		return op_fail(err, EINVAL, "format %s takes no arguments; leave out '%s'", name,
			       end);
	return 0;
}

int pp_choose_format(struct pp_format *chosen, const char *word, struct op_features *features,
		     const struct op_log *log, struct op_error *err)
{
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++) {
		if (!word || strcasecmp(word, formats[i].name) == 0) {
			*chosen = formats[i];
			return 0;
		}
	}
	op_features_load_all(features, log);
	return choose_foreign(chosen, features, word, err);
}

int pp_list_formats(struct op_features *features, const char *path, FILE *out,
		    const struct op_log *log, struct op_error *err)
{
	struct pp_output output;

	if (pp_output_open(&output, path, out, err) < 0)
		return op_failure(err->code);
	op_features_load_all(features, log);
	fputs("Formats:\n", output.stream);
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		pp_list_format(output.stream,
			       &(struct opd_ext_format){ .name = formats[i].name,
							 .description = formats[i].description });
	op_vec_each(feature, &features->loaded)
		op_vec_each(format, &(*feature)->formats)
			pp_list_format(output.stream, format);
	return pp_output_close(&output, 0, err);
}
