/*
 * A plug-in that imports any file as the table "parcels", whose row N weighs N kg and is called
 * "<parcel N>". Its view "heavy" lists them, and has a headline.
 */
#include <opscope/ext.h>

#define NR_PARCELS 1500
#define SECOND UINT64_C(1000000000)

static const struct opd_field fields[] = { { "name", OPD_TEXT, NULL }, { "mass", OPD_UINT, "kg" } };

static int init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	(void)args;
	(void)err;
	*state = host;
	return 0;
}

static bool recognise(const char *path, const void *head, size_t head_size)
{
	(void)path;
	return head_size >= 7 && memcmp(head, "parcels", 7) == 0;
}

static int read_file(void *state, const char *path, struct op_error *err)
{
	static const struct opd_table parcels = { .size = sizeof(parcels),
						  .kind = OPD_GAUGES,
						  .name = "parcels",
						  .description = "What was sent",
						  .fields = fields,
						  .nr_fields = 2 };
	struct opd_host *host = state;
	const int table = host->declare_table(host, &parcels, err);
	char name[32];

	(void)path;
	for (unsigned int i = 1; table >= 0 && i <= NR_PARCELS; i++) {
		snprintf(name, sizeof(name), "<parcel %u>", i);
		host->emit_gauge(host, table, i * SECOND,
				 (union opd_value[]){ { .text = name }, { .u = i } });
	}
	return table < 0 ? table : 0;
}

struct copy {
	struct opd_report *report;
	struct op_error *err;
};

static int copy_row(void *arg, const union opd_value *values)
{
	const struct copy *copy = arg;

	return copy->report->add_row(copy->report, values, copy->err);
}

static int run(struct opd_report *report, struct op_error *err)
{
	return report->set_columns(report, fields, 2, err)
		       ?: report->each_row(report, "parcels",
					   (const char *[]){ "name", "mass", NULL }, copy_row,
					   &(struct copy){ report, err }, err);
}

static const struct opd_ext_view view = {
	.size = sizeof(view),
	.name = "heavy",
	.description = "Parcels by mass",
	.run = run,
	.headline = "Heaviest parcel",
	.headline_value = "mass",
	.headline_subject = "name",
};

static const struct opd_ext_import_handlers import = {
	.size = sizeof(import),
	.recognise = recognise,
	.read = read_file,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = init,
	.ext_import = &import,
	.ext_views = (const struct opd_ext_view *const[]){ &view, NULL },
};

const struct opd_ext_options opd_ext_feature = {
	.size = sizeof(opd_ext_feature),
	.name = "parcels",
	.description = "Imports parcels",
	.handlers = &handlers,
};
