/* Which views and formats there are. */
#include <opscope/text.h>

#include "libpp/timeline.h"
#include "libpp/tree.h"
#include "libpp/view.h"

#define MORE_VIEWS "; a plug-in's own need it installed or on --ext-path"
#define NAME_WIDTH 20

static void put_view(FILE *out, const char *prefix, const char *name, const char *description)
{
	fprintf(out, "  %s", prefix);

	const size_t width = strlen(prefix) + op_put_printable(out, name);

	if (*description)
		fprintf(out, "%*s ", (int)(NAME_WIDTH - OP_MIN(width, (size_t)NAME_WIDTH)), "");
	op_put_printable(out, description);
	fputc('\n', out);
}

static void put_arguments(FILE *out, const char *option, const char *name, const char *arguments)
{
	if (!arguments)
		return;
	fprintf(out, "  %*s %s=", NAME_WIDTH, "", option);
	op_put_printable(out, name);
	fputc(':', out);
	op_put_printable(out, arguments);
	fputc('\n', out);
}

static void put_feature_view(FILE *out, const struct opd_ext_view *view)
{
	put_view(out, "", view->name, view->description);
	put_arguments(out, "--view", view->name, view->arguments);
}

void pp_list_format(FILE *out, const struct opd_ext_format *format)
{
	put_view(out, "", format->name, format->description);
	put_arguments(out, "--format", format->name, format->arguments);
}

/* Releases of a feature may give one name several tables. */
static bool is_superseded(const struct op_table *tables, const struct opdb_table *table)
{
	op_table_each(struct opdb_table, other, tables)
		if (other > table && other->name == table->name)
			return true;
	return false;
}

void pp_list_views(FILE *out, const struct op_features *features,
		   const struct opdb_catalog *catalog)
{
	fputs("Views:\n", out);
	put_view(out, "", PP_TREE_VIEW, "The call tree");
	put_view(out, "", PP_TIMELINE_VIEW, PP_TIMELINE_DESCRIPTION);
	put_arguments(out, "--view", PP_TIMELINE_VIEW, PP_TIMELINE_ARGUMENTS);
	op_vec_each(feature, &features->loaded)
		op_vec_each(view, &(*feature)->views)
			put_feature_view(out, view);
	if (!catalog || !opdb_count_of(catalog, OPDB_TABLES))
		return;
	fputs("Tables of this session:\n", out);
	op_table_each(struct opdb_table, table, &catalog->parts[OPDB_TABLES])
		if (!is_superseded(&catalog->parts[OPDB_TABLES], table))
			put_view(out, "table:", opdb_text(catalog, table->name),
				 opdb_text(catalog, table->description));
}

static void offer(struct pp_mention *views, struct op_nearest *nearest, const char *name)
{
	pp_mention(views, name);
	op_nearest_offer(nearest, name);
}

int pp_no_such_view(const struct op_features *features, const struct opdb_catalog *catalog,
		    const char *name, struct op_error *err)
{
	struct op_nearest nearest = { .word = name };
	struct pp_mention views = { 0 };

	op_table_each(struct opdb_table, table, &catalog->parts[OPDB_TABLES])
		offer(&views, &nearest, opdb_text(catalog, table->name));
	op_vec_each(feature, &features->loaded)
		op_vec_each(view, &(*feature)->views)
			offer(&views, &nearest, view->name);
	offer(&views, &nearest, PP_TREE_VIEW);
	offer(&views, &nearest, PP_TIMELINE_VIEW);
	if (nearest.best[0])
		return op_fail(err, ENOENT,
			       "there is no view '%s'; did you mean '%s'? --view=help lists them",
			       name, nearest.best);
	return op_fail(err, ENOENT,
		       "there is no view '%s' (see --view=help); the views are %s" MORE_VIEWS, name,
		       views.text);
}
