/* Times as people type them, and what a cgroup's path tells. The seconds come from date(1). */
#include "libop/cgroup_path.h"
#include "libop/moment.h"
#include "tests/unit/unit.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define NOW UINT64_C(1715940000) /* 2024-05-17 12:00 there */
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "0f6b2d1c-5a4e-4c3b-9d8e-7f6a5b4c3d2e"

static uint64_t parsed(const char *text, uint64_t now, enum op_repeat repeat)
{
	uint64_t moment = 0;

	setenv("TZ", BERLIN, 1);
	assert_ok(op_parse_moment(text, now * OP_SEC, repeat, &moment, &err));
	return moment;
}

START_TEST(every_form_is_read)
{
	static const struct {
		const char *text;
		uint64_t second;
	} forms[] = {
		{ "now", NOW },
		{ "10m", NOW - 600 },
		{ "-10min", NOW - 600 },
		{ "1h30m", NOW - 5400 },
		{ "1.5h", NOW - 5400 },
		{ " 2 Hours ago ", NOW - 7200 },
		{ "1 day 2 secs", NOW - 86402 },
		{ "99w", NOW - 59875200 },
		{ "03:10", 1715908200 },
		{ "12:00", NOW },
		{ "12:00:01", NOW - 86399 },
		{ "today", 1715896800 },
		{ "yesterday", 1715810400 },
		{ "yesterday 3:10", 1715821800 },
		{ "2024-05-17", 1715896800 },
		{ "2024-05-17T03:10", 1715908200 },
		{ "2024-05-17 03:10:00 +0200", 1715908200 },
		{ "2024-05-16T20:10:00-05:00", 1715908200 },
		{ "20240517T011000Z", 1715908200 },
		{ "01:10 UTC", 1715908200 },
		{ "@1715908200", 1715908200 },
		{ "an hour ago", NOW - 3600 },
		{ "3:10 AM", 1715908200 },
		{ "12am", 1715896800 },
		{ "12 pm", NOW },
		{ "yesterday 3pm", 1715864400 },
		{ "Friday", 1715896800 },
		{ "thu 3:10", 1715821800 },
		{ "saturday", 1715378400 },
		{ "May 17 03:10:00", 1715908200 },
		{ "17 May", 1715896800 },
		{ "May 18", 1684360800 },
		{ "May 17, 2024, 3:10am", 1715908200 },
		{ "Fri May 17 03:10:00 CEST 2024", 1715908200 },
		{ "Fri 17 May 2024 03:10:00 AM CEST", 1715908200 },
		{ "Fri, 17 May 2024 01:10:00 +0000", 1715908200 },
		{ "Fri 2024-05-17 03:10:00 CEST", 1715908200 },
		{ "2024-10-27 02:30 CET", 1729992600 },
	};

	for (size_t i = 0; i < OP_COUNT_OF(forms); i++)
		ck_assert_msg(parsed(forms[i].text, NOW, OP_EARLIER) == forms[i].second * OP_SEC,
			      "%s", forms[i].text);
	ck_assert_uint_eq(parsed("@1.25", NOW, OP_EARLIER), 1250 * OP_MSEC);
}

START_TEST(clocks_go_forward_and_back)
{
	uint64_t moment;

	ck_assert_uint_eq(parsed("2024-10-27 02:30", NOW, OP_EARLIER), 1729989000 * OP_SEC);
	ck_assert_uint_eq(parsed("2024-10-27 02:30", NOW, OP_LATER), 1729992600 * OP_SEC);
	ck_assert_uint_eq(parsed("02:30", 1729990000, OP_LATER), 1729989000 * OP_SEC);
	/* At noon on the day of the gap, the last 02:30 was the day before. */
	ck_assert_uint_eq(parsed("02:30", 1711879200, OP_EARLIER), 1711762200 * OP_SEC);
	assert_fails(op_parse_moment("2024-03-31 02:30", 0, OP_EARLIER, &moment, &err), "forward");
}

START_TEST(nonsense_is_refused)
{
	static const char *const texts[] = {
		"",	      "10",
		"1M",	      "ago",
		"10m later",  "25:00",
		"3:1",	      "@",
		"@-1",	      "05/17",
		"now5m",      "1e9s",
		"2023-02-29", "@1715908200000",
		"9999-01-01", "99999999999999999999w",
		"13pm",	      "0:30am",
		"May",	      "May 03:10",
		"Feb 30",     "monday 3",
		"03:10 PST",  "a",
		"2024",	      "May 17 2024 03:10 2023",
	};
	uint64_t moment;

	for (size_t i = 0; i < OP_COUNT_OF(texts); i++)
		assert_fails(op_parse_moment(texts[i], NOW * OP_SEC, OP_EARLIER, &moment, &err),
			     texts[i]);
}

START_TEST(a_path_names_its_owners)
{
	static const char *const cases[][4] = {
		{ "/", "", "", "" },
		{ "/system.slice/nginx.service/workers", "", "", "nginx.service" },
		{ "/user.slice/user-7.slice/user@7.service/app.slice/a.service", "", "",
		  "a.service" },
		{ "/docker/" ID, ID, "", "" },
		{ "/system.slice/docker-" ID ".scope/init.scope", ID, "", "docker-" ID ".scope" },
		{ "/libpod_parent/libpod-" ID, ID, "", "" },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "", "",
		  "libpod-conmon-" ID ".scope" },
		{ "/kubepods/burstable/pod" UID "/" ID, ID, UID, "" },
		{ "/kubepods.slice/kubepods-pod0f6b2d1c_5a4e_4c3b_9d8e_7f6a5b4c3d2e.slice/crio-" ID
		  ".scope",
		  ID, UID, "crio-" ID ".scope" },
		{ "/a.service/kubepods-pod" UID ".slice:cri-containerd:" ID, ID, UID, "a.service" },
		{ "/lxc.payload.web/system.slice/cron.service", "web", "", "" },
		{ "/lxc/101/ns", "101", "", "" },
		{ "/machine.slice/machine-a\\x2db.scope", "a-b", "", "machine-a\\x2db.scope" },
	};
	struct op_cgroup_owners owners;

	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		op_cgroup_owners(cases[i][0], &owners);
		ck_assert_str_eq(owners.container, cases[i][1]);
		ck_assert_str_eq(owners.pod, cases[i][2]);
		ck_assert_str_eq(owners.unit, cases[i][3]);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, every_form_is_read);
	tcase_add_test(tests, clocks_go_forward_and_back);
	tcase_add_test(tests, nonsense_is_refused);
	tcase_add_test(tests, a_path_names_its_owners);
}
