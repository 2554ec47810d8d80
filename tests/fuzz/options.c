/*
 * opreport's arguments, as fuzz_report() takes them: profile specs with sessions, archives and
 * braces, and the arguments of views and formats. They apply to sessions that seeds.py has made.
 */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

#define SESSIONS FUZZ_BUILT_SEEDS "/sessions"

/* Sessions and archives are to be sought only in that folder, as NAME or ./NAME. */
static bool may_lead_elsewhere(const char *arguments)
{
	if (!strcasestr(arguments, "session") && !strcasestr(arguments, "archive"))
		return false;
	for (const char *at = arguments; (at = strchr(at, '/')); at++)
		if (at == arguments || at[-1] != '.')
			return true;
	return strstr(arguments, "..") || strchr(arguments, '\\');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OP_AUTO_FREE char *text = fuzz_text(data, size);

	text[strcspn(text, "\n")] = '\0';
	if (may_lead_elsewhere(text))
		return -1;

	const int before = fuzz_go_to(SESSIONS);

	fuzz_report(NULL, NULL, text);
	fuzz_go_back(before);
	return 0;
}
