#include <fcntl.h>
#include <sys/mman.h>

#include <opscope/buf.h>
#include <opscope/file.h>

#include "daemon/jit_editions.h"
#include "tests/unit/unit.h"

static struct opimg_jit_file file;
static struct op_buf dump;
static bool is_big_endian;

static void begin(enum opimg_jit_format format)
{
	opimg_jit_init(&file, memfd_create("file", 0), format);
	ck_assert_int_eq(fcntl(file.fd, F_SETFL, O_APPEND), 0);
}

static void read_new(bool is_final)
{
	opimg_jit_read(&file, is_final, &(struct opimg_jit_budget){ SIZE_MAX, 1 << 20 });
}

static void append(const void *bytes, size_t size)
{
	ck_assert_int_eq(op_write_all(file.fd, bytes, size), 0);
	read_new(false);
}

static void append_text(const char *text)
{
	append(text, strlen(text));
}

static const char *name_at(uint64_t address, uint64_t time)
{
	static char name[OPIMG_JIT_MAX_NAME + 1];
	struct opimg_jit_query query = { .address = address, .from = time, .to = time };

	opimg_jit_find(&file, &query, 1, (struct opimg_jit_terms){ .may_be_late = true });
	return query.code && opimg_jit_name(&file, query.code, name) ? name : "";
}

#define assert_name(address, name) ck_assert_str_eq(name_at(address, op_now()), name)

START_TEST(a_map_as_it_may_be_written)
{
	begin(OPIMG_JIT_MAP);
	append_text("\xef\xbb\xbf"
		    "1000 10 plain name\n\n0x2000 0X1F crlf\r\n  30aB\t10\t tabs \r4000 0 empty\n");
	ck_assert_ptr_null(file.fault);
	assert_name(0xfff, "");
	assert_name(0x100f, "plain name");
	assert_name(0x1010, "");
	assert_name(0x201e, "crlf");
	assert_name(0x30ab, "tabs");
	assert_name(0x4000, "");
	append_text("A title\n10000000000005000 10 vast\nffffffffffffffff 10 wraps\n6000 10 on\n");
	ck_assert_ptr_nonnull(file.fault);
	assert_name(0x5000, "");
	assert_name(1, "");
	assert_name(0x6000, "on");
}

START_TEST(a_line_counts_once_it_is_whole)
{
	begin(OPIMG_JIT_MAP);
	for (const char *at = "1000 10 whole"; *at; at++) {
		append(at, 1);
		assert_name(0x1000, "");
	}
	append_text("\n2000 10 last");
	assert_name(0x1000, "whole");
	read_new(true);
	assert_name(0x2000, "last");
}

START_TEST(a_long_name_is_cut)
{
	static char name[200000];

	memset(name, 'a', sizeof(name));
	begin(OPIMG_JIT_MAP);
	append_text("1000 10 ");
	append(name, sizeof(name));
	append_text(" 10 still the name\n2000 10 next\n");
	ck_assert_uint_eq(strlen(name_at(0x1000, op_now())), OPIMG_JIT_MAX_NAME);
	assert_name(0x2000, "next");
	ck_assert_ptr_null(file.fault);
}

START_TEST(a_map_that_is_written_anew)
{
	begin(OPIMG_JIT_MAP);
	append_text("1000 10 one\n");
	ck_assert_int_eq(ftruncate(file.fd, 0), 0);
	append_text("2000 10 two\n3000 10 three\n");
	assert_name(0x1000, "");
	assert_name(0x2000, "two");
}

START_TEST(stale_lines_stay_stale_when_more_come)
{
	begin(OPIMG_JIT_MAP);
	dprintf(file.fd, "1000 10 stale\n");
	opimg_jit_disown(&file);
	append_text("2000 10 fresh\n");
	assert_name(0x1000, "");
	assert_name(0x2000, "fresh");
}

START_TEST(reading_keeps_to_its_budget)
{
	struct opimg_jit_budget budget = { 100000, SIZE_MAX };

	begin(OPIMG_JIT_MAP);
	for (int i = 1; i <= 20000; i++)
		dprintf(file.fd, "%x0 10 name\n", i);
	opimg_jit_read(&file, false, &budget);
	ck_assert_uint_gt(opimg_jit_count(&file), 1000);
	ck_assert_uint_lt(file.position, 100000);
	budget = (struct opimg_jit_budget){ SIZE_MAX, 15000 - opimg_jit_count(&file) };
	opimg_jit_read(&file, false, &budget);
	ck_assert_uint_eq(opimg_jit_count(&file), 15000);
	ck_assert_ptr_nonnull(strstr(file.fault, "no room"));
}

static void put(uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		op_put_bytes(
			&dump,
			&(uint8_t){ (uint8_t)(value >> 8 * (is_big_endian ? size - 1 - i : i)) },
			1);
}

static void put_record(uint32_t type, uint64_t time, const uint64_t *words, size_t count,
		       const char *rest)
{
	const size_t size = rest ? strlen(rest) + 1 : 0;

	put(type, 4);
	put(16 + 8 * count + size, 4);
	put(time, 8);
	for (size_t i = 0; i < count; i++)
		put(words[i], 8);
	if (rest)
		op_put_bytes(&dump, rest, size);
}

static void make_dump(void)
{
	static const uint32_t header[] = { 0x4a695444, 1, 40, 62, 0, 1, 0, 0, 0, 0 };

	for (size_t i = 0; i < OP_COUNT_OF(header); i++)
		put(header[i], 4);
	put_record(0, 100, (uint64_t[]){ 0, 0x1000, 0x1000, 0x20, 1 }, 5, "mover");
	put_record(77, 150, NULL, 0, "of the future");
	put_record(1, 200, (uint64_t[]){ 0, 0x2000, 0x1000, 0x2000, 0x20, 1 }, 6, NULL);
	put_record(0, 300, (uint64_t[]){ 0, 0x2010, 0x2010, 0x20, 2 }, 5, "usurper");
}

START_TEST(a_dump_that_comes_a_byte_at_a_time)
{
	is_big_endian = _i;
	make_dump();
	begin(OPIMG_JIT_DUMP);
	for (size_t i = 0; i < dump.size; i++) {
		assert_name(0x202f, "");
		append(dump.bytes + i, 1);
	}
	ck_assert_ptr_null(file.fault);
	ck_assert_str_eq(name_at(0x1000, 50), "mover");
	ck_assert_str_eq(name_at(0x1000, 150), "mover");
	ck_assert_str_eq(name_at(0x1000, 250), "");
	ck_assert_str_eq(name_at(0x2010, 250), "mover");
	ck_assert_str_eq(name_at(0x2010, 350), "usurper");
	opimg_jit_forget(&file, 250);
	ck_assert_uint_eq(opimg_jit_count(&file), 2);
}

START_TEST(a_damaged_dump_is_read_within_bounds)
{
	make_dump();
	for (size_t i = 0; i < 8 * dump.size; i++) {
		dump.bytes[i / 8] ^= (uint8_t)(1 << i % 8);
		begin(OPIMG_JIT_DUMP);
		append(dump.bytes, dump.size);
		ck_assert_uint_le(file.position, dump.size);
		ck_assert_uint_lt(strlen(name_at(0x2010, 350)), dump.size);
		ck_assert(i >= 32 || file.fault);
		opimg_jit_free(&file);
		dump.bytes[i / 8] ^= (uint8_t)(1 << i % 8);
	}
}

static uint32_t place(struct opd_jit_shelf *shelf, uint64_t start, uint32_t name)
{
	return opd_jit_place(
		shelf, &(struct opimg_jit_code){ .start = start, .size = 16, .name_hash = name });
}

START_TEST(only_code_that_overlaps_goes_to_another_edition)
{
	struct opd_jit_shelf shelf = { 0 };

	opd_jit_editions_init(&shelf);
	ck_assert_uint_eq(place(&shelf, 0x100, 1), 0);
	ck_assert_uint_eq(place(&shelf, 0x110, 2), 0);
	ck_assert_uint_eq(place(&shelf, 0x0f1, 3), 1);
	ck_assert_uint_eq(place(&shelf, 0x100, 1), 0);
	ck_assert_uint_eq(opd_jit_place_unnamed(&shelf, 0x100, 1), 2);
	for (uint32_t i = 0; i < 200; i++)
		ck_assert_uint_eq(place(&shelf, 0x900, i), i);
	opd_jit_editions_free(&shelf);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_map_as_it_may_be_written);
	tcase_add_test(tests, a_line_counts_once_it_is_whole);
	tcase_add_test(tests, a_long_name_is_cut);
	tcase_add_test(tests, a_map_that_is_written_anew);
	tcase_add_test(tests, stale_lines_stay_stale_when_more_come);
	tcase_add_test(tests, reading_keeps_to_its_budget);
	tcase_add_loop_test(tests, a_dump_that_comes_a_byte_at_a_time, 0, 2);
	tcase_add_test(tests, a_damaged_dump_is_read_within_bounds);
	tcase_add_test(tests, only_code_that_overlaps_goes_to_another_edition);
}
