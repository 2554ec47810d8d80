/* Demangling, and lists of names. */
#include "libpp/demangle.h"
#include "libpp/list.h"
#include "tests/unit/unit.h"

static void expect(enum pp_demangling mode, const char *name, const char *expected)
{
	OP_AUTO(pp_demangler_free) struct pp_demangler demangler = { 0 };
	const char *shown = pp_demangle(&demangler, mode, name);

	ck_assert_str_eq(shown, expected);
	ck_assert(mode == PP_DEMANGLE_NONE ||
		  strcmp(pp_demangle(&demangler, mode, "_Z5afterv"), "after()") == 0);
}

START_TEST(both_languages_are_decoded)
{
	expect(PP_DEMANGLE_NORMAL, "_ZNK3geo5Shape4areaEid", "geo::Shape::area(int, double) const");
	expect(PP_DEMANGLE_NORMAL, "_Znwm@plt", "operator new(unsigned long)@plt");
	expect(PP_DEMANGLE_NORMAL, "_ZN4demo4spin17h0123456789abcdefE", "demo::spin");
	expect(PP_DEMANGLE_NORMAL, "_RNvCs1234_4demo4spin", "demo::spin");
	expect(PP_DEMANGLE_NORMAL, "_Zebra", "_Zebra");
	expect(PP_DEMANGLE_NORMAL, "i", "i");
	expect(PP_DEMANGLE_NONE, "_Z4spinv", "_Z4spinv");
}

START_TEST(smart_names_drop_default_arguments)
{
	expect(PP_DEMANGLE_SMART,
	       "_Z1fSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_EE",
	       "f(std::vector<std::string>)");
	expect(PP_DEMANGLE_SMART, "_Z1fSt3mapIiiSt4lessIiESaISt4pairIKiiEEE",
	       "f(std::map<int, int>)");
}

START_TEST(hostile_names_stay_raw)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	char name[8192] = "_Z1f1A1BIS_S_E";

	/* Each argument is a pair of the one before. */
	for (size_t i = 1; digits[i]; i++)
		sprintf(name + strlen(name), "S0_IS%c_S%c_E", digits[i], digits[i]);
	expect(PP_DEMANGLE_NORMAL, name, name);

	/* 62^10 lifetimes, in a part of the name that is parsed but never printed. */
	expect(PP_DEMANGLE_NORMAL, "_RC1aIC1bFGZZZZZZZZZZ_EuE", "_RC1aIC1bFGZZZZZZZZZZ_EuE");

	memset(name + 4, 'P', sizeof(name) - 5);
	expect(PP_DEMANGLE_NORMAL, name, name);
	name[4000] = '\0';
	expect(PP_DEMANGLE_NORMAL, name, name);
}

START_TEST(lists_keep_signatures_whole)
{
	OP_AUTO(pp_list_free) struct pp_list list = { 0 };

	assert_ok(pp_list_split(&list, "a, f(int, char),,operator<,x\\,y,", &err));
	ck_assert_uint_eq(list.count, 4);
	ck_assert(pp_list_has(&list, "a") && pp_list_has(&list, "f(int, char)") &&
		  pp_list_has(&list, "operator<") && pp_list_has(&list, "x,y"));
	assert_ok(pp_list_split(&list, "Map<K,V>::get,operator<<(A),operator>>(A),*vec<*,*set<*>",
				&err));
	ck_assert_uint_eq(list.count, 9);
	ck_assert(pp_list_has(&list, "Map<K,V>::get") && pp_list_has(&list, "operator>>(A)") &&
		  pp_list_has(&list, "*vec<*"));
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, both_languages_are_decoded);
	tcase_add_test(tests, smart_names_drop_default_arguments);
	tcase_add_test(tests, hostile_names_stay_raw);
	tcase_add_test(tests, lists_keep_signatures_whole);
}
