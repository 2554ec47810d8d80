/*
 * A comparison for programs: JSON, CSV and folded stacks. Scripts rely on the keys and titles,
 * which doc/compare.md lists.
 */
#include <inttypes.h>
#include <math.h>

#include <opscope/text.h>

#include "libpp/write_compare.h"

static const char *status_of(const struct pp_difference *row)
{
	if (pp_is_on(row, PP_OLD) == pp_is_on(row, PP_NEW))
		return "both";
	return pp_is_on(row, PP_NEW) ? "new" : "gone";
}

static const char *app_title(const struct pp_comparison *comparison)
{
	return pp_is_grouped(comparison->options) ? "group" : "app";
}

static void put_member(FILE *out, const char *key, const char *text)
{
	fprintf(out, ", \"%s\": ", key);
	pp_json_string(out, text);
}

static void put_real(FILE *out, const char *key, double value)
{
	if (isfinite(value))
		fprintf(out, ", \"%s\": %.9g", key, value);
	else
		put_member(out, key, NULL);
}

static void put_flag(FILE *out, const char *key, bool flag)
{
	fprintf(out, ", \"%s\": %s", key, flag ? "true" : "false");
}

static void put_json_half(FILE *out, const struct pp_comparison *comparison,
			  const struct pp_difference *row, size_t side)
{
	const struct pp_code *code = &comparison->codes.at[row->code];
	const struct pp_symbol *symbol = code->symbols[side];
	const struct pp_amount amount = row->tallies[side].amount;

	fprintf(out, ", \"%s\": {\"samples\": %" PRIu64 ", \"weight\": %" PRIu64,
		pp_side_name(side), amount.samples, amount.weight);
	put_real(out, "percent", pp_share_on(comparison, row, side));
	if (comparison->shape == PP_COMPARE_TREE)
		fprintf(out, ", \"self_samples\": %" PRIu64 ", \"self_weight\": %" PRIu64,
			row->self[side].samples, row->self[side].weight);
	put_member(out, "image", comparison->codes.at[code->image].names[side]);
	if (!pp_code_is_image(comparison, row->code))
		put_member(out, "label", code->names[side]);
	if (symbol && symbol->range)
		fprintf(out, ", \"vma\": \"0x%" PRIx64 "\"", symbol->address);
	if (symbol && symbol->source.file) {
		put_member(out, "file", symbol->source.file);
		fprintf(out, ", \"line\": %" PRIu32, symbol->source.line);
	}
	fputc('}', out);
}

static void put_json_weight(FILE *out, const struct pp_comparison *comparison,
			    const struct pp_difference *row)
{
	put_real(out, "weight_change", pp_weight_change(comparison, row));
	put_real(out, "weight_p", row->chances.weight);
	put_flag(out, "weight_differs", row->weight_differs);
}

static void put_json_row(FILE *out, const struct pp_comparison *comparison, uint32_t id)
{
	const struct pp_difference *row = pp_difference(comparison, id);
	const struct pp_symbol *symbol = pp_code_symbol(comparison, row->code);

	fprintf(out, "\n  {\"id\": %" PRIu32, id);
	if (pp_compares_stacks(comparison)) {
		if (row->parent == PP_NONE)
			put_member(out, "parent", NULL);
		else
			fprintf(out, ", \"parent\": %" PRIu32, row->parent);
		fprintf(out, ", \"depth\": %" PRIu32, row->depth);
	}
	if (comparison->shape == PP_COMPARE_CALLS)
		put_member(out, "relation", pp_relation_names[row->relation]);
	if (row->app != PP_NONE)
		put_member(out, app_title(comparison), pp_code_name(comparison, row->app));
	else
		put_member(out, "kind",
			   pp_code_is_image(comparison, row->code) ? "program" : "function");
	put_member(out, "image", pp_code_image(comparison, row->code));
	if (comparison->shape != PP_COMPARE_IMAGES) {
		put_member(out, "symbol", symbol ? pp_symbol_name(symbol) : NULL);
		put_member(out, "label", pp_code_label(comparison, row->code));
	}
	if (comparison->options->inlines)
		put_flag(out, "inlined", symbol && symbol->inlined);
	put_member(out, "status", status_of(row));
	put_flag(out, "paired_by_guess", comparison->codes.at[row->code].is_guess);
	put_json_half(out, comparison, row, PP_OLD);
	put_json_half(out, comparison, row, PP_NEW);
	put_real(out, "share_change", pp_share_change(comparison, row));
	put_real(out, "share_p", row->chances.share);
	put_flag(out, "share_differs", row->share_differs);
	put_json_weight(out, comparison, row);
	fputc('}', out);
}

int pp_json_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison)
{
	static const char *const shapes[] = {
		[PP_COMPARE_IMAGES] = "images", [PP_COMPARE_SYMBOLS] = "symbols",
		[PP_COMPARE_CALLS] = "calls",	[PP_COMPARE_TREE] = "tree",
		[PP_COMPARE_STACKS] = "stacks",
	};
	FILE *out = writers->out;

	fprintf(out, "{\"version\": %d", PP_JSON_VERSION);
	put_member(out, "comparison", shapes[comparison->shape]);
	if (comparison->shape == PP_COMPARE_TREE)
		put_member(out, "direction",
			   comparison->options->bottom_up ? "bottom-up" : "top-down");
	put_member(out, "per", comparison->per_second ? "second" : "run");
	put_real(out, "scale", comparison->scale);
	put_real(out, "false_alarms", PP_FALSE_ALARMS);
	fprintf(out, ", \"tests\": %zu", comparison->nr_tests);
	put_json_weight(out, comparison, &comparison->total);
	for (size_t i = 0; i < PP_NR_SIDES; i++) {
		const struct pp_compared_side *side = &comparison->sides[i];

		fprintf(out, ",\n \"%s\": {\"seconds\": %.9g", pp_side_name(i), side->seconds);
		pp_json_side(&writers[i], side->selection, side->event,
			     comparison->total.tallies[i].amount,
			     pp_compares_stacks(comparison) ? &side->paths.cuts : NULL);
		fputc('}', out);
	}
	fputs(",\n \"rows\": [", out);
	op_vec_each(id, &comparison->rows) {
		fputs(id == comparison->rows.at ? "" : ",", out);
		put_json_row(out, comparison, *id);
	}
	fputs("]}\n", out);
	return 0;
}

static void put_csv_change(FILE *out, double change, double chance, bool differs)
{
	fputc(',', out);
	if (isfinite(change))
		fprintf(out, "%.4f", change);
	fprintf(out, ",%.3g,%d", chance, differs);
}

static int put_csv_row(FILE *out, const struct pp_comparison *comparison, uint32_t id)
{
	const struct pp_difference *row = pp_difference(comparison, id);
	const struct pp_code *code = &comparison->codes.at[row->code];
	const struct pp_symbol *symbol = pp_code_symbol(comparison, row->code);
	const bool is_image = pp_code_is_image(comparison, row->code);
	const char *const names[] = {
		comparison->shape == PP_COMPARE_CALLS ? pp_relation_names[row->relation] : NULL,
		pp_compared_event(comparison, PP_NEW)->name,
		pp_compared_event(comparison, PP_NEW)->unit,
		row->app == PP_NONE ? NULL : pp_code_name(comparison, row->app),
		pp_code_image(comparison, row->code),
		is_image ? NULL : pp_code_name(comparison, row->code),
		comparison->codes.at[code->image].names[PP_OLD],
		is_image ? NULL : code->names[PP_OLD],
		status_of(row),
	};

	fprintf(out, "%" PRIu32 ",", id);
	if (row->parent != PP_NONE)
		fprintf(out, "%" PRIu32, row->parent);
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (pp_csv_field(out, names[i]) < 0)
			return -ENOMEM;
	for (size_t side = 0; side < PP_NR_SIDES; side++)
		fprintf(out, ",%" PRIu64 ",%" PRIu64 ",%.4f,%.3f",
			row->tallies[side].amount.samples, row->tallies[side].amount.weight,
			pp_share_on(comparison, row, side), comparison->sides[side].seconds);
	put_csv_change(out, pp_share_change(comparison, row), row->chances.share,
		       row->share_differs);
	put_csv_change(out, pp_weight_change(comparison, row), row->chances.weight,
		       row->weight_differs);
	fprintf(out, ",%d", code->is_guess);
	if (pp_csv_code(out, comparison->options, symbol) < 0)
		return -ENOMEM;
	fputs("\r\n", out);
	return 0;
}

int pp_csv_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison)
{
	FILE *out = writers->out;

	if (!comparison->options->no_header) {
		fprintf(out,
			"id,parent,relation,event,unit,%s,image,symbol,old_image,old_symbol,status,"
			"old_samples,old_weight,old_percent,old_seconds,"
			"new_samples,new_weight,new_percent,new_seconds,"
			"share_change,share_p,share_differs,weight_change,weight_p,weight_differs,"
			"paired_by_guess",
			app_title(comparison));
		pp_csv_code_titles(out, comparison->options);
		fputs("\r\n", out);
	}
	op_vec_each(id, &comparison->rows)
		if (put_csv_row(out, comparison, *id) < 0)
			return op_nomem(writers->err);
	return 0;
}

int pp_folded_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison)
{
	OP_AUTO(op_pool_free) struct op_pool labels = { 0 };
	OP_AUTO(pp_safe_labels_free) struct pp_safe_labels safe = { 0 };
	OP_AUTO_FREE uint32_t *label_of = calloc(comparison->codes.count + 1, sizeof(uint32_t));
	OP_AUTO_FREE uint32_t *path = calloc(comparison->differences.count + 1, sizeof(uint32_t));

	if (!label_of || !path)
		return op_nomem(writers->err);
	for (uint32_t code = 0; code < comparison->codes.count; code++) {
		const int label = op_pool_add(&labels, pp_code_label(comparison, code));

		if (label < 0)
			return op_nomem(writers->err);
		label_of[code] = (uint32_t)label;
	}
	if (pp_safe_labels_make(&safe, &labels) < 0)
		return op_nomem(writers->err);
	op_vec_each(id, &comparison->rows) {
		const struct pp_difference *row = pp_difference(comparison, *id);
		size_t depth = 0;

		for (uint32_t at = *id; at != PP_NONE; at = pp_difference(comparison, at)->parent)
			path[depth++] = label_of[pp_difference(comparison, at)->code];
		while (depth--) {
			pp_put_safe_label(writers->out, &safe, path[depth]);
			fputc(depth ? ';' : ' ', writers->out);
		}
		fprintf(writers->out, "%.0f %" PRIu64 "\n", pp_weight_on(comparison, row, PP_OLD),
			row->tallies[PP_NEW].amount.weight);
	}
	return 0;
}
