#include "libpp/options.h"

#include <opscope/file.h>
#include <opscope/text.h>

int pp_options_merge(struct pp_options *options, const char *list, struct op_error *err)
{
	static const char *const names[] = { "cpu",	"tid",	    "tgid", "lib",
					     "library", "unitmask", "all",  NULL };
	static const unsigned int merges[] = {
		PP_MERGE_CPU, PP_MERGE_TID, PP_MERGE_TGID | PP_MERGE_TID,
		PP_MERGE_LIB, PP_MERGE_LIB, PP_MERGE_MASK,
		~0U,
	};
	OP_AUTO(pp_list_free) struct pp_list words = { 0 };

	if (pp_list_split(&words, list, err) < 0)
		return op_failure(err->code);
	op_vec_each(word, &words) {
		int choice = pp_choose("--merge axis", *word, names, err);

		if (choice < 0)
			return choice;
		options->merge |= merges[choice];
	}
	return 0;
}

bool pp_sorts_by(const struct pp_options *options, enum pp_sort_key key)
{
	for (size_t i = 0; i < options->nr_sort_keys; i++)
		if (options->sort_keys[i] == key)
			return true;
	return false;
}

int pp_options_sort(struct pp_options *options, const char *list, struct op_error *err)
{
	static const char *const names[PP_NR_SORT_KEYS + 1] = {
		[PP_SORT_SAMPLE] = "sample", [PP_SORT_IMAGE] = "image", [PP_SORT_APP] = "app-name",
		[PP_SORT_SYMBOL] = "symbol", [PP_SORT_DEBUG] = "debug", [PP_SORT_VMA] = "vma",
	};
	OP_AUTO(pp_list_free) struct pp_list words = { 0 };

	if (pp_list_split(&words, list, err) < 0)
		return op_failure(err->code);
	op_vec_each(word, &words) {
		int key = pp_choose("--sort key", *word, names, err);

		if (key < 0)
			return key;
		if (!pp_sorts_by(options, (enum pp_sort_key)key))
			options->sort_keys[options->nr_sort_keys++] = (enum pp_sort_key)key;
	}
	return 0;
}

int pp_options_threshold(struct pp_options *options, const char *text, struct op_error *err)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || end[*end == '%'] || !(percent >= 0 && percent <= 100))
		return op_fail(err, EINVAL,
			       "--threshold takes a percentage from 0 to 100, not '%s'", text);
	options->threshold = percent;
	options->has_threshold = true;
	return 0;
}

int pp_options_depth(struct pp_options *options, const char *text, struct op_error *err)
{
	uint64_t depth;

	if (!op_parse_uint(text, &depth))
		return op_fail(err, EINVAL, "--depth takes a number of levels, not '%s'", text);
	options->depth = (uint32_t)OP_MIN(depth, UINT32_MAX);
	options->has_depth = true;
	return 0;
}

int pp_options_limit(struct pp_options *options, const char *text, struct op_error *err)
{
	uint64_t limit;

	if (!op_parse_uint(text, &limit) || !limit)
		return op_fail(err, EINVAL, "--limit takes a number of rows above 0, not '%s'",
			       text);
	options->limit = (size_t)OP_MIN(limit, (uint64_t)SIZE_MAX);
	return 0;
}

int pp_options_demangle(struct pp_options *options, const char *mode, struct op_error *err)
{
	static const char *const names[] = {
		[PP_DEMANGLE_NORMAL] = "normal",
		[PP_DEMANGLE_NONE] = "none",
		[PP_DEMANGLE_SMART] = "smart",
		NULL,
	};
	int choice = pp_choose("--demangle mode", mode, names, err);

	if (choice < 0)
		return choice;
	options->demangling = (enum pp_demangling)choice;
	return 0;
}

void pp_options_free(struct pp_options *options)
{
	pp_spec_free(&options->spec);
	pp_list_free(&options->include_symbols);
	pp_list_free(&options->exclude_symbols);
	pp_list_free(&options->focus);
	pp_list_free(&options->ignore);
	pp_list_free(&options->ratios);
	pp_list_free(&options->sort_columns);
	pp_list_free(&options->sides[PP_OLD]);
	pp_list_free(&options->sides[PP_NEW]);
}

const char *pp_shown_path(const struct pp_options *options, const char *path)
{
	return options->long_names || path[0] == '[' ? path : op_basename(path);
}
