/* How often reports ask for debug data. The linker sends libpp's questions through this file. */
#include "libimage/lines.h"
#include "tests/unit/binaries.h"
#include "tests/unit/pp_session.h"

#define ADDRESSES 3

/* With --wrap=NAME, calls reach __wrap_NAME, and __real_NAME is the function itself. */
#define COUNTED(type, name)                                                                 \
	type real_##name(struct opimg_lines *, uint64_t,                                    \
			 struct opimg_place *) __asm__("__real_" #name);                    \
	type counted_##name(struct opimg_lines *, uint64_t,                                 \
			    struct opimg_place *) __asm__("__wrap_" #name);                 \
	type counted_##name(struct opimg_lines *lines, uint64_t at, struct opimg_place *to) \
	{                                                                                   \
		lookups++;                                                                  \
		return real_##name(lines, at, to);                                          \
	}

static int lookups;

COUNTED(bool, opimg_line_at)
COUNTED(bool, opimg_line_opening)
COUNTED(int, opimg_inlines_at)

/* Each round is a commit, a thread and a depth of its own, over the same addresses. */
static void sample(uint32_t first_round, uint32_t end)
{
	const struct place first = place_of("prog", "first");
	OP_AUTO_FREE char *path = realpath("prog", NULL);

	build_id = output_of("readelf -n prog | sed -n 's/.*Build ID: //p'");
	for (uint32_t round = first_round; round < end; round++) {
		uint32_t callers = 0;

		for (uint32_t depth = 0; depth <= round; depth++)
			callers = call(callers, path, first.offset);
		name(path, first.offset, OPDB_NAME_SYMBOL, "first");
		for (uint64_t i = 0; i < ADDRESSES; i++)
			record((struct samples){ 1, path, .offset = first.offset + i,
						 .callers = callers, .tgid = 1, .tid = round });
		commit();
	}
}

static int lookups_for(bool *flag)
{
	lookups = 0;
	options.by_symbol = *flag = true;
	options.inlines = options.debug_info = flag != &options.by_symbol;
	assert_ok(pp_list_add(&options.focus, "first", &err));
	assert_ok(report(""));
	return lookups;
}

START_TEST(more_samples_cost_no_more_lookups)
{
	write_program();
	run("gcc -g -Wl,--build-id prog.c -o prog");
	sample(0, 1);

	const int for_graph = lookups_for(&options.callgraph);
	const int for_details = lookups_for(&options.details);

	assert_has(output, "prog.c:");
	ck_assert_int_ge(OP_MIN(for_graph, for_details), ADDRESSES);
	sample(1, 10);
	ck_assert_int_eq(lookups_for(&options.callgraph), for_graph);
	ck_assert_int_eq(lookups_for(&options.details), for_details);
	ck_assert_int_eq(lookups_for(&options.by_symbol), 0);
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, more_samples_cost_no_more_lookups);
}
