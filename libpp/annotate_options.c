#include <opscope/text.h>

#include "libpp/annotate.h"

static bool is_either(const char *word, const char *brief, const char *full)
{
	return strcmp(word, brief) == 0 || strcmp(word, full) == 0;
}

static int add_syntax(struct pp_annotate_options *options, const char *word, struct op_error *err)
{
	const size_t used = strlen(options->syntax), room = sizeof(options->syntax) - used;

	if (*word &&
	    (size_t)snprintf(options->syntax + used, room, "%s%s", used ? "," : "", word) >= room)
		return op_fail(err, E2BIG, "--objdump-params: -M takes at most %zu characters",
			       sizeof(options->syntax) - 1);
	return 0;
}

static int take_flag(struct pp_annotate_options *options, const char *word, struct op_error *err)
{
	if (is_either(word, "--show-raw-insn", "--no-show-raw-insn"))
		options->raw_bytes = word[2] == 's';
	else if (is_either(word, "-l", "--line-numbers"))
		options->line_numbers = true;
	else if (is_either(word, "-S", "--source"))
		options->source = options->assembly = true;
	else if (!is_either(word, "-d", "--disassemble") && !is_either(word, "-C", "--demangle") &&
		 !is_either(word, "-w", "--wide"))
		return op_fail(
			err, EINVAL,
			"--objdump-params: %s has no meaning here, as objdump is not run; use "
			"-M OPTIONS, -l, -S or --show-raw-insn",
			word);
	return 0;
}

/* What follows the name of -M in @word, or NULL if it is another option. */
static const char *syntax_in(const char *word)
{
	static const char full[] = "--disassembler-options";

	if (op_starts_with(word, full))
		return word + strlen(full) + (word[strlen(full)] == '=');
	return op_starts_with(word, "-M") ? word + 2 : NULL;
}

int pp_annotate_objdump_params(struct pp_annotate_options *options, const char *words,
			       struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(words);
	bool in_syntax = false;
	char *rest = copy;

	if (!copy)
		return op_nomem(err);
	options->has_objdump_params = true;
	for (const char *word; (word = strsep(&rest, " \t,"));) {
		if (!*word)
			continue;
		if (word[0] == '-')
			in_syntax = syntax_in(word);
		if ((in_syntax ? add_syntax(options, syntax_in(word) ?: word, err)
			       : take_flag(options, word, err)) < 0)
			return op_failure(err->code);
	}
	if (in_syntax && !options->syntax[0])
		return op_fail(err, EINVAL, "-M needs a value; write --objdump-params='-M intel'");
	return 0;
}

/* A glob may leave out any number of the outer folders. */
static bool is_matched(const struct pp_list *globs, const char *path)
{
	op_vec_each(glob, globs)
		for (const char *end = path; end;
		     end = strchr(end, '/') ? strchr(end, '/') + 1 : NULL)
			if (pp_glob_matches(*glob, end))
				return true;
	return false;
}

bool pp_wants_file(const struct pp_annotate_options *options, const char *path)
{
	return !is_matched(&options->exclude_files, path) &&
	       (!options->include_files.count || is_matched(&options->include_files, path));
}

void pp_annotate_options_free(struct pp_annotate_options *options)
{
	pp_options_free(&options->report);
	pp_list_free(&options->search_dirs);
	pp_list_free(&options->base_dirs);
	pp_list_free(&options->include_files);
	pp_list_free(&options->exclude_files);
}
