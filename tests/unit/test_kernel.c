/* The kernel's layout and names, from a made-up /proc and from the real one. */
#include <linux/bpf.h>
#include <sys/syscall.h>

#include <opscope/text.h>

#include "daemon/images.h"
#include "daemon/namer.h"
#include "tests/unit/binaries.h"

#define STEXT UINT64_C(0xffffffff81000000)
#define DISK UINT64_C(0xffffffffc0100000)

static const char core_symbols[] = "0000000000000000 A fixed_percpu_data\n"
				   "ffffffff81000000 T _stext\n"
				   "ffffffff81000000 T startup\n"
				   "ffffffff81000000 T _text\n"
				   "ffffffff810000f0 T __pfx_schedule\n"
				   "ffffffff81000100 t __local_alias\n"
				   "ffffffff81000100 T schedule\n"
				   "ffffffff81000180 t $x\n"
				   "ffffffff81000200 W last_one\n"
				   "ffffffff81000300 T _etext\n"
				   "ffffffff82000000 D jiffies\n"
				   "ffffffff83000000 T _sinittext\n"
				   "ffffffff83000000 t early\n"
				   "ffffffff83000040 T _einittext\n";

static const char loaded_symbols[] = "ffffffffc0100100 t disk_write\t[disk]\n"
				     "ffffffffc0100000 t disk_read\t[disk]\n"
				     "ffffffffc0100800 d disk_state\t[disk]\n"
				     "ffffffffc0200000 t net_poll\t[net]\n"
				     "ffffffffc0400000 t bpf_prog_1_filter\t[bpf]\n";

static struct op_log notices = { .program = "test" };
static struct opd_namer *namer;
static struct opd_kernel kernel;
static struct opd_binary vmlinux = { OPDB_IMAGE_KERNEL, "[kernel]", -1, .base = STEXT };
static struct opd_binary disk = { OPDB_IMAGE_MODULE, "[disk]", -1, .base = DISK };

static void list_symbols(const char *loaded)
{
	char text[4096];

	snprintf(text, sizeof(text), "%s%s", core_symbols, loaded);
	write_text("proc/kallsyms", text);
}

static void use_root(const char *root)
{
	kernel.root = root;
	opd_namer_set_up(namer, &(struct opd_namer_setup){ .program = "", .kernel_root = root });
}

static void set_up(void)
{
	run("mkdir -p proc/sys/kernel/random sys/kernel sys/module/disk/notes");
	list_symbols(loaded_symbols);
	write_text("proc/modules", "net 8192 0 - Live 0xffffffffc0200000 (OE)\n"
				   "disk 2097152 1 net, Live 0xffffffffc0100000\n");
	write_text("proc/iomem", "00100000-7fffffff : System RAM\n"
				 "  01000000-010002ff : Kernel code\n");
	ck_assert(setenv("XDG_CACHE_HOME",
			 output_of("mkdir -m 700 cache; printf %%s \"$PWD/cache\""), 1) == 0);
	notices.terminal = fopen("notices", "we");
	assert_ok(opd_namer_new(&namer, &notices, &err));
	use_root(".");
}

static void tear_down(void)
{
	opd_namer_free(namer);
	opd_kernel_free(&kernel);
	fclose(notices.terminal);
}

static struct opdb_name range;
static char text[512];

static int keep(void *arg, const struct opdb_name *name)
{
	(void)arg;
	range = *name;
	op_copy_text(text, sizeof(text), name->text);
	return 0;
}

static const char *name_of(const struct opd_binary *binary, uint64_t address)
{
	uint64_t offset = address - binary->base;

	range.size = 0;
	assert_ok(opd_namer_lookup(namer, binary, &offset, 1, keep, NULL, &err));
	ck_assert(offset >= range.start && offset - range.start < range.size);
	ck_assert_int_eq(range.kind, text[0] ? OPDB_NAME_SYMBOL : OPDB_NAME_GAP);
	return text;
}

START_TEST(the_layout_is_read)
{
	opd_kernel_read(&kernel, &notices);
	ck_assert_uint_eq(kernel.stext, STEXT);
	ck_assert_uint_eq(kernel.etext, STEXT + 0x300);
	ck_assert_ptr_null(opd_kernel_module(&kernel, DISK - 1));
	ck_assert_str_eq(opd_kernel_module(&kernel, DISK)->name, "[disk]");
	ck_assert_str_eq(opd_kernel_module(&kernel, DISK + 0x100000)->name, "[net]");
	ck_assert_ptr_null(opd_kernel_module(&kernel, DISK + 0x102000));

	write_text("proc/modules", "odd\n\nhidden 4096 0 - Live 0x0000000000000000\n");
	opd_kernel_read(&kernel, &notices);
	ck_assert_uint_eq(kernel.modules.count, 0);
	run("test ! -s notices");
}
END_TEST

START_TEST(names_end_where_their_region_does)
{
	ck_assert_str_eq(name_of(&vmlinux, STEXT), "startup");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x1ff), "schedule");
	ck_assert_uint_eq(range.start, 0x100);
	ck_assert_uint_eq(range.size, 0x100);
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0xff), "__pfx_schedule");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x2ff), "last_one");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x300), "");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x1000000), "");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x200003f), "early");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x2000040), "");
	ck_assert_str_eq(name_of(&vmlinux, STEXT - 1), "");

	ck_assert_str_eq(name_of(&disk, DISK + 0xff), "disk_read");
	ck_assert_str_eq(name_of(&disk, DISK + 0x100), "disk_write");
	ck_assert_uint_eq(range.start, 0x100);
	ck_assert_str_eq(name_of(&disk, DISK + 0x800), "");
	ck_assert_str_eq(name_of(&vmlinux, DISK + 0x101fff), "net_poll");
	ck_assert_str_eq(name_of(&vmlinux, DISK + 0x102000), "");
	ck_assert_str_eq(name_of(&vmlinux, DISK + 0x300010), "bpf_prog_1_filter");
	ck_assert_str_eq(name_of(&vmlinux, DISK + 0x310000), "");
}
END_TEST

START_TEST(variables_are_named_apart_from_code_and_marks)
{
	write_text("proc/kallsyms", "ffffffff81000000 T _stext\n"
				    "ffffffff81000100 T schedule\n"
				    "ffffffff81000300 T _etext\n"
				    "ffffffff82000000 D _sdata\n"
				    "ffffffff82000000 D jiffies\n"
				    "ffffffff82000040 d pool_lock\n"
				    "ffffffff82000080 D __start_once\n"
				    "ffffffff82001000 b last_one\n"
				    "ffffffff82001100 B __bss_stop\n");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + OPDB_DATA + 0x1000000), "jiffies");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + OPDB_DATA + 0x100007f), "pool_lock");
	ck_assert(range.start == OPDB_DATA + 0x1000040 && range.size == 0x40);
	ck_assert_uint_eq(range.address, 0x1000040);
	ck_assert_str_eq(name_of(&vmlinux, STEXT + OPDB_DATA + 0x1000080), "");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + OPDB_DATA + 0x10010ff), "last_one");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + OPDB_DATA + 0x1001100), "");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + OPDB_DATA + 0x100), "");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x1000040), "");
}
END_TEST

START_TEST(a_list_that_changes_is_read_again)
{
	ck_assert_str_eq(name_of(&disk, DISK), "disk_read");
	ck_assert_str_eq(name_of(&vmlinux, DISK + 0x300100), "bpf_prog_1_filter");
	list_symbols("ffffffffc0400100 t bpf_prog_2_trace\t[bpf]\n");
	ck_assert_str_eq(name_of(&vmlinux, DISK + 0x300100), "bpf_prog_2_trace");

	list_symbols(loaded_symbols);
	ck_assert_str_eq(name_of(&disk, DISK), "disk_read");
	list_symbols("ffffffffc0100000 t tape_rewind\t[tape]\n");
	write_text("proc/modules", "tape 4096 0 - Live 0xffffffffc0100000\n");
	disk.path = "[tape]";
	ck_assert_str_eq(name_of(&disk, DISK), "tape_rewind");
}
END_TEST

static void replace_disk_by_tape(void)
{
	list_symbols("ffffffffc0100000 t tape_rewind\t[tape]\n");
	write_text("proc/modules", "tape 4096 0 - Live 0xffffffffc0100000\n");
}

START_TEST(a_module_that_has_gone_keeps_its_names)
{
	const struct opd_binary tape = { OPDB_IMAGE_MODULE, "[tape]", -1, .base = DISK };

	ck_assert_str_eq(name_of(&disk, DISK), "disk_read");
	replace_disk_by_tape();
	ck_assert_str_eq(name_of(&disk, DISK + 0x100), "disk_write");
	ck_assert_str_eq(name_of(&disk, DISK + 0x800), "");
	list_symbols("");
	write_text("proc/modules", "");
	ck_assert_str_eq(name_of(&tape, DISK), "tape_rewind");
	ck_assert_str_eq(name_of(&disk, DISK), "disk_read");
}
END_TEST

START_TEST(a_module_that_went_unread_borrows_no_names)
{
	replace_disk_by_tape();
	ck_assert_str_eq(name_of(&disk, DISK), "");
}
END_TEST

START_TEST(the_first_sample_after_modules_change_hastens_a_sync)
{
	const struct op_strings all = { 0 };
	struct opd_images images;

	assert_ok(opd_images_init(&images, &all, true, &notices, &err));
	images.kernel.root = ".";
	opd_images_kernel_place(&images, STEXT, 1);
	ck_assert(!opd_images_take_haste(&images));
	opd_images_kernel_place(&images, DISK, 2);
	ck_assert(opd_images_take_haste(&images));
	opd_images_kernel_place(&images, DISK + 0x100000, 3);
	ck_assert(!opd_images_take_haste(&images));
	replace_disk_by_tape();
	ck_assert_str_eq(opd_images_kernel_place(&images, DISK, 2 * OP_SEC).image->path, "[tape]");
	ck_assert(opd_images_take_haste(&images));
	opd_images_free(&images);
}
END_TEST

#define FILTER (DISK + 0x300000)
#define GONE PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER

static struct opd_ksymbols ksymbols;

static int announce(uint64_t address, uint32_t size, uint16_t flags, const char *name)
{
	struct {
		struct perf_event_header header;
		uint64_t address;
		uint32_t size;
		uint16_t type, flags;
		char name[32];
	} record = { { PERF_RECORD_KSYMBOL, 0, sizeof(record) }, address, size, 0, flags, "" };

	memcpy(record.name, name, OP_MIN(strlen(name), sizeof(record.name)));
	return opd_ksymbols_record(&ksymbols, &record.header);
}

/* What name_of() takes for a sample at @address. */
static uint64_t sample_at(uint64_t address)
{
	uint64_t offset;

	return opd_ksymbols_place(&ksymbols, address, &offset) ? STEXT + offset : address;
}

START_TEST(generated_code_has_the_name_of_its_time)
{
	opd_ksymbols_init(vmlinux.ksymbols = &ksymbols);

	const uint64_t in_old = sample_at(FILTER + 8);

	assert_ok(announce(FILTER, 64, GONE, "old"));
	assert_ok(announce(FILTER, 64, 0, "first"));
	assert_ok(announce(FILTER + 64, 64, 0, "neighbour"));

	const uint64_t in_first = sample_at(FILTER + 8);

	assert_ok(announce(FILTER - 8, 32, 0, "second"));
	ck_assert_str_eq(name_of(&vmlinux, in_old), "old");
	ck_assert_str_eq(name_of(&vmlinux, in_first), "first");
	ck_assert_uint_eq(range.size, 64);
	ck_assert_str_eq(name_of(&vmlinux, sample_at(FILTER + 8)), "second");
	ck_assert_str_eq(name_of(&vmlinux, sample_at(FILTER + 64)), "neighbour");
	ck_assert_uint_eq(sample_at(FILTER + 24), FILTER + 24);

	ck_assert_int_eq(announce(UINT64_MAX, 2, 0, "wraps"), -EBADMSG);
	ck_assert_int_eq(announce(FILTER, 2, 0, "a name that fills its record and never ends"),
			 -EBADMSG);
	opd_ksymbols_doubt(&ksymbols);
	ck_assert_str_eq(name_of(&vmlinux, sample_at(FILTER + 8)), "bpf_prog_1_filter");
	ck_assert_str_eq(name_of(&vmlinux, in_first), "first");
	opd_ksymbols_free(&ksymbols);
}
END_TEST

START_TEST(endless_programs_push_out_only_old_names)
{
	uint64_t first = 0;
	char name[32];

	opd_ksymbols_init(vmlinux.ksymbols = &ksymbols);
	assert_ok(announce(FILTER + 64, 64, 0, "resident"));
	for (int i = 0; i < 20000; i++) {
		snprintf(name, sizeof(name), "brief_%d", i);
		announce(FILTER, 64, 0, name);

		const uint64_t place = sample_at(FILTER);

		first = first ?: place;
	}
	ck_assert_str_eq(name_of(&vmlinux, first), "");
	ck_assert_str_eq(name_of(&vmlinux, sample_at(FILTER)), "brief_19999");
	ck_assert_str_eq(name_of(&vmlinux, sample_at(FILTER + 64)), "resident");
	opd_ksymbols_free(&ksymbols);
}
END_TEST

/* As on arm64, where modules and BPF programs come before the kernel. */
START_TEST(code_below_the_kernel_is_named)
{
	list_symbols("ffffffff80000000 t bpf_prog_3_low\t[bpf]\n");
	ck_assert_str_eq(name_of(&vmlinux, STEXT - 0x1000000 + 8), "bpf_prog_3_low");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x100), "schedule");
}
END_TEST

static const struct {
	const char *restricted, *paranoid, *advice;
} refusals[] = {
	{ "2", "0", "kptr_restrict is 2.*sysctl kernel.kptr_restrict=1" },
	{ "1", "0", "kptr_restrict is 1.*CAP_SYSLOG" },
	{ "0", "2", "perf_event_paranoid is 2.*sysctl kernel.perf_event_paranoid=1" },
	{ "0", "0", "container" },
};

START_TEST(withheld_addresses_give_one_notice_and_no_names)
{
	write_text("proc/sys/kernel/kptr_restrict", refusals[_i].restricted);
	write_text("proc/sys/kernel/perf_event_paranoid", refusals[_i].paranoid);
	run("sed -i 's/^[0-9a-f]*/0000000000000000/' proc/kallsyms");
	for (int i = 0; i < 2; i++) {
		opd_kernel_read(&kernel, &notices);
		ck_assert_uint_eq(vmlinux.base = kernel.stext, 0);
		ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x100), "");
		ck_assert_str_eq(name_of(&vmlinux, 0), "");
	}
	run("test $(wc -l <notices) = 1 && grep -q '%s' notices", refusals[_i].advice);
}
END_TEST

START_TEST(a_list_that_goes_missing_gives_one_notice)
{
	run("rm proc/kallsyms");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x100), "");
	ck_assert_str_eq(name_of(&disk, DISK), "");
	run("test $(wc -l <notices) = 1 && grep -q 'cannot read /proc/kallsyms' notices");
	list_symbols("");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x100), "schedule");
}
END_TEST

START_TEST(each_boot_is_an_image_of_its_own)
{
	struct opd_identity first, again, second, module;

	write_program();
	run("gcc -Wl,--build-id=0xabcdef01 prog.c -o prog && "
	    "objcopy -O binary -j .note.gnu.build-id prog id && "
	    "objcopy -O binary -j .note.ABI-tag prog tag && cat tag id >sys/kernel/notes && "
	    "tr '\\253' '\\022' <id >sys/module/disk/notes/.note.gnu.build-id");
	write_text("proc/sys/kernel/random/boot_id", "11111111-2222-3333-4444-555555555555\n");
	assert_ok(opd_namer_identify(namer, &vmlinux, &first, &err));
	assert_ok(opd_namer_identify(namer, &vmlinux, &again, &err));
	assert_ok(opd_namer_identify(namer, &disk, &module, &err));
	write_text("proc/sys/kernel/random/boot_id", "11111111-2222-3333-4444-555555555556\n");
	assert_ok(opd_namer_identify(namer, &vmlinux, &second, &err));
	ck_assert_str_eq(first.build_id, "abcdef01");
	ck_assert_str_eq(module.build_id, "12cdef01");
	ck_assert_str_eq(first.digest, again.digest);
	ck_assert_str_ne(first.digest, second.digest);
}
END_TEST

#define BOOT_ID "proc/sys/kernel/random/boot_id"
#define KEPT "cache/opscope/kernel-symbols"

static void run_anew(void)
{
	opd_namer_free(namer);
	assert_ok(opd_namer_new(&namer, &notices, &err));
	use_root(".");
}

/* No real list changes within a boot, so the name shows which was read. */
static void keep_symbols_then_rename(void)
{
	write_text(BOOT_ID, "11111111-2222-3333-4444-555555555555\n");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x100), "schedule");
	run("sed -i 's/T schedule/T renamed/' proc/kallsyms");
	run_anew();
}

START_TEST(a_later_run_takes_the_kept_symbols_and_reads_on)
{
	keep_symbols_then_rename();
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x1ff), "schedule");
	ck_assert_uint_eq(range.start, 0x100);
	ck_assert_uint_eq(range.size, 0x100);
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x200), "last_one");
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x300), "");
	ck_assert_str_eq(name_of(&disk, DISK + 0x100), "disk_write");
	run("rm proc/kallsyms");
	run_anew();
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x2000000), "early");
	run("test $(stat -c %%a " KEPT ") = 600 && ! od -An -tx8 " KEPT " | grep -q ffffffff8");
}
END_TEST

static const char *const spoilers[] = {
	"echo 11111111-2222-3333-4444-555555555556 >" BOOT_ID,
	"rm " BOOT_ID,
	"truncate -s -1 " KEPT,
	"truncate -s 10 " KEPT,
	"sed -i s/startup/stortup/ " KEPT,
	"chmod g+w " KEPT,
	"chmod o+w cache/opscope",
	"chmod o+w cache",
	"mv " KEPT " moved && ln -s $PWD/moved " KEPT,
	"rm " KEPT " && mkfifo " KEPT,
	"chown 65534 " KEPT " 2>/dev/null || rm " KEPT,
};

START_TEST(kept_symbols_that_are_in_doubt_are_not_used)
{
	keep_symbols_then_rename();
	run("%s", spoilers[_i]);
	ck_assert_str_eq(name_of(&vmlinux, STEXT + 0x100), "renamed");
}
END_TEST

static void use_real_kernel(void)
{
	use_root(NULL);
	opd_kernel_read(&kernel, &notices);
	if (!kernel.stext)
		skip_test("the kernel withholds its addresses");
	vmlinux.base = kernel.stext;
}

static uint64_t real_address(const char *symbol)
{
	return strtoull(output_of("grep -m1 ' [Tt] %s$' /proc/kallsyms", symbol), NULL, 16);
}

START_TEST(the_real_kernel_is_named)
{
	use_real_kernel();
	ck_assert_uint_eq(kernel.stext, real_address("_stext"));
	ck_assert_str_eq(name_of(&vmlinux, real_address("vfs_read") + 1), "vfs_read");
	ck_assert_str_eq(name_of(&vmlinux, real_address("schedule") + 1), "schedule");
	ck_assert_str_eq(name_of(&vmlinux, real_address("do_exit") + 1), "do_exit");
}
END_TEST

/* Loads a socket filter, which is never attached, and gives its place as the kernel tells it. */
static struct place load_filter(void)
{
	static const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	static union bpf_attr load, query;
	static struct bpf_prog_info info;
	static uint64_t address;

	load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	load.insn_cnt = OP_COUNT_OF(code);
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t) "GPL";
	op_copy_text(load.prog_name, sizeof(load.prog_name), "opscope_test");
	info.nr_jited_ksyms = 1;
	info.jited_ksyms = (uintptr_t)&address;
	query.info.bpf_fd = (uint32_t)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	query.info.info_len = sizeof(info);
	query.info.info = (uintptr_t)&info;
	if (syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &query, sizeof(query)) < 0 || !address)
		skip_test("no BPF program can be loaded and compiled here");
	require("grep -q _opscope_test /proc/kallsyms");
	return (struct place){ .address = address, .size = info.jited_prog_len };
}

START_TEST(a_real_bpf_program_is_named_to_its_last_byte)
{
	use_real_kernel();
	name_of(&vmlinux, UINT64_MAX); /* reads the whole list before the program is in it */

	struct place filter = load_filter();

	ck_assert(op_ends_with(name_of(&vmlinux, filter.address), "_opscope_test"));
	ck_assert_uint_eq(range.size, filter.size);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, the_layout_is_read);
	tcase_add_test(tests, names_end_where_their_region_does);
	tcase_add_test(tests, variables_are_named_apart_from_code_and_marks);
	tcase_add_test(tests, a_list_that_changes_is_read_again);
	tcase_add_test(tests, a_module_that_has_gone_keeps_its_names);
	tcase_add_test(tests, a_module_that_went_unread_borrows_no_names);
	tcase_add_test(tests, the_first_sample_after_modules_change_hastens_a_sync);
	tcase_add_test(tests, generated_code_has_the_name_of_its_time);
	tcase_add_test(tests, endless_programs_push_out_only_old_names);
	tcase_add_test(tests, code_below_the_kernel_is_named);
	tcase_add_loop_test(tests, withheld_addresses_give_one_notice_and_no_names, 0,
			    OP_COUNT_OF(refusals));
	tcase_add_test(tests, a_list_that_goes_missing_gives_one_notice);
	tcase_add_test(tests, each_boot_is_an_image_of_its_own);
	tcase_add_test(tests, a_later_run_takes_the_kept_symbols_and_reads_on);
	tcase_add_loop_test(tests, kept_symbols_that_are_in_doubt_are_not_used, 0,
			    OP_COUNT_OF(spoilers));
	tcase_add_test(tests, the_real_kernel_is_named);
	tcase_add_test(tests, a_real_bpf_program_is_named_to_its_last_byte);
}
