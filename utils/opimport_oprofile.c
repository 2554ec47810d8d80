#include "utils/opimport_oprofile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libdb/odb.h"
#include "libdb/writer.h"
#include "libpp/losses.h"
#include "libpp/oprofile.h"
#include "utils/recorder.h"

#define CURRENT "/samples/" OPDB_CURRENT

enum source {
	SESSION,
	SESSION_DIR,
	ARCHIVE,
	NO_SOURCE
};

static enum source find_session(char session[PATH_MAX], const char *path)
{
	static const char *const within[] = { "", CURRENT, OPDB_SYSTEM_DIR CURRENT };
	enum source source = SESSION;

	while (source < NO_SOURCE && (op_path(session, "%s%s", path, within[source]) < 0 ||
				      !pp_is_oprofile_session(session)))
		source++;
	return source;
}

static bool is_sample_file(const char *path)
{
	char text[PATH_MAX];
	struct odb_path parsed;
	char *app = realpath(path, text) ? strstr(text, "/{") : NULL;

	return app && odb_path_parse(&parsed, app + 1);
}

int check_oprofile_sources(const char *const *files, const char *dir, struct op_error *err)
{
	char session[PATH_MAX], source[PATH_MAX], real[PATH_MAX], samples[PATH_MAX];
	const bool exists = realpath(dir, real) && op_path(samples, "%s/samples/", real) == 0;

	for (; *files; files++) {
		if (is_sample_file(*files))
			return op_fail(err, EINVAL,
				       "%s is one of OProfile's sample files; name its session "
				       "directory, or rewrite it alone with --abi and --output",
				       op_basename(*files));
		if (exists && find_session(session, *files) != NO_SOURCE &&
		    realpath(session, source) && op_starts_with(source, samples))
			return op_fail(err, EINVAL,
				       "importing %s into %s would replace OProfile's sessions "
				       "there; name another folder with --session-dir",
				       *files, dir);
	}
	return 0;
}

static void add_totals(struct opd_totals *totals, const struct opdb_batch *batch)
{
	op_table_each(struct opdb_count, count, &batch->counts)
		totals->samples += count->callers ? 0 : count->samples;
	op_table_each(struct opdb_loss, loss, &batch->losses)
		totals->lost += loss->count;
}

static int store(struct recorder *recorder, const char *session, const struct pp_spec *spec)
{
	struct op_error *err = &recorder->cli->err;
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;
	struct opdb_writer *writer;

	opdb_batch_init(&batch);
	if (pp_oprofile_read(&batch, session, spec, err) < 0 ||
	    opdb_writer_new(&writer, recorder->config.dir, err) < 0)
		return op_failure(err->code);
	pp_tell_notices(&batch.catalog, &recorder->cli->log);
	add_totals(&recorder->totals, &batch);

	const int rc = opdb_writer_commit(writer, &batch, NULL, err);

	opdb_writer_free(writer);
	return rc;
}

int convert_oprofile(const struct importer *importer, struct recorder *recorder, const char *path)
{
	OP_AUTO(pp_spec_free) struct pp_spec spec = { .root = importer->root };
	struct op_error *err = &recorder->cli->err;
	char session[PATH_MAX];
	const enum source source = strcmp(path, "-") ? find_session(session, path) : NO_SOURCE;
	OP_AUTO_FREE char *folders = strdup(importer->image_path ?: "");

	if (source == NO_SOURCE)
		return 0;
	if (!folders)
		return op_nomem(err);
	for (char *rest = folders, *folder; (folder = strsep(&rest, ",:"));)
		if (*folder && pp_list_add(&spec.image_path, folder, err) < 0)
			return op_failure(err->code);
	if (source == ARCHIVE && pp_list_add(&spec.values[PP_TAG_ARCHIVE], path, err) < 0)
		return op_failure(err->code);
	return store(recorder, session, &spec) ?: 1;
}

static bool is_native(const struct odb_abi *abi, uint32_t version)
{
	const struct odb_abi native = odb_native_abi(version);

	return memcmp(abi, &native, sizeof(native)) == 0;
}

int port_sample_file(const struct port *port, const char *input, bool verbose, struct cli *cli)
{
	OP_AUTO(odb_file_free) struct odb_file file = { 0 };
	struct op_error *err = &cli->err;
	struct odb_abi abi;
	struct stat st;

	if (op_ends_with(input, ".jo")) {
		if (verbose)
			op_notice(&cli->log, "%s is an ELF file, which needs no conversion", input);
		return 0;
	}
	if (odb_abi_read(&abi, AT_FDCWD, port->abi, err) < 0)
		return op_failure(err->code);
	if (!port->force && (is_native(&abi, ODB_VERSION) || is_native(&abi, ODB_LEGACY)))
		return op_fail(err, EALREADY,
			       "%s describes a machine like this one, so nothing needs converting; "
			       "--force writes the file anyway",
			       port->abi);
	if (lstat(port->output, &st) == 0 && !S_ISREG(st.st_mode))
		return op_fail(err, EINVAL, "--output=%s is no regular file; name one",
			       port->output);

	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, input, 0);

	if (fd < 0)
		return op_fail(err, -fd, "cannot read %s: %s", input,
			       fd == -EINVAL ? "it is no regular file" : strerror(-fd));
	if (odb_file_read(&file, fd, &abi, err) < 0)
		return op_fail_within(err, "cannot convert %s", input);
	if (verbose)
		op_notice(&cli->log, "%s: version 0x%x, %s-endian, a header of %u bytes, %zu keys",
			  input, file.header.version, abi.is_little_endian ? "little" : "big",
			  abi.header_size, file.samples.count);
	return odb_file_write(&file, AT_FDCWD, port->output, err);
}
