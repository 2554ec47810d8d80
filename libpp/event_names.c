#include "libpp/event_names.h"

#include <opscope/text.h>

#define MAX_NAME 512

/* perf's. The first four limit what is counted, beyond the modes that a session stores. */
static const char modifiers[] = "hGHIukpPSDWebR";
#define FILTERS 0xfU

static const char *const spellings[PP_NR_KINDS] = {
	[PP_OTHER_EVENT] = "",
	[PP_CYCLES] = "cycles cpu-cycles cpu_clk_unhalted cpu_cycles unhalted_core_cycles "
		      "cycles_not_in_halt",
	[PP_INSTRUCTIONS] = "instructions inst_retired instruction_retired instructions_retired "
			    "retired_instructions",
	[PP_BRANCHES] = "branches branch-instructions br_inst_retired br_retired "
			"branch_instructions_retired retired_branch_instructions",
	[PP_BRANCH_MISSES] = "branch-misses br_misp_retired br_miss_pred_retired "
			     "br_mis_pred_retired mispredicted_branch_retired "
			     "retired_mispredicted_branch_instructions "
			     "retired_branch_instructions_mispredicted",
	[PP_CACHE_REFERENCES] = "cache-references llc_refs llc_references",
	[PP_CACHE_MISSES] = "cache-misses llc_misses",
	[PP_L1D_LOADS] = "L1-dcache-loads",
	[PP_L1D_MISSES] = "L1-dcache-load-misses",
	[PP_L1I_LOADS] = "L1-icache-loads",
	[PP_L1I_MISSES] = "L1-icache-load-misses",
	[PP_LLC_LOADS] = "LLC-loads",
	[PP_LLC_MISSES] = "LLC-load-misses",
	[PP_DTLB_LOADS] = "dTLB-loads",
	[PP_DTLB_MISSES] = "dTLB-load-misses",
	[PP_ITLB_LOADS] = "iTLB-loads",
	[PP_ITLB_MISSES] = "iTLB-load-misses",
	[PP_FRONTEND_STALLS] = "stalled-cycles-frontend idle-cycles-frontend stall_frontend",
	[PP_BACKEND_STALLS] = "stalled-cycles-backend idle-cycles-backend stall_backend",
};

/* Masks that mean the whole event, and terms that only say how to sample it. */
static const char neutral[] = "0 0x0 0x00 any_p thread thread_p core core_p all_branches prec_dist "
			      "period freq precise pinned name call-graph stack-size max-stack "
			      "time u k mg mh";

static bool is_among(const char *words, const char *word, size_t size)
{
	while (*words) {
		const size_t length = strcspn(words, " ");

		if (length == size && strncasecmp(words, word, size) == 0)
			return true;
		words += length + (words[length] == ' ');
	}
	return false;
}

static enum pp_kind kind_of(const char *base)
{
	for (enum pp_kind kind = 0; kind < PP_NR_KINDS; kind++)
		if (is_among(spellings[kind], base, strlen(base)))
			return kind;
	return PP_OTHER_EVENT;
}

static void take_qualifier(struct pp_event_name *parsed, const char *word)
{
	if (!word[strspn(word, modifiers)]) {
		for (; *word; word++)
			parsed->modifiers |= 1U << (strchr(modifiers, *word) - modifiers);
		return;
	}
	/* As a mask "any" is every instruction, but as a term it is both threads of a core. */
	if (strcasecmp(word, "any") == 0 && kind_of(parsed->base) == PP_INSTRUCTIONS)
		return;
	parsed->is_narrowed |= !is_among(neutral, word, strcspn(word, "="));
}

/* Gives what follows the PMU. In "cycles/period=9/" what leads is the event itself. */
static char *take_core(struct pp_event_name *parsed, char *text)
{
	char *end = strstr(text, "::") ?: strchr(text, '/');

	if (!end)
		return text;

	char *rest = end + (*end == ':' ? 2 : 1);

	if (*end == '/' && (*rest == '/' || rest[strcspn(rest, "=,/:")] == '='))
		return text;
	*end = '\0';
	if (strcmp(text, "cpu") != 0)
		op_copy_text(parsed->core, sizeof(parsed->core), text);
	return rest;
}

struct pp_event_name pp_parse_event_name(const char *name, const char *mask)
{
	struct pp_event_name parsed = { 0 };
	char text[MAX_NAME];

	parsed.is_narrowed = snprintf(text, sizeof(text), "%s:%s", name, mask) >= MAX_NAME;

	char *rest = take_core(&parsed, text);

	op_copy_text(parsed.base, sizeof(parsed.base), strsep(&rest, ":,/."));
	while (rest)
		take_qualifier(&parsed, strsep(&rest, ":,/."));
	parsed.kind = parsed.is_narrowed ? PP_OTHER_EVENT : kind_of(parsed.base);
	return parsed;
}

bool pp_same_scope(const struct pp_event_name *a, const struct pp_event_name *b)
{
	return strcmp(a->core, b->core) == 0 && !((a->modifiers ^ b->modifiers) & FILTERS);
}

bool pp_event_is_like(const char *word, const char *name)
{
	const struct pp_event_name wanted = pp_parse_event_name(word, "");
	const struct pp_event_name held = pp_parse_event_name(name, "");
	const size_t size = strlen(word);

	if (size && strncasecmp(word, name, size) == 0 && name[size] == ':')
		return true;
	/* Half of "pmu/event/" names nothing. */
	if (strchr(word, '/') && strchr(word, '/') == strrchr(word, '/'))
		return false;
	if (wanted.is_narrowed || wanted.modifiers & ~held.modifiers ||
	    (wanted.core[0] && strcasecmp(wanted.core, held.core) != 0))
		return false;
	return strcasecmp(wanted.base, held.base) == 0 || (wanted.kind && wanted.kind == held.kind);
}

int pp_split_events(struct pp_list *list, const char *text, struct op_error *err)
{
	OP_AUTO_FREE char *escaped = calloc(strlen(text) + 1, 2);
	const char *word = text;
	bool in_terms = false;
	size_t size = 0;

	if (!escaped)
		return op_nomem(err);
	for (const char *at = text; *at; at++) {
		/* A breakpoint's slash comes before its length, and is never closed. */
		if (*at == '/')
			in_terms =
				!in_terms && strchr(at + 1, '/') && !op_starts_with(word, "mem:");
		if (*at == ',' && !in_terms)
			word = at + 1;
		else if (*at == ',' && at[-1] != '\\')
			escaped[size++] = '\\';
		escaped[size++] = *at;
	}
	return pp_list_split(list, escaped, err);
}
