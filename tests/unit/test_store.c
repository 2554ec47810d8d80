#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <opscope/file.h>

#include "libdb/reader_state.h"
#include "libdb/snapshot.h"
#include "libdb/writer.h"
#include "tests/unit/unit.h"

#define SESSION "data/samples/current"
#define JOURNAL SESSION "/journal"
#define SAMPLES_A_BATCH 111
#define HUGE_WEIGHT (UINT64_MAX / 8)

static struct opdb_session_dir dir;
static struct opdb_writer *writer;
static unsigned int nr_asked;

static void open_writer(void)
{
	assert_ok(opdb_dir_open(&dir, "data", &err));
	assert_ok(opdb_dir_lock(&dir, &err));
	assert_ok(opdb_writer_new(&writer, &dir, &err));
}

static void close_writer(void)
{
	opdb_writer_free(writer);
	opdb_dir_close(&dir);
}

static uint32_t text(struct opdb_batch *batch, const char *string)
{
	return (uint32_t)opdb_batch_string(batch, string);
}

static uint32_t add(struct opdb_batch *batch, enum opdb_part part, const void *entry)
{
	return (uint32_t)opdb_catalog_add(&batch->catalog, part, entry);
}

/* Every 0x100 bytes are a function. */
static void find_names(void *arg, struct opdb_batch *batch, uint32_t image, const uint64_t *offsets,
		       size_t count)
{
	(void)arg;
	for (size_t i = 0; i < count; i++, nr_asked++) {
		uint64_t start = offsets[i] & ~UINT64_C(0xff);
		char name[32];

		snprintf(name, sizeof(name), "f%x", (unsigned int)start);
		opdb_names_add(&batch->names, &(struct opdb_name){ image, OPDB_NAME_SYMBOL, start,
								   0x100, start + 0x400000, name });
	}
}

static const struct opdb_name_source source = { find_names, NULL };

static void fill_batch(struct opdb_batch *batch, uint64_t second)
{
	opdb_batch_init(batch);
	batch->window = (struct opdb_window){ second * OP_SEC, (second + 1) * OP_SEC,
					      (1700000001 + second) * OP_SEC };

	const struct opdb_event clock = { .name = text(batch, "cpu-clock"),
					  .unit = text(batch, "ns"),
					  .flags = OPDB_EVENT_KERNEL | OPDB_EVENT_USER,
					  .period = 1000 };
	const struct opdb_context context = {
		text(batch, "/bin/app"), 0, 0, OPDB_ALL, OPDB_ALL, OPDB_ALL
	};
	const struct opdb_image app = { OPDB_IMAGE_FILE, context.app, text(batch, "ab12"), 0,
					4096 };
	const struct opdb_image library = { OPDB_IMAGE_FILE, text(batch, "/lib/libm.so"),
					    text(batch, "cd34"), 0, 8192 };
	const struct opdb_table table = { OPD_GAUGES, text(batch, "levels"), 0, 0,
					  text(batch, "time\t1\tns\nkey\t3\t\nlevel\t2\t\n") };
	const uint64_t row[] = { second * OP_SEC, text(batch, "tank"), (uint64_t)-5 };
	uint32_t event = add(batch, OPDB_EVENTS, &clock), who = add(batch, OPDB_CONTEXTS, &context);
	uint32_t in_app = add(batch, OPDB_IMAGES, &app), in_lib = add(batch, OPDB_IMAGES, &library);
	uint32_t outer = (uint32_t)opdb_stack_push(&batch->frames,
						   &(struct opdb_frame){ 0, in_app, 0x110, 0 });
	uint32_t inner = (uint32_t)opdb_stack_push(&batch->frames,
						   &(struct opdb_frame){ outer, in_app, 0x220, 0 });

	opdb_batch_count(batch,
			 &(struct opdb_count){ in_app, event, who, outer, 0x230, 100, 100000 });
	opdb_batch_count(batch, &(struct opdb_count){ in_app, event, who, 0, 0x330, 10, 10000 });
	opdb_batch_count(batch,
			 &(struct opdb_count){ in_lib, event, who, inner, 0x440, 1, HUGE_WEIGHT });
	opdb_batch_lose(batch, event, OPDB_LOST_OVERFLOW, 7);
	opdb_batch_fact(batch, "cpu", "Abacus");
	opdb_batch_row(batch, add(batch, OPDB_TABLES, &table), row, OP_COUNT_OF(row));
}

static void commit(uint64_t second)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;

	fill_batch(&batch, second);
	assert_ok(opdb_writer_commit(writer, &batch, &source, &err));
}

static struct opdb_reader *open_reader(void)
{
	struct opdb_reader *reader;

	assert_ok(opdb_reader_new(&reader, &err));
	assert_ok(opdb_reader_add(reader, SESSION, &err));
	assert_ok(opdb_reader_load_stacks(reader, &err));
	assert_ok(opdb_reader_load_names(reader, &err));
	return reader;
}

struct summary {
	uint64_t samples, rows, left_out;
	size_t damaged;
};

static struct summary summarise(void)
{
	struct opdb_reader *reader = open_reader();
	struct summary sum = { 0 };

	op_vec_each(extent, &reader->extents) {
		const struct opdb_count *counts;
		const uint64_t *cells;

		if (extent->type == OPDB_BLOCK_ROWS)
			sum.rows += (uint64_t)opdb_read_rows(reader, extent, &cells, &err);
		if (extent->type != OPDB_BLOCK_COUNTS)
			continue;
		for (ssize_t i = opdb_read_counts(reader, extent, &counts, &err); i-- > 0;)
			sum.samples += counts[i].samples;
	}
	sum.damaged = reader->damage.count;
	op_vec_each(damage, &reader->damage)
		sum.left_out += damage->samples;
	opdb_reader_free(reader);
	return sum;
}

static void assert_whole(uint64_t batches)
{
	struct summary sum = summarise();

	ck_assert_uint_eq(sum.damaged, 0);
	ck_assert_uint_eq(sum.samples, batches * SAMPLES_A_BATCH);
	ck_assert_uint_eq(sum.rows, batches);
}

static off_t size_of(const char *path)
{
	struct stat st;

	ck_assert_int_eq(stat(path, &st), 0);
	return st.st_size;
}

static void flip(const char *path, off_t at)
{
	OP_AUTO_FD int fd = open(path, O_RDWR);
	uint8_t byte;

	ck_assert_int_eq(pread(fd, &byte, 1, at), 1);
	byte ^= 0x10;
	ck_assert_int_eq(pwrite(fd, &byte, 1, at), 1);
}

static void append(const char *path, const void *bytes, size_t size)
{
	OP_AUTO_FD int fd = open(path, O_WRONLY | O_APPEND);

	ck_assert_int_eq(op_write_all(fd, bytes, size), 0);
}

START_TEST(what_is_written_is_read)
{
	open_writer();
	commit(4);

	struct opdb_reader *reader = open_reader();
	const struct opdb_catalog *catalog = &reader->catalog;
	unsigned int seen = 0;

	ck_assert_uint_eq(reader->commits.at[0].window.start, 4 * OP_SEC);
	ck_assert_uint_eq(reader->commits.at[0].window.wall_end, 1700000005 * OP_SEC);
	ck_assert_str_eq(opdb_fact(catalog, "cpu"), "Abacus");
	ck_assert_str_eq(opdb_text(catalog, reader->losses.at[0].cause), OPDB_LOST_OVERFLOW);
	ck_assert_uint_eq(reader->losses.at[0].count, 7);
	op_vec_each(extent, &reader->extents) {
		const struct opdb_count *count;
		const uint64_t *cells;

		if (extent->type == OPDB_BLOCK_ROWS) {
			ck_assert_int_eq(opdb_read_rows(reader, extent, &cells, &err), 1);
			ck_assert_str_eq(opdb_text(catalog, (uint32_t)cells[1]), "tank");
			ck_assert_int_eq((int64_t)cells[2], -5);
			seen++;
		} else if (extent->type == OPDB_BLOCK_COUNTS && extent->items == 1) {
			ck_assert_int_eq(opdb_read_counts(reader, extent, &count, &err), 1);
			ck_assert_uint_eq(count->weight, HUGE_WEIGHT);

			const struct opdb_frame *inner = opdb_frame(reader, count->callers);
			const struct opdb_frame *outer = opdb_frame(reader, inner->parent);

			ck_assert_str_eq(opdb_reader_name(reader, count->image, 0x440)->text,
					 "f400");
			ck_assert_uint_eq(
				opdb_reader_name(reader, outer->image, outer->offset)->address,
				0x400100);
			ck_assert_ptr_null(opdb_reader_name(reader, count->image, 0x500));
			ck_assert_uint_eq(outer->parent, 0);
			seen++;
		}
	}
	ck_assert_uint_eq(seen, 2);
	opdb_reader_free(reader);
	close_writer();
}
END_TEST

START_TEST(stacks_and_names_are_stored_once)
{
	open_writer();
	commit(0);

	const off_t stacks = size_of(SESSION "/stacks"), names = size_of(SESSION "/names");

	nr_asked = 0;
	commit(1);
	ck_assert_int_eq(size_of(SESSION "/stacks"), stacks);
	ck_assert_int_eq(size_of(SESSION "/names"), names);
	ck_assert_uint_eq(nr_asked, 0);
	assert_whole(2);
	close_writer();
}
END_TEST

START_TEST(epochs_share_ids_in_the_reader)
{
	open_writer();
	commit(0);
	commit(4000);

	struct opdb_reader *reader = open_reader();

	ck_assert_uint_ne(reader->commits.at[0].epoch, reader->commits.at[1].epoch);
	ck_assert_uint_eq(opdb_count_of(&reader->catalog, OPDB_EVENTS), 1);
	ck_assert_uint_eq(reader->frames.count, 2 + 1); /* and the one for lost stacks */
	opdb_reader_free(reader);
	assert_whole(2);
	close_writer();
}
END_TEST

START_TEST(a_torn_commit_is_ignored_and_written_past)
{
	open_writer();
	commit(0);

	const off_t whole = size_of(JOURNAL);

	opdb_writer_end_epoch(writer);
	commit(1);

	const off_t torn = size_of(JOURNAL);

	opdb_writer_end_epoch(writer);
	commit(2);

	OP_AUTO_FREE char *journal = NULL;
	const ssize_t size = op_read_file(AT_FDCWD, JOURNAL, 1 << 20, &journal, &err);

	for (off_t kept = 0; whole + kept < torn - 1; kept++) {
		ck_assert_int_eq(truncate(JOURNAL, whole), 0);
		append(JOURNAL, journal + whole, (size_t)kept);
		if (kept % 2) /* a power cut can leave the size right and the data not */
			append(JOURNAL, (char[300]){ 0 }, 300);
		assert_whole(1);
		append(JOURNAL, journal + torn, (size_t)(size - torn));
		assert_whole(2);
	}
	close_writer();
}
END_TEST

START_TEST(any_flipped_bit_is_named_and_the_rest_is_read)
{
	OP_AUTO_DIR DIR *files = NULL;

	open_writer();
	commit(0);
	commit(1);
	opdb_writer_end_epoch(writer);
	commit(2);
	commit(3);
	files = op_open_dir(AT_FDCWD, SESSION);
	for (const char *name; (name = op_next_name(files));) {
		const bool is_journal = strcmp(name, "journal") == 0;
		char path[PATH_MAX];

		op_path(path, SESSION "/%s", name);
		for (off_t at = 0; at < size_of(path); at++) {
			flip(path, at);

			struct summary sum = summarise();

			ck_assert_msg(sum.damaged == 1, "%s at %ld", name, (long)at);
			ck_assert_uint_ge(sum.samples, UINT64_C(2) * SAMPLES_A_BATCH);
			if (!is_journal)
				ck_assert_uint_eq(sum.samples + sum.left_out,
						  UINT64_C(4) * SAMPLES_A_BATCH);
			flip(path, at);
		}
	}
	close_writer();
}
END_TEST

START_TEST(unknown_blocks_are_skipped)
{
	OP_AUTO(opdb_codec_free) struct opdb_codec codec = { 0 };
	OP_AUTO(op_buf_free) struct op_buf payload = { 0 };
	const struct op_buf *block;

	open_writer();
	commit(0);
	op_put_text(&payload, "from a later release");
	ck_assert_int_eq(opdb_block_pack(&codec, 200, &(struct opdb_window){ 0 }, &payload, &block),
			 0);
	append(JOURNAL, block->bytes, block->size);
	commit(1);
	assert_whole(2);
	close_writer();
}
END_TEST

/* Sound checksums over nonsense, as someone might craft. */
START_TEST(forged_commits_do_no_harm)
{
	OP_AUTO(opdb_codec_free) struct opdb_codec codec = { 0 };
	OP_AUTO(op_buf_free) struct op_buf payload = { 0 };
	OP_AUTO_FREE char *journal = NULL;
	struct opdb_block original;

	open_writer();
	commit(0);

	ssize_t size = op_read_file(AT_FDCWD, JOURNAL, 1 << 20, &journal, &err);

	ck_assert_int_eq(opdb_block_unpack(&codec, (uint8_t *)journal, (size_t)size, &original), 0);
	op_put_bytes(&payload, original.payload.at, original.payload.left);
	for (size_t i = 0; i < payload.size * 3; i++) {
		const struct opdb_window window = { original.start, original.end, 0 };
		const uint8_t was = payload.bytes[i / 3],
			      others[] = { 0, (uint8_t)(was + 1), 0xff };
		const struct op_buf *block;

		payload.bytes[i / 3] = others[i % 3];
		opdb_block_pack(&codec, OPDB_BLOCK_COMMIT, &window, &payload, &block);
		payload.bytes[i / 3] = was;
		ck_assert_int_eq(truncate(JOURNAL, 0), 0);
		append(JOURNAL, block->bytes, block->size);
		ck_assert_uint_le(summarise().samples, SAMPLES_A_BATCH);
	}
	close_writer();
}
END_TEST

START_TEST(an_unpacked_size_is_believed_only_as_it_proves_true)
{
	const size_t true_size = 20 << 20;
	const uint32_t forged_size = htole32(OPDB_MAX_PAYLOAD);
	OP_AUTO(opdb_codec_free) struct opdb_codec packer = { 0 };
	OP_AUTO(opdb_codec_free) struct opdb_codec codec = { 0 };
	OP_AUTO(op_buf_free) struct op_buf payload = { 0 };
	const struct op_buf *packed;
	struct opdb_block block;

	memset(op_buf_extend(&payload, true_size), 1, true_size);
	payload.size = 4096;
	assert_ok(opdb_block_pack(&packer, OPDB_BLOCK_ROWS, &(struct opdb_window){ 0 }, &payload,
				  &packed));
	memcpy(packed->bytes + 12, &forged_size, sizeof(forged_size));

	const uint64_t sum = htole64(XXH3_64bits_withSeed(packed->bytes + OPDB_HEADER_SIZE,
							  packed->size - OPDB_HEADER_SIZE,
							  XXH3_64bits(packed->bytes, 32)));

	memcpy(packed->bytes + 32, &sum, sizeof(sum));
	ck_assert_int_eq(opdb_block_unpack(&codec, packed->bytes, packed->size, &block), -EBADMSG);
	ck_assert(codec.scratch.room && codec.scratch.room < 4 << 20);

	payload.size = true_size;
	assert_ok(opdb_block_pack(&packer, OPDB_BLOCK_ROWS, &(struct opdb_window){ 0 }, &payload,
				  &packed));
	assert_ok(opdb_block_unpack(&codec, packed->bytes, packed->size, &block));
	ck_assert(block.payload.left == true_size &&
		  memcmp(block.payload.at, payload.bytes, true_size) == 0);
}
END_TEST

START_TEST(an_extent_longer_than_its_file_takes_no_memory)
{
	const struct opdb_count *counts;

	open_writer();
	commit(0);
	close_writer();

	struct opdb_reader *reader = open_reader();
	struct opdb_extent extent = reader->extents.at[0];

	extent.size = OPDB_MAX_PAYLOAD;
	ck_assert_int_eq(opdb_read_counts(reader, &extent, &counts, &err), 0);
	ck_assert(reader->damage.count == 1 && reader->damage.at[0].code == ENODATA);
	ck_assert_uint_lt(reader->state->block.room, 1 << 20);
	opdb_reader_free(reader);
}
END_TEST

/* Each commit begins an epoch, and says that a million strings came before it. */
START_TEST(skipped_ids_are_bounded_over_all_epochs)
{
	OP_AUTO(opdb_codec_free) struct opdb_codec codec = { 0 };
	OP_AUTO(op_buf_free) struct op_buf payload = { 0 };
	const uint64_t fields[] = { 1, 0, 0, 1000000, 0, 0, 0, 0, 0, 0 };
	const struct op_buf *block;
	size_t nr_ids = 0;

	open_writer();
	commit(0);
	close_writer();
	for (size_t i = 0; i < OP_COUNT_OF(fields); i++)
		op_put_uint(&payload, fields[i]);
	assert_ok(opdb_block_pack(&codec, OPDB_BLOCK_COMMIT, &(struct opdb_window){ 0 }, &payload,
				  &block));
	for (int i = 0; i < 20; i++)
		append(JOURNAL, block->bytes, block->size);

	struct opdb_reader *reader = open_reader();

	op_vec_each(epoch, &reader->state->epochs)
		nr_ids += epoch->ids.strings.count;
	ck_assert_uint_lt(nr_ids, 5000000);
	ck_assert_uint_eq(reader->damage.count, 1);
	opdb_reader_free(reader);
	ck_assert_uint_eq(summarise().samples, SAMPLES_A_BATCH);
}
END_TEST

START_TEST(a_failed_commit_leaves_nothing_and_can_be_repeated)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;
	struct rlimit limit, old;
	int rc = -1;

	fill_batch(&batch, 1);
	open_writer();
	commit(0);

	const uint64_t before = opdb_dir_size(&dir);

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &old);
	for (limit = (struct rlimit){ 1, old.rlim_max }; rc < 0; limit.rlim_cur += 23) {
		setrlimit(RLIMIT_FSIZE, &limit);
		rc = opdb_writer_commit(writer, &batch, &source, &err);
		setrlimit(RLIMIT_FSIZE, &old);
		if (rc < 0) {
			assert_fails(rc, "ulimit -f");
			ck_assert_uint_eq(opdb_dir_size(&dir), before);
		}
	}
	ck_assert_uint_gt(limit.rlim_cur, 100);
	assert_whole(2);
	close_writer();
}
END_TEST

START_TEST(a_session_removed_under_the_writer_begins_again)
{
	open_writer();
	commit(0);
	ck_assert_int_eq(op_remove_tree(AT_FDCWD, SESSION), 0);
	commit(1);
	assert_whole(1);
	close_writer();
}
END_TEST

START_TEST(root_adds_nothing_to_the_files_of_others)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;

	fill_batch(&batch, 1);
	if (geteuid() != 0)
		skip_test("needs root");
	open_writer();
	commit(0);
	ck_assert_int_eq(chown(_i ? SESSION : JOURNAL, 65534, 65534), 0);
	assert_fails(opdb_writer_commit(writer, &batch, NULL, &err), "belongs to user 65534");
	assert_whole(1);
	close_writer();
}
END_TEST

START_TEST(planted_links_and_fifos_are_refused)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;

	fill_batch(&batch, 0);
	open_writer();
	ck_assert_int_eq(mkdir(SESSION, 0700), 0);
	ck_assert_int_eq(symlink("../../../victim", JOURNAL), 0);
	assert_fails(opdb_writer_commit(writer, &batch, NULL, &err), "journal");
	ck_assert_int_ne(access("victim", F_OK), 0);
	ck_assert(unlink(JOURNAL) == 0 && mkfifo(JOURNAL, 0600) == 0);
	assert_fails(opdb_writer_commit(writer, &batch, NULL, &err), "journal");
	close_writer();
}
END_TEST

START_TEST(sessions_are_locked_saved_and_reset)
{
	struct opdb_session_dir second;
	char pid[32];

	open_writer();
	snprintf(pid, sizeof(pid), "pid %d", getpid());
	assert_ok(opdb_dir_open(&second, "data", &err));
	assert_fails(opdb_dir_lock(&second, &err), pid);
	opdb_dir_close(&second);

	assert_fails(opdb_dir_save(&dir, "kept", &err), "no samples");
	commit(0);
	assert_fails(opdb_dir_save(&dir, "../out", &err), "choose a name");
	assert_ok(opdb_dir_save(&dir, "kept", &err));
	opdb_writer_end_epoch(writer);
	commit(1);
	assert_fails(opdb_dir_save(&dir, "kept", &err), "already exists");
	assert_whole(1);
	assert_ok(opdb_dir_reset(&dir, &err));
	ck_assert_uint_eq(opdb_dir_size(&dir), 0);
	ck_assert_int_eq(access("data/samples/kept/journal", F_OK), 0);
	close_writer();
}
END_TEST

START_TEST(a_mapped_pack_may_be_cut_under_its_reader)
{
	const size_t page = (size_t)getpagesize();
	OP_AUTO_FD int fd = open("pack", O_RDWR | O_CREAT, 0600);
	struct opdb_held held = { .fd = -1, .size = 2 * page };
	char bytes[16];

	ck_assert_int_eq(ftruncate(fd, (off_t)held.size), 0);
	held.map = mmap(NULL, held.size, PROT_READ, MAP_PRIVATE, fd, 0);
	ck_assert_int_eq(opdb_held_read(&held, bytes, sizeof(bytes), page), sizeof(bytes));
	if (process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) < 0)
		skip_test("process_vm_readv is forbidden here");
	ck_assert_int_eq(ftruncate(fd, (off_t)page), 0);
	ck_assert_int_eq(opdb_held_read(&held, bytes, sizeof(bytes), page), 0);
	opdb_let_go(&held);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, what_is_written_is_read);
	tcase_add_test(tests, stacks_and_names_are_stored_once);
	tcase_add_test(tests, epochs_share_ids_in_the_reader);
	tcase_add_test(tests, a_torn_commit_is_ignored_and_written_past);
	tcase_add_test(tests, any_flipped_bit_is_named_and_the_rest_is_read);
	tcase_add_test(tests, unknown_blocks_are_skipped);
	tcase_add_test(tests, forged_commits_do_no_harm);
	tcase_add_test(tests, an_unpacked_size_is_believed_only_as_it_proves_true);
	tcase_add_test(tests, an_extent_longer_than_its_file_takes_no_memory);
	tcase_add_test(tests, skipped_ids_are_bounded_over_all_epochs);
	tcase_add_test(tests, a_failed_commit_leaves_nothing_and_can_be_repeated);
	tcase_add_test(tests, a_session_removed_under_the_writer_begins_again);
	tcase_add_loop_test(tests, root_adds_nothing_to_the_files_of_others, 0, 2);
	tcase_add_test(tests, planted_links_and_fifos_are_refused);
	tcase_add_test(tests, a_mapped_pack_may_be_cut_under_its_reader);
	tcase_add_test(tests, sessions_are_locked_saved_and_reset);
}
