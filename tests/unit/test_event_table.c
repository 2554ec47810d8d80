#include "libop/event_table.h"

#include <fcntl.h>

#include <opscope/file.h>

#include "tests/unit/unit.h"

#define MASKS                                                 \
	"name:bits type:bitmask default:0x3\n"                \
	"\t0x1 One\n"                                         \
	"\t0x2 Two\n"                                         \
	"\t0x4 extra: four Four\n"                            \
	"name:one type:exclusive default:plain\n"             \
	"\t0x1 extra:inv,cmask=1 stalls Cycles without any\n" \
	"\t0x1 extra: plain All\n"                            \
	"\t0x2 extra:edge,pebs rises Rising edges\n"          \
	"\t0x2 extra:any both Both threads\n"

static struct op_event_entries entries;

static void put(const char *table, const char *file, const char *text)
{
	assert_ok(op_make_dirs(table, 0755, &err));

	OP_AUTO_FD int dir = open(table, O_RDONLY | O_DIRECTORY);
	OP_AUTO_FD int fd = openat(dir, file, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	ck_assert(op_write_all(fd, text, strlen(text)) == 0);
}

static int load(const char *masks, const char *events)
{
	op_entries_free(&entries);
	put("t", "unit_masks", masks);
	put("t", "events", events);
	return op_event_table_load(&entries, ".", "t", &err);
}

static const char *const spellings[][2] = {
	{ MASKS, "event:0x2a counters:0,3 um:bits minimum:500 name:MINE : What: it counts\n" },
	{ "\xef\xbb\xbf" MASKS,
	  "\xef\xbb\xbf# A title\r\n\r\n"
	  "name:MINE minimum:500 um:bits counters:0,3 event:0x2a : What: it counts\r\n\r\n" },
	{ "NAME:bits TYPE:Bitmask DEFAULT:0X3\r    0x1 One\r0x2 Two\r  0x4 Four",
	  "  Event:2A\tCOUNTERS:0,3  um:BITS minimum:500 filter:1 name:MINE\t:\tWhat: it counts "
	  " " },
};

START_TEST(tables_read_alike_however_saved)
{
	assert_ok(load(spellings[_i][0], spellings[_i][1]));
	ck_assert_uint_eq(entries.list.count, 1);

	const struct op_event_entry *entry = entries.list.at;

	ck_assert_str_eq(entry->name, "MINE");
	ck_assert_str_eq(entry->description, "What: it counts");
	ck_assert(entry->code == 0x2a && entry->counters == 0x9 && entry->minimum == 500);
	ck_assert_uint_eq(entry->masks.list.count, 3);
	ck_assert_str_eq(entry->masks.list.at[2].description, "Four");
}
END_TEST

static const char *const mistakes[][3] = {
	{ "", "\n\nname:A ext:x minimun:5",
	  "t/events:3: there is no tag 'minimun:'; did you mean" },
	{ "", "My events\n", "t/events:1: 'My' is not TAG:VALUE" },
	{ "", "name:A ext:x no colon", "a lone ':'" },
	{ "", "ext:x", "needs name:" },
	{ "", "name:A", "exactly one of" },
	{ "", "name:A ext:x alias:cs", "exactly one of" },
	{ "", "name:A name:B ext:x", "given twice" },
	{ "", "name:A counters:0", "needs event:" },
	{ "", "name:A counters:32 event:1", "'32' is not a decimal number up to 31" },
	{ "", "name:A counters:0 event:0x100000000", "not a hexadecimal number" },
	{ "", "name:A ext:x minimum:1,000", "'1,000' is not a decimal" },
	{ "", "name:../A ext:x", "'../A' is not a name" },
	{ "", "name:A alias:nothing", "alias:nothing names no" },
	{ "", "name:A ext:x um:absent", "has no set 'absent'" },
	{ "", "name:A ext:x\nname:a ext:x", "t/events:2: a is in this file twice" },
	{ "", "include:t", "include itself" },
	{ "", "include:absent", "t/events:1: cannot read ./absent/events" },
	{ "", "\xff\xfen", "UTF-16" },
	{ MASKS, "name:A ext:x um:bits,one", "not of one type" },
	{ "\t0x1 One", "", "t/unit_masks:1: this mask has no line" },
	{ "name:s type:any default:0", "", "not mandatory, exclusive or bitmask" },
	{ "name:s type:bitmask", "", "needs name:, type: and default:" },
	{ "name:s type:bitmask default:1\n\t0x1 extra:odd n", "", "unit_masks:2: 'odd' is not" },
	{ "name:s type:bitmask default:2\n\t0x1 One", "name:A ext:x um:s", "default of its masks" },
};

START_TEST(mistakes_give_file_and_line)
{
	assert_fails(load(mistakes[_i][0], mistakes[_i][1]), mistakes[_i][2]);
}
END_TEST

START_TEST(tables_include_others)
{
	put("base", "unit_masks", MASKS);
	put("base", "events", "name:A ext:x : Theirs\nname:B ext:x um:one\n");
	assert_ok(load("include:base", "name:A ext:x um:bits : Ours\ninclude:base\n"));
	ck_assert_uint_eq(entries.list.count, 2);
	ck_assert_str_eq(entries.list.at[0].description, "Ours");
	ck_assert_uint_eq(entries.list.at[1].masks.list.count, 4);
}
END_TEST

static const struct {
	size_t entry;
	const char *text, *refusal;
	uint64_t value, extra_bits;
} choices[] = {
	{ 0, "", NULL, 3, 0 },
	{ 0, "0", NULL, 3, 0 },
	{ 0, "0x5", NULL, 5, 0 },
	{ 0, "FOUR", NULL, 4, 0 },
	{ 0, "9", "its masks are 0x1, 0x2, four=0x4", 0, 0 },
	{ 1, "", NULL, 1, 0 },
	{ 1, "1", NULL, 1, 0 },
	{ 1, "stalls", NULL, 1, 0x1800000 },
	{ 1, "2", "give one by name", 0, 0 },
	{ 1, "3", "no unit mask 0x3", 0, 0 },
	{ 1, "plain+both", "one unit mask at a time", 0, 0 },
	{ 1, "stals", "did you mean 'stalls'", 0, 0 },
};

START_TEST(masks_are_chosen_by_name_or_number)
{
	struct op_mask_choice choice;

	assert_ok(load(MASKS, "name:A ext:x um:bits\nname:B ext:x um:one"));

	int rc = op_mask_choose(&choice, &entries.list.at[choices[_i].entry], choices[_i].text,
				&err);

	if (choices[_i].refusal) {
		assert_fails(rc, choices[_i].refusal);
		return;
	}
	assert_ok(rc);
	ck_assert_uint_eq(choice.value, choices[_i].value);
	ck_assert_uint_eq(choice.extra_bits, choices[_i].extra_bits);
}
END_TEST

START_TEST(raw_events_fill_the_event_select)
{
	struct op_event event = { .spec.mask = "rises" };

#ifndef __x86_64__
	skip_test("the layout is that of x86");
#endif
	assert_ok(load(MASKS, "name:A event:0x1d0 counters:cpuid um:one unit:cycles"));
	assert_ok(op_entry_encode(&event, entries.list.at, &err));
	ck_assert_uint_eq(event.encodings[0].attr.config, 0x1000402d0);
	ck_assert_uint_eq(event.encodings[0].attr.precise_ip, 2);
	ck_assert_str_eq(event.unit, "cycles");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, tables_read_alike_however_saved, 0, OP_COUNT_OF(spellings));
	tcase_add_loop_test(tests, mistakes_give_file_and_line, 0, OP_COUNT_OF(mistakes));
	tcase_add_test(tests, tables_include_others);
	tcase_add_loop_test(tests, masks_are_chosen_by_name_or_number, 0, OP_COUNT_OF(choices));
	tcase_add_test(tests, raw_events_fill_the_event_select);
}
