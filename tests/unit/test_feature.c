/* Plug-in files are tested end to end, in tests/e2e/test_plugin.py. */
#include "libop/feature.h"
#include "tests/unit/unit.h"

static int init(void **state, struct opd_host *host, const char *args, struct op_error *error)
{
	(void)state, (void)host, (void)args, (void)error;
	return 0;
}

static const struct opd_ext_event *one_event(void *state, unsigned int counter)
{
	static const struct opd_ext_event event = { .size = sizeof(event), .name = "one" };

	(void)state;
	return counter ? NULL : &event;
}

/* Each test has a process to itself, so it may spoil these. */
static struct opd_ext_sfile_handlers sfile = { sizeof(sfile), .find_counter_event = one_event };
static struct opd_ext_handlers handlers = { sizeof(handlers), init, .ext_sfile = &sfile };
static struct opd_ext_options zebra = { sizeof(zebra), "zebra", NULL, &handlers, NULL };
static struct opd_ext_options apple = { sizeof(apple), "apple", "A fruit", &handlers, NULL };
static const struct opd_ext_options *const builtins[] = { &zebra, &apple, NULL };

static struct op_features features = { .builtins = builtins };
static const struct op_feature *feature;

static int find(const char *name)
{
	return op_features_find(&features, name, &feature, &err);
}

START_TEST(a_feature_is_loaded_once_and_by_its_whole_name)
{
	assert_ok(find("apple"));
	assert_ok(find("apple"));
	ck_assert_str_eq(feature->description, "A fruit");
	ck_assert_uint_eq(features.loaded.count, 1);
	assert_fails(find("app"), "did you mean 'apple'?");
	assert_fails(find("unheard-of"), "--list-ext-opt");
}

START_TEST(all_features_are_listed_by_name)
{
	op_features_load_all(&features, &(struct op_log){ .program = "test", .terminal = stderr });
	ck_assert_uint_ge(features.loaded.count, 2);
	ck_assert_str_eq(features.loaded.at[0]->name, "apple");
	ck_assert_str_eq(features.loaded.at[features.loaded.count - 1]->name, "zebra");
	op_features_free(&features);
}

START_TEST(what_a_feature_leaves_out_gets_a_default)
{
	struct opd_ext_event event;

	assert_ok(find("zebra"));
	ck_assert_str_eq(feature->description, "");
	ck_assert(!feature->trans.sample);
	ck_assert(op_feature_event(feature, NULL, 0, &event));
	ck_assert_str_eq(event.unit, "events");
	ck_assert(!op_feature_event(feature, NULL, 1, &event));
}

START_TEST(an_older_table_is_not_read_past_its_size)
{
	handlers.size = offsetof(struct opd_ext_handlers, ext_sfile);
	assert_ok(find("apple"));
	ck_assert(feature->handlers.ext_init == init && !feature->sfile.find_counter_event);
}

START_TEST(a_newer_table_is_refused_only_if_it_uses_its_new_members)
{
	size_t theirs[3] = { sizeof(theirs), 5, 0 }, ours[2];

	assert_ok(op_adopt(ours, sizeof(ours), theirs, "table", &err));
	ck_assert_uint_eq(ours[1], 5);
	theirs[2] = 1;
	assert_fails(op_adopt(ours, sizeof(ours), theirs, "table", &err), "newer");
}

START_TEST(a_broken_table_is_named)
{
	static const size_t impossible[] = { 0, sizeof(size_t), sizeof(sfile) - 1, 1 << 20 };

	for (size_t i = 0; i < OP_COUNT_OF(impossible); i++) {
		sfile.size = impossible[i];
		assert_fails(find("apple"), "cannot load apple: its ext_sfile table has size");
	}
	handlers = (struct opd_ext_handlers){ .size = sizeof(handlers) };
	assert_fails(find("apple"), "no ext_init");
	ck_assert_uint_eq(features.loaded.count, 0);
}

START_TEST(a_spec_splits_at_its_first_colon)
{
	char name[OP_FEATURE_NAME_SIZE];
	const char *args;

	assert_ok(op_feature_split("Apple:A:b,c", name, &args, &err));
	ck_assert_str_eq(name, "apple");
	ck_assert_str_eq(args, "A:b,c");
	assert_ok(op_feature_split("apple", name, &args, &err));
	ck_assert_str_eq(args, "");
	assert_fails(op_feature_split(":a", name, &args, &err), "names no feature");
	assert_fails(op_feature_split("a-name-of-thirty-two-characters!", name, &args, &err),
		     "names no feature");
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_feature_is_loaded_once_and_by_its_whole_name);
	tcase_add_test(tests, all_features_are_listed_by_name);
	tcase_add_test(tests, what_a_feature_leaves_out_gets_a_default);
	tcase_add_test(tests, an_older_table_is_not_read_past_its_size);
	tcase_add_test(tests, a_newer_table_is_refused_only_if_it_uses_its_new_members);
	tcase_add_test(tests, a_broken_table_is_named);
	tcase_add_test(tests, a_spec_splits_at_its_first_colon);
}
