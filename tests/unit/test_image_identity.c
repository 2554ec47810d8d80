#include <fcntl.h>

#include "libimage/image.h"
#include "tests/unit/binaries.h"

static struct opimg_identity identify(const char *path)
{
	OP_AUTO_FD int fd = open(path, O_RDONLY);
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	struct opimg_identity identity;

	assert_ok(opimg_open(&image, fd, &err));
	assert_ok(opimg_identify(image, &identity, &err));
	return identity;
}

START_TEST(identity_is_of_content_alone)
{
	write_program();
	run("gcc -Wl,--build-id prog.c -o prog && cp prog copy && touch -d 2001-01-01 copy");

	struct opimg_identity prog = identify("prog"), copy = identify("copy");

	ck_assert_str_eq(prog.build_id, output_of("readelf -n prog | sed -n 's/.*Build ID: //p'"));
	ck_assert_uint_eq(prog.size, strtoull(output_of("wc -c <prog"), NULL, 10));
	ck_assert_str_eq(prog.digest, copy.digest);
}
END_TEST

START_TEST(programs_with_one_build_id_or_none_differ)
{
	const char *id = _i ? "0x0123456789abcdef" : "none";

	write_program();
	run("gcc -Wl,--build-id=%s prog.c -o a && gcc -Wl,--build-id=%s -DSTEP=5 prog.c -o b", id,
	    id);

	struct opimg_identity a = identify("a"), b = identify("b");

	ck_assert_str_eq(a.build_id, _i ? "0123456789abcdef" : "");
	ck_assert_str_eq(a.build_id, b.build_id);
	ck_assert_uint_eq(a.size, b.size);
	ck_assert_str_ne(a.digest, b.digest);
}
END_TEST

/* Sessions store digests, so the recipe must not drift. This is XXH3's own value for no input. */
START_TEST(the_digest_is_xxh3)
{
	write_text("empty", "");

	struct opimg_identity empty = identify("empty");

	ck_assert_str_eq(empty.digest, "99aa06d3014798d86001c324468d497f");
}
END_TEST

START_TEST(a_huge_file_is_sampled_to_its_last_byte)
{
	run("truncate -s 1T a b && printf x >>a && printf y >>b");

	struct opimg_identity a = identify("a"), b = identify("b");

	ck_assert_uint_eq(a.size, (UINT64_C(1) << 40) + 1);
	ck_assert_str_ne(a.digest, b.digest);
}
END_TEST

START_TEST(only_regular_files_are_images)
{
	OP_AUTO_FD int fd = open("/dev/zero", O_RDONLY);
	struct opimg *image;

	assert_fails(opimg_open(&image, fd, &err), "not a regular file");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, identity_is_of_content_alone);
	tcase_add_loop_test(tests, programs_with_one_build_id_or_none_differ, 0, 2);
	tcase_add_test(tests, the_digest_is_xxh3);
	tcase_add_test(tests, a_huge_file_is_sampled_to_its_last_byte);
	tcase_add_test(tests, only_regular_files_are_images);
}
