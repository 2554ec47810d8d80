/* The table of sites at sizes, and over spans of time, that no test program could reach. */
#include <fcntl.h>

#include "daemon/sites.h"
#include "tests/unit/unit.h"

static const struct op_log quiet;
static struct op_settings settings;
static struct opd_images images;
static struct opd_tally tally;
static struct opd_sites sites;
static struct opd_image *image;

static void set_up(void)
{
	assert_ok(opd_images_init(&images, &settings.images, false, &quiet, &err));
	opd_tally_init(&tally, &settings);
	opd_sites_init(&sites, &tally);
	image = opd_images_recorded(&images, OPDB_IMAGE_FILE, "/app");
}

static void tear_down(void)
{
	opd_sites_free(&sites);
	ck_assert_uint_eq(sites.bytes, 0);
	opd_tally_free(&tally);
	ck_assert_uint_eq(image->refs, 0);
	opd_images_free(&images);
}

/* A root, two callers that all sites share, and a leaf. */
static uint32_t hold(uint64_t leaf)
{
	const struct opd_caller callers[] = { { { image, 2 }, false }, { { image, 1 }, false } };

	return opd_sites_hold(&sites, &(struct opd_owner){ .app = image },
			      (struct opd_place){ image, leaf }, callers, 2, 0);
}

START_TEST(stacks_share_their_callers_and_numbers_are_used_again)
{
	for (uint32_t i = 0; i < 100000; i++)
		ck_assert(hold(i) == 4 + i);
	ck_assert_uint_eq(hold(7), 4 + 7);
	opd_sites_release(&sites, 4 + 7);
	opd_sites_release(&sites, 4 + 9);
	opd_sites_sweep(&sites);
	ck_assert(opd_sites_is_held(&sites, 4 + 7) && !opd_sites_is_held(&sites, 4 + 9));
	ck_assert_uint_eq(hold(500000), 4 + 9);
	ck_assert_uint_eq(hold(9), 4 + 100000);
}
END_TEST

START_TEST(a_full_table_gives_no_site_until_some_are_released)
{
	uint32_t held = 0;

	sites.max_bytes = 64 << 10;
	while (hold(held))
		held++;
	ck_assert_uint_le(sites.bytes, sites.max_bytes);
	ck_assert_uint_gt(held, 400);
	ck_assert_uint_eq(hold(0), 4);
	for (uint32_t i = held / 2; i < held; i++)
		opd_sites_release(&sites, 4 + i);
	for (uint64_t leaf = held; leaf < 100000; leaf++) {
		const uint32_t site = hold(leaf);

		ck_assert(site && site < 4 + held);
		opd_sites_release(&sites, site);
	}
}
END_TEST

START_TEST(a_site_enters_each_batch_afresh)
{
	const uint32_t site = hold(3);
	struct opd_parcel parcel;

	opd_parcel_init(&parcel);
	for (int window = 0; window < 2; window++) {
		opd_sites_count(&sites, site, 0, 1, 10);
		opd_sites_count(&sites, site, 0, 2, 20);
		ck_assert_uint_eq(opd_sites_cell(&sites, site), opdb_site(0, 3));
		opd_tally_take(&tally, &parcel);

		const struct opdb_count *count = op_table_at(&parcel.batch.counts, 0);

		ck_assert(parcel.batch.counts.count == 1 && parcel.batch.frames.count == 3);
		ck_assert(count->offset == 3 && count->callers == 2);
		ck_assert(count->samples == 3 && count->weight == 30);
		opd_parcel_clear(&parcel);
	}
	opd_parcel_free(&parcel);
}
END_TEST

START_TEST(a_file_that_only_sites_hold_is_closed_in_time)
{
	hold(3);
	image->file.fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	images.nr_open++;
	opd_image_hold(image);
	for (int i = 0; i < 100; i++)
		opd_images_sweep(&images);
	opd_image_release(image);
	opd_images_sweep(&images);
	ck_assert_int_ge(image->file.fd, 0);
	for (int i = 0; i < 100; i++)
		opd_images_sweep(&images);
	ck_assert(image->file.fd < 0 && image->is_listed && !images.nr_open);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, stacks_share_their_callers_and_numbers_are_used_again);
	tcase_add_test(tests, a_full_table_gives_no_site_until_some_are_released);
	tcase_add_test(tests, a_site_enters_each_batch_afresh);
	tcase_add_test(tests, a_file_that_only_sites_hold_is_closed_in_time);
}
