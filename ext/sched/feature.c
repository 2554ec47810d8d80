#include "feature.h"

#include "tables.h"
#include "view.h"

static int sched_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	(void)state;
	(void)args;
	for (size_t i = 0; i < SCHED_NR_TABLES; i++) {
		int rc = host->declare_table(host, &sched_tables[i], err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = sched_init,
	.ext_views = sched_views,
};

const struct opd_ext_options sched_feature = {
	.size = sizeof(sched_feature),
	.name = "sched",
	.description = "Context swaps, blocked time and run-queue delays",
	.handlers = &handlers,
};
