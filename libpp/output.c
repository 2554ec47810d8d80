#include "libpp/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>

/* Devices, pipes, links and other people's files would not survive being replaced. */
static bool is_replaceable(const char *path, const struct stat *st)
{
	return S_ISREG(st->st_mode) && st->st_nlink == 1 && st->st_uid == geteuid() &&
	       access(path, W_OK) == 0;
}

static FILE *open_draft(struct pp_output *output)
{
	const char *name = op_basename(output->path);
	struct stat st;
	const bool exists = lstat(output->path, &st) == 0;

	if ((exists && !is_replaceable(output->path, &st)) ||
	    op_path(output->draft, "%.*s.opreport.%d", (int)(name - output->path), output->path,
		    getpid()) < 0)
		return NULL;

	FILE *stream = fopen(output->draft, "wxe");

	if (stream && exists && fchmod(fileno(stream), st.st_mode & ACCESSPERMS) < 0) {
		fclose(op_take(&stream));
		unlink(output->draft);
	}
	return stream;
}

int pp_output_open(struct pp_output *output, const char *path, FILE *standard, struct op_error *err)
{
	*output = (struct pp_output){ .stream = standard };
	if (!path || strcmp(path, "-") == 0)
		return 0;
	output->path = path;
	output->stream = open_draft(output);
	if (output->stream)
		return 0;
	output->draft[0] = '\0';
	output->stream = fopen(path, "we");
	return output->stream ? 0 : op_fail_errno(err, "cannot write %s", path);
}

int pp_output_close(struct pp_output *output, int result, struct op_error *err)
{
	if (!output->path)
		return result;

	const bool failed = ferror(output->stream);

	if ((fclose(output->stream) != 0 || failed) && result >= 0)
		result = op_fail_errno(err, "cannot write %s", output->path);
	if (!output->draft[0])
		return result;
	if (result >= 0 && rename(output->draft, output->path) < 0)
		result = op_fail_errno(err, "cannot write %s", output->path);
	if (result < 0)
		unlink(output->draft);
	return result;
}
