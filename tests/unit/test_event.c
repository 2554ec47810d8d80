/* Specs and names. Hardware encodings are those of Intel's and AMD's manuals. */
#include "libop/event.h"

#include "libop/event_cpu.h"
#include "tests/unit/unit.h"

/* The tables of the source tree, as none are installed beside the tests. */
#ifndef SOURCE_EVENTS
#define SOURCE_EVENTS "events"
#endif

static struct op_event event;

static int resolve_with(const char *text, struct op_features *features)
{
	struct op_event_spec spec;

	return op_event_parse(&spec, text, &err) ?: op_event_resolve(&event, &spec, features, &err);
}

static int resolve(const char *text)
{
	return resolve_with(text, NULL);
}

static const struct {
	const char *text, *shortest;
	struct op_event_spec spec;
} good_specs[] = {
	{ "a", "a", { "a", "", 0, false, true, true, 0 } },
	{ "a::::", "a", { "a", "", 0, false, true, true, 0 } },
	{ " a : 0x10 ", "a:16", { "a", "", 16, false, true, true, 0 } },
	{ "a:99hz", "a:99hz", { "a", "", 99, true, true, true, 0 } },
	{ "a:2 KHz", "a:2000hz", { "a", "", 2000, true, true, true, 0 } },
	{ "a::M+N", "a::M+N", { "a", "M+N", 0, false, true, true, 0 } },
	{ "a:5:0:1:1", "a:5:0", { "a", "0", 5, false, true, true, 0 } },
	{ "a:::0", "a:::0:1", { "a", "", 0, false, false, true, 0 } },
	{ "a:5:0x41:1:0", "a:5:0x41:1:0", { "a", "0x41", 5, false, true, false, 0 } },
	{ "a:u", "a:::0:1", { "a", "", 0, false, false, true, 0 } },
	{ "a:P", "a", { "a", "", 0, false, true, true, 0 } },
	{ "a:5:kpp", "a:5::1:0:pp", { "a", "", 5, false, true, false, 2 } },
	{ "a:ppp:5", "a:5:ppp", { "a", "", 5, false, true, true, 3 } },
	{ "p/a=1,b/up:5", "p/a=1,b/:5::0:1:p", { "p/a=1,b/", "", 5, false, false, true, 1 } },
	{ "s:s_x:5", "s:s_x:5", { "s:s_x", "", 5, false, true, true, 0 } },
	{ "9p:9p_req", "9p:9p_req", { "9p:9p_req", "", 0, false, true, true, 0 } },
};

START_TEST(specs_parse_and_format)
{
	const struct op_event_spec *wanted = &good_specs[_i].spec;
	const char *forms[] = { good_specs[_i].text, good_specs[_i].shortest };
	char text[OP_EVENT_SPEC_SIZE];
	struct op_event_spec spec;

	for (size_t i = 0; i < OP_COUNT_OF(forms); i++) {
		assert_ok(op_event_parse(&spec, forms[i], &err));
		ck_assert_str_eq(spec.name, wanted->name);
		ck_assert_str_eq(spec.mask, wanted->mask);
		ck_assert_uint_eq(spec.count, wanted->count);
		ck_assert_uint_eq(spec.precise, wanted->precise);
		ck_assert(spec.is_rate == wanted->is_rate && spec.kernel == wanted->kernel &&
			  spec.user == wanted->user);
		ck_assert_str_eq(op_event_format(text, &spec), good_specs[_i].shortest);
	}
}
END_TEST

static const char *const refusals[][2] = {
	{ "", "no name" },
	{ ":100", "no name" },
	{ "cs:1:0:1:1:1", "too many fields" },
	{ "cs:0", "from 1 to" },
	{ "cs:-5", "'-5'" },
	{ "cs:1e6", "'1e6'" },
	{ "cs:hz", "'hz'" },
	{ "cs:9223372036854775808", "2^63-1" },
	{ "cs:9223372036854776khz", "2^63-1" },
	{ "cs:1:0:2", "KERNEL must be 0 or 1" },
	{ "cs:1:0:1:yes", "USER must be 0 or 1" },
	{ "cs:1:0:0:0", "count nothing" },
	{ "cycles:pppp", "highest precision" },
	{ "cycles:::1:0:u", "count nothing" },
	{ "cycles:x", "no unit masks" },
	{ "r1a8::1", "no unit masks" },
	{ "r11112222333344445", "16 digits" },
	{ "cpu/event=1", "both slashes" },
	{ "cs:1:0:0:1", "in the kernel only" },
	{ "cpu-clock:997", "minimum of 10000 ns" },
	{ "cpu-clock:997", "cpu-clock:997hz" },
	{ "cpu-clock::3", "no unit masks" },
	{ "cpu_clok", "did you mean 'cpu-clock'" },
	{ "pagefaults", "did you mean 'page-faults'" },
	{ "zzzzzzzzzzzz", "'ophelp' lists" },
};

START_TEST(bad_specs_are_refused)
{
	assert_fails(resolve(refusals[_i][0]), refusals[_i][1]);
}
END_TEST

START_TEST(long_specs_are_refused)
{
	char text[2 * OP_EVENT_SPEC_SIZE] = "";

	memset(text, 'a', OP_EVENT_NAME_SIZE);
	assert_fails(resolve(text), "at most 191");
	memset(text, 'a', sizeof(text) - 1);
	assert_fails(resolve(text), "more than 511");
}
END_TEST

START_TEST(lists_split_at_commas)
{
	ck_assert_uint_eq(op_event_list_span("cs:1,cycles"), 4);
	ck_assert_uint_eq(op_event_list_span("cs"), 2);
	ck_assert_uint_eq(op_event_list_span("p/a,b/:1,cs"), 8);
}
END_TEST

static const struct {
	const char *text, *name, *unit;
	uint32_t type, config;
} kernel_events[] = {
	{ "CPU-Clock:99hz:0", "cpu-clock", "ns", 1, 0 },
	{ "task-clock", "task-clock", "ns", 1, 1 },
	{ "faults", "page-faults", "events", 1, 2 },
	{ "cs", "context-switches", "events", 1, 3 },
	{ "cpu-cycles", "cycles", "cycles", 0, 0 },
	{ "branches", "branch-instructions", "events", 0, 4 },
	{ "l1-dcache-load-misses", "L1-dcache-load-misses", "events", 3, 0x10000 },
	{ "LLC-stores", "LLC-stores", "events", 3, 0x102 },
	{ "dTLB-prefetch-misses", "dTLB-prefetch-misses", "events", 3, 0x10203 },
};

START_TEST(kernel_events_resolve)
{
	assert_ok(resolve(kernel_events[_i].text));
	ck_assert_str_eq(event.spec.name, kernel_events[_i].name);
	ck_assert_str_eq(event.unit, kernel_events[_i].unit);
	ck_assert_uint_eq(event.encodings[0].attr.type, kernel_events[_i].type);
	ck_assert_uint_eq((uint32_t)event.encodings[0].attr.config, kernel_events[_i].config);
}
END_TEST

START_TEST(flags_become_exclusions)
{
	const struct perf_event_attr *attr = &event.encodings[0].attr;

	assert_ok(resolve("faults:::0:1"));
	ck_assert(attr->exclude_kernel && attr->exclude_hv && !attr->exclude_user);
	assert_ok(resolve("faults:::1:0"));
	ck_assert(!attr->exclude_kernel && attr->exclude_user);
}
END_TEST

/* The variable is libpfm4's own. */
static void pretend_x86(const char *pmu)
{
#ifndef __x86_64__
	skip_test("libpfm4 has its x86 tables only on x86");
#endif
	ck_assert(setenv("LIBPFM_FORCE_PMU", pmu, 1) == 0);
}

static const struct {
	const char *pmu, *text;
	uint64_t config;
} hardware_events[] = {
	{ "skl", "MEM_LOAD_RETIRED::L1_MISS", 0x08d1 },
	{ "skl", "mem_load_retired:5000:0x10", 0x10d1 },
	{ "skl", "LONGEST_LAT_CACHE::0x41", 0x412e },
	{ "skl", "UOPS_ISSUED", 0x010e },
	{ "skl", "UOPS_ISSUED:5000:0", 0x010e },
	{ "skl", "UOPS_ISSUED::stall_cycles", 0x0180010e },
	{ "skl", "CPU_CLK_UNHALTED::REF_XCLK", 0x013c },
	{ "skl", "OFFCORE_RESPONSE_0", 0x01b7 },
	{ "ivb", "LLC_REFERENCES", 0x4f2e },
	{ "amd64_fam17h_zen2", "RETIRED_UOPS", 0xc1 },
	{ "amd64_fam17h_zen2", "LS_DISPATCH::LD_DISPATCH+STORE_DISPATCH", 0x0329 },
	{ "amd64_fam17h_zen2", "LS_DISPATCH::5", 0x0529 },
	{ "amd64_fam17h_zen2", "RETIRED_FUSED_INSTRUCTIONS", 0x1000000d0 },
};

START_TEST(hardware_events_encode)
{
	pretend_x86(hardware_events[_i].pmu);
	assert_ok(resolve(hardware_events[_i].text));
	ck_assert_uint_eq(event.nr_encodings, 1);
	ck_assert_uint_eq(event.encodings[0].attr.type, PERF_TYPE_RAW);
	ck_assert_uint_eq(event.encodings[0].attr.config, hardware_events[_i].config);
}
END_TEST

/*
 * The codes are the vendors', as the kernel's tools/perf/pmu-events has them. On x86 the event is
 * at bit 0, the mask at 8, edge at 18, any-thread at 21, invert at 23 and the counter mask at 24.
 */
static const struct {
	const char *cpu, *text;
	uint64_t config;
} published_events[] = {
	{ "i386/skylake", "LD_BLOCKS.STORE_FORWARD", 0x0203 },
	{ "i386/skylake", "ld_blocks:no_sr:100003:u", 0x0803 },
	{ "i386/skylake", "INT_MISC:2000003:0x80", 0x800d },
	{ "i386/skylake", "INT_MISC.RECOVERY_CYCLES_ANY", 0x0020010d },
	{ "i386/skylake", "RS_EVENTS.EMPTY_CYCLES", 0x015e },
	{ "skl", "UOPS_ISSUED:ANY:c=1:i", 0x0180010e },
	{ "skl", "UOPS_ISSUED:5000:1+c=1+i=1", 0x0180010e },
	{ "skl", "CPU_CLK_UNHALTED:THREAD_P:c=1:e", 0x0104003c },
	{ "skl", "r1a8", 0x01a8 },
	{ "amd64_fam17h_zen2", "RETIRED_TAKEN_BRANCH_INSTRUCTIONS", 0xc4 },
	{ "amd64_fam17h_zen2", "RETIRED_NEAR_RETURNS:c=2", 0x020000c8 },
	{ "amd64_fam17h_zen2", "RETIRED_MMX_FP_INSTRUCTIONS.SSE_INSTR", 0x04cb },
	{ "amd64_fam17h_zen2", "TAGGED_IBS_OPS::2", 0x1000002cf },
	{ "arm/armv8-pmuv3", "L1D_CACHE_REFILL", 0x03 },
	{ "arm/armv8-pmuv3", "BR_MIS_PRED", 0x10 },
	{ "arm/armv8-pmuv3", "INST_SPEC", 0x1b },
	{ "arm/armv8-pmuv3", "STALL_BACKEND", 0x24 },
};

START_TEST(other_cpus_encode_as_published)
{
	OP_AUTO(op_cpu_type_free) struct op_cpu_type cpu = { 0 };
	struct op_event_spec spec;

#ifndef __x86_64__
	if (strncmp(published_events[_i].cpu, "arm", 3) != 0)
		skip_test("libpfm4 has its x86 tables only on x86");
#endif
	ck_assert(setenv("OPROFILE_EVENTS_DIR", SOURCE_EVENTS, 1) == 0);
	assert_ok(op_cpu_type_load(&cpu, published_events[_i].cpu, &err));
	assert_ok(op_event_parse(&spec, published_events[_i].text, &err));
	assert_ok(op_event_resolve_on(&event, &spec, &cpu, NULL, &err));
	ck_assert_uint_eq(event.encodings[0].attr.config, published_events[_i].config);
}
END_TEST

START_TEST(wrong_hardware_masks_are_refused)
{
	pretend_x86("skl");
	assert_fails(resolve("MEM_LOAD_RETIRD"), "did you mean 'MEM_LOAD_RETIRED'");
	assert_fails(resolve("MEM_LOAD_RETIRED::L1_MIS"), "did you mean 'L1_MISS'");
	assert_fails(resolve("LONGEST_LAT_CACHE::0x80"), "MISS=0x41");
	assert_fails(resolve("LONGEST_LAT_CACHE::MISS+REFERENCE"), "libpfm4 cannot encode");
	assert_fails(resolve("UOPS_ISSUED:ANY:c=256"), "libpfm4 cannot encode");
	assert_fails(resolve("UOPS_ISSUED:ANY:u=1"), "write :u or :k");
	assert_fails(resolve("MEM_LOAD_RETIRED"), "needs a unit mask");
	ck_assert_int_eq(err.code, ENODATA);
	ck_assert_uint_eq(event.code, 0xd1);
}
END_TEST

static const struct opd_ext_event *find_toy_event(void *state, unsigned int counter)
{
	static const struct opd_ext_event events[] = {
		{ sizeof(events[0]), "TOY_FIRST", NULL, NULL, 0, 0, NULL },
		{ sizeof(events[0]), "TOY_BYTES", "bytes", "Bytes", 0, 0, NULL },
	};

	ck_assert_ptr_null(state);
	return counter < OP_COUNT_OF(events) ? &events[counter] : NULL;
}

static int start_toy(void **state, struct opd_host *host, const char *args, struct op_error *error)
{
	return op_fail(error, EINVAL, "resolving started the feature: %p %p %s", (void *)state,
		       (void *)host, args);
}

START_TEST(features_name_their_events)
{
	static const struct opd_ext_sfile_handlers sfile = { sizeof(sfile),
							     .find_counter_event = find_toy_event };
	static const struct opd_ext_handlers handlers = { sizeof(handlers), start_toy,
							  .ext_sfile = &sfile };
	static const struct opd_ext_options toy = { sizeof(toy), "toy", "A toy", &handlers, NULL };
	static const struct opd_ext_options *const builtins[] = { &toy, NULL };
	OP_AUTO(op_features_free) struct op_features features = { .builtins = builtins };

	assert_ok(resolve_with("toy_bytes:10:any", &features));
	ck_assert_str_eq(event.spec.name, "TOY_BYTES");
	ck_assert_str_eq(event.spec.mask, "any");
	ck_assert_str_eq(event.feature, "toy");
	ck_assert_str_eq(event.unit, "bytes");
	ck_assert_uint_eq(event.counter, 1);
	ck_assert_uint_eq(event.nr_encodings, 0);
	assert_fails(resolve_with("TOY_BITES", &features), "did you mean 'TOY_BYTES'");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, specs_parse_and_format, 0, OP_COUNT_OF(good_specs));
	tcase_add_loop_test(tests, bad_specs_are_refused, 0, OP_COUNT_OF(refusals));
	tcase_add_test(tests, long_specs_are_refused);
	tcase_add_test(tests, lists_split_at_commas);
	tcase_add_loop_test(tests, kernel_events_resolve, 0, OP_COUNT_OF(kernel_events));
	tcase_add_test(tests, flags_become_exclusions);
	tcase_add_loop_test(tests, hardware_events_encode, 0, OP_COUNT_OF(hardware_events));
	tcase_add_loop_test(tests, other_cpus_encode_as_published, 0,
			    OP_COUNT_OF(published_events));
	tcase_add_test(tests, wrong_hardware_masks_are_refused);
	tcase_add_test(tests, features_name_their_events);
}
