#include "libpp/list.h"

#include <opscope/text.h>

int pp_list_add(struct pp_list *list, const char *word, struct op_error *err)
{
	char *copy = op_vec_reserve(list, 1) < 0 ? NULL : strdup(word);

	if (!copy)
		return op_nomem(err);
	list->at[list->count++] = copy;
	return 0;
}

static long depth_after(long depth, char letter)
{
	return depth + (letter == '(' || letter == '<') -
	       (depth && (letter == ')' || letter == '>'));
}

static bool ends_in_operator(const char *start, const char *end)
{
	static const char keyword[] = "operator";
	const size_t size = sizeof(keyword) - 1;

	end -= end > start && end[-1] == '<';
	return (size_t)(end - start) >= size && memcmp(end - size, keyword, size) == 0;
}

/* Rust writes no space after such a comma, so the brackets must be seen to close. */
static bool is_within_name(const char *comma, long depth)
{
	if (!depth || comma[1] == ' ')
		return depth > 0;
	while (depth && *comma)
		depth = depth_after(depth, *comma++);
	return !depth;
}

/* Copies the first word of @text into @word, and gives what follows it. */
static const char *take_word(const char *text, char *word)
{
	const char *const start = word;
	long depth = 0;

	for (; *text && (*text != ',' || is_within_name(text, depth)); text++) {
		if (text[0] == '\\' && text[1] == ',')
			text++;
		if (*text != '<' || !ends_in_operator(start, word))
			depth = depth_after(depth, *text);
		*word++ = *text;
	}
	*word = '\0';
	return text + (*text == ',');
}

int pp_list_split(struct pp_list *list, const char *text, struct op_error *err)
{
	OP_AUTO_FREE char *scratch = strdup(text);

	if (!scratch)
		return op_nomem(err);
	while (*text) {
		text = take_word(text, scratch);

		const char *word = op_trim(scratch);

		if (*word && pp_list_add(list, word, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}

bool pp_list_has(const struct pp_list *list, const char *word)
{
	op_vec_each(item, list)
		if (strcmp(*item, word) == 0)
			return true;
	return false;
}

void pp_list_free(struct pp_list *list)
{
	op_vec_each(item, list)
		free(*item);
	op_vec_free(list);
}

int pp_choose(const char *what, const char *word, const char *const *names, struct op_error *err)
{
	struct op_nearest nearest = { .word = word };
	struct pp_mention all = { 0 };

	for (int i = 0; names[i]; i++) {
		if (strcasecmp(word, names[i]) == 0)
			return i;
		op_nearest_offer(&nearest, names[i]);
		pp_mention(&all, names[i]);
	}
	if (nearest.best[0])
		return op_fail(err, EINVAL, "unknown %s '%s'; did you mean '%s'?", what, word,
			       nearest.best);
	return op_fail(err, EINVAL, "unknown %s '%s'; choose from %s", what, word, all.text);
}

static bool is_mentioned(const char *text, const char *name)
{
	size_t size = strlen(name);

	for (const char *at = text; (at = strstr(at, name)); at++)
		if ((at == text || at[-1] == ' ') && (!at[size] || at[size] == ','))
			return true;
	return false;
}

void pp_mention(struct pp_mention *mention, const char *name)
{
	size_t used = strlen(mention->text), left = sizeof(mention->text) - used;

	if (mention->full || !*name || is_mentioned(mention->text, name))
		return;
	mention->full = strlen(name) + sizeof(", , ...") > left;
	snprintf(mention->text + used, left, "%s%s", used ? ", " : "",
		 mention->full ? "..." : name);
}
