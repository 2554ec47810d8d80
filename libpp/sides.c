#include "libpp/sides.h"

#include <opscope/text.h>

#include "libpp/tree.h"

#define SYNTAX "write { OLD } { NEW }, with spaces around each brace"
#define ALL_BRACES (2 * PP_NR_SIDES)

static int take_brace(struct pp_options *options, char brace, struct op_error *err)
{
	if (options->nr_braces == ALL_BRACES || brace != "{}"[options->nr_braces % 2])
		return op_fail(err, EINVAL, "unexpected '%c'; " SYNTAX, brace);
	options->nr_braces++;
	return 0;
}

int pp_options_word(struct pp_options *options, const char *word, struct op_error *err)
{
	if (strcmp(word, "{}") == 0)
		return take_brace(options, '{', err) ?: take_brace(options, '}', err);
	if (strcmp(word, "{") == 0 || strcmp(word, "}") == 0)
		return take_brace(options, word[0], err);
	if (word[0] == '{' || (op_ends_with(word, "}") && !strchr(word, '{')))
		return op_fail(err, EINVAL, "'%s' has a brace in it; " SYNTAX, word);
	if (options->nr_braces % 2)
		return pp_list_add(&options->sides[options->nr_braces / 2], word, err);
	return pp_spec_add(&options->spec, word, err);
}

int pp_check_comparison(const struct pp_options *options, struct op_error *err)
{
	if (options->nr_braces < ALL_BRACES)
		return op_fail(err, EINVAL, "%s; " SYNTAX,
			       options->nr_braces % 2 ? "a brace is not closed"
						      : "a comparison needs two groups");
	if (options->view && strcmp(options->view, PP_TREE_VIEW) != 0)
		return op_fail(err, ENOTSUP,
			       "view %s cannot be compared, since nothing pairs its rows; "
			       "run it on each side",
			       options->view);
	if (options->details)
		return op_fail(err, ENOTSUP,
			       "--details cannot be compared, since addresses move between builds; "
			       "use -l");
	if (options->ratios.count > pp_list_has(&options->ratios, "none"))
		return op_fail(err, ENOTSUP,
			       "--ratio cannot be compared, since a comparison is of one event; "
			       "choose each in turn with event:NAME");
	return 0;
}

int pp_refuse_lone_side(size_t side, struct op_error *err)
{
	return op_fail(
		err, ENOENT,
		"only the %s side has samples with the symbols chosen, so there are no shares to "
		"compare; report on that side alone, or compare without choosing symbols",
		pp_side_name(side));
}

static int copy_list(struct pp_list *to, const struct pp_list *from, struct op_error *err)
{
	op_vec_each(word, from)
		if (pp_list_add(to, *word, err) < 0)
			return op_failure(err->code);
	return 0;
}

int pp_side_options(struct pp_options *own, const struct pp_options *options, enum pp_side side,
		    struct op_error *err)
{
	struct pp_spec *spec = &own->spec;

	*own = *options;
	memset(spec->values, 0, sizeof(spec->values));
	spec->image_path = (struct pp_list){ 0 };
	spec->unpacked = NULL;
	if (copy_list(&spec->image_path, &options->spec.image_path, err) < 0)
		return op_failure(err->code);
	for (size_t tag = 0; tag < PP_NR_TAGS; tag++)
		if (copy_list(&spec->values[tag], &options->spec.values[tag], err) < 0)
			return op_failure(err->code);
	op_vec_each(word, &options->sides[side])
		if (pp_spec_add(spec, *word, err) < 0)
			return op_failure(err->code);
	return 0;
}
