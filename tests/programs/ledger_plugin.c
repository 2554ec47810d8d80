/*
 * Imports a script of calls on the mem feature's ledger, so that its views meet known figures.
 *
 *	ledger				the first line
 *	attach
 *	snapshot MS
 *	allocate|release|leave|forget BYTES COUNT TAG CALLER [ID]
 *	clock MS SECONDS		the wall clock at that time
 *	fail COUNT
 *	size BYTES FREE
 *
 * Tags with different ids stay apart in the ledger, as two call sites in one function would.
 */
#include <fcntl.h>

#include <opscope/text.h>

#include "../../ext/mem/ledger.h"
#include "../../ext/mem/tables.h"

struct script {
	struct opd_host *host;
	struct mem_tables tables;
	struct mem_ledger *ledger;
	char *rest;
};

static const char *word(struct script *script)
{
	return strsep(&script->rest, " ") ?: "";
}

static uint64_t number(struct script *script)
{
	return strtoull(word(script), NULL, 10);
}

static uint32_t pool(struct script *script, uint32_t program)
{
	return mem_ledger_pool(script->ledger, "heap", program, MEM_EXACT);
}

static uint32_t account(struct script *script)
{
	struct opd_host *host = script->host;
	const char *function = word(script);
	const uint32_t caller = host->hold_named_site(host, 0, "job", word(script));
	const uint32_t below = host->hold_named_site(host, 0, "job", word(script));
	const uint32_t site = host->hold_named_site(host, below, "job", function);
	const uint32_t tag = mem_ledger_tag(script->ledger, pool(script, 0), site, NULL);

	return mem_ledger_stack(script->ledger, tag,
				host->hold_named_site(host, caller, "job", function));
}

static void book(struct script *script, const char *verb)
{
	struct mem_amount amount = { .bytes = number(script) };

	amount.count = number(script);
	if (strcmp(verb, "allocate") == 0)
		mem_ledger_allocate(script->ledger, account(script), amount,
				    amount.bytes / amount.count);
	else if (strcmp(verb, "release") == 0)
		mem_ledger_release(script->ledger, account(script), amount);
	else if (strcmp(verb, "leave") == 0)
		mem_ledger_leave(script->ledger, account(script), amount);
	else
		mem_ledger_forget(script->ledger, account(script), amount);
}

static void obey(struct script *script)
{
	const char *verb = word(script);

	if (strcmp(verb, "attach") == 0 || strcmp(verb, "ledger") == 0) {
		mem_ledger_free(script->ledger);
		script->ledger = mem_ledger_create(script->host, &script->tables, OP_SEC);
	} else if (strcmp(verb, "snapshot") == 0) {
		mem_ledger_snapshot(script->ledger, 1000 * OP_SEC + number(script) * OP_MSEC);
	} else if (strcmp(verb, "clock") == 0) {
		const uint64_t time = 1000 * OP_SEC + number(script) * OP_MSEC;

		script->host->pair_clocks(script->host, time, number(script) * OP_SEC);
	} else if (strcmp(verb, "fail") == 0) {
		mem_ledger_count_calls(script->ledger, pool(script, 0), 0, number(script));
	} else if (strcmp(verb, "size") == 0) {
		const uint64_t size = number(script);

		mem_ledger_size_pool(script->ledger, pool(script, 0), size, number(script));
	} else {
		book(script, verb);
	}
}

static int read_script(void *state, const char *path, struct op_error *err)
{
	struct script *script = state;
	OP_AUTO_FREE char *text = NULL;

	if (op_read_text_file(AT_FDCWD, path, 1 << 24, &text, err) < 0)
		return op_failure(err->code);
	for (struct op_lines lines = { .rest = text }; (script->rest = op_next_line(&lines));)
		obey(script);
	mem_ledger_free(op_take(&script->ledger));
	return 0;
}

static bool recognise(const char *path, const void *head, size_t size)
{
	(void)path;
	return size >= 6 && memcmp(head, "ledger", 6) == 0;
}

static int init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	struct script *script = *state = calloc(1, sizeof(*script));

	(void)args;
	if (!script)
		return op_nomem(err);
	script->host = host;
	script->tables.pools = host->declare_table(host, &mem_pools_table, err);
	script->tables.tags = host->declare_table(host, &mem_tags_table, err);
	script->tables.stacks = host->declare_table(host, &mem_stacks_table, err);
	return 0;
}

static const struct opd_ext_import_handlers import = {
	.size = sizeof(import),
	.recognise = recognise,
	.read = read_script,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = init,
	.ext_deinit = free,
	.ext_import = &import,
};

const struct opd_ext_options opd_ext_feature = {
	.size = sizeof(opd_ext_feature),
	.name = "ledger",
	.description = "Scripted memory figures",
	.handlers = &handlers,
};
