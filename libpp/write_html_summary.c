/* The top of the page: what was profiled, and the findings. */
#include <math.h>

#include "libpp/write_html.h"

#define FACT_SIZE 1024

static void put_fact(FILE *out, const char *label, const char *value)
{
	if (!value || !*value)
		return;
	fprintf(out, "[\"%s\",", label);
	pp_json_string(out, value);
	fputs("],", out);
}

static void mention_all(struct pp_mention *mention, const char *tag, const struct pp_list *words)
{
	char word[FACT_SIZE];

	op_vec_each(value, words) {
		snprintf(word, sizeof(word), "%s%s", tag, *value);
		pp_mention(mention, word);
	}
}

static void put_list(FILE *out, const char *label, const struct pp_list *words)
{
	struct pp_mention mention = { 0 };

	mention_all(&mention, "", words);
	put_fact(out, label, mention.text);
}

static void put_choices(FILE *out, const struct pp_options *options)
{
	struct pp_mention spec = { 0 };

	for (size_t tag = 0; tag < PP_NR_TAGS; tag++)
		mention_all(&spec, pp_tag_name(tag), &options->spec.values[tag]);
	if (options->spec.own_code_only)
		pp_mention(&spec, "--exclude-dependent");
	put_fact(out, "Profile spec", spec.text);
	put_list(out, "Only stacks with", &options->focus);
	put_list(out, "No stacks with", &options->ignore);
	put_list(out, "Only symbols", &options->include_symbols);
	put_list(out, "Without symbols", &options->exclude_symbols);
}

static void put_machine(FILE *out, const struct pp_selection *selection)
{
	const struct opdb_catalog *catalog = selection->catalog;
	char count[32];

	snprintf(count, sizeof(count), "%zu", selection->nr_hosts);
	if (selection->nr_hosts > 1) {
		put_fact(out, "Hosts", count);
		return;
	}
	put_fact(out, "Host", opdb_fact(catalog, "host"));
	put_fact(out, "CPU", opdb_fact(catalog, "cpu") ?: opdb_fact(catalog, "cpuid"));
	put_fact(out, "Kernel", opdb_fact(catalog, "kernel"));
}

void pp_html_about(const struct pp_html *html)
{
	const struct pp_comparison *comparison = html->page->comparison;
	const struct pp_selection *selection = html->page->selection;
	char text[PP_WINDOW_TEXT];
	FILE *out = html->out;

	fputs(",\n\"about\":[", out);
	put_machine(out, selection);
	if (comparison)
		put_fact(out, "Old window",
			 pp_window_text(text, &comparison->sides[PP_OLD].selection->window));
	put_fact(out, comparison ? "New window" : "Window",
		 pp_window_text(text, &selection->window));
	put_choices(out, comparison ? comparison->options : selection->options);
	fputs("[\"Written by\",\"" PACKAGE_STRING "\"]]", out);
}

int pp_html_word(struct pp_html *html, struct pp_finding *finding, const char *subject,
		 const char *context, const char *unit)
{
	const int ids[] = { op_pool_add(&html->texts, subject), op_pool_add(&html->texts, context),
			    op_pool_add(&html->texts, unit) };

	finding->subject = (uint32_t)ids[0];
	finding->context = (uint32_t)ids[1];
	finding->unit = (uint32_t)ids[2];
	return ids[0] < 0 || ids[1] < 0 || ids[2] < 0 ? -ENOMEM : 0;
}

static void put_finding(const struct pp_html *html, const struct pp_finding *finding, bool is_first)
{
	FILE *out = html->out;
	char title[FACT_SIZE];

	fprintf(out, "%s{\"value\":%.17g", is_first ? "" : ",\n", finding->value);
	if (isnan(finding->share))
		fputs(",\"share\":null", out);
	else
		fprintf(out, ",\"share\":%.6g", finding->share);
	snprintf(title, sizeof(title), "%.200s%s", finding->title,
		 finding->is_outdone ? " in own code" : "");
	pp_html_text(out, "title", title);
	fprintf(out, ",\"count\":%.17g", finding->count);
	pp_html_text(out, "counted", finding->counted ?: "");
	pp_html_text(out, "subject", op_pool_text(&html->texts, finding->subject));
	pp_html_text(out, "context", op_pool_text(&html->texts, finding->context));
	pp_html_text(out, "unit", op_pool_text(&html->texts, finding->unit));
	pp_html_id(out, "view", finding->view);
	pp_html_id(out, "row", finding->row);
	pp_html_id(out, "event", finding->event);
	pp_html_id(out, "fn", finding->function);
	fputc('}', out);
}

/* The first that samples running code, as opposed to waits or bytes. NULL if none does. */
static const struct pp_page_event *sampled_event(const struct pp_page *page)
{
	op_vec_each(event, &page->events) {
		const struct pp_event *counted = pp_page_counted(event);

		if (!counted->is_amount && !counted->is_detail && !counted->is_net)
			return event;
	}
	return NULL;
}

static int put_function_finding(struct pp_html *html, const struct pp_page_event *event,
				struct pp_finding finding, bool is_first)
{
	const struct pp_page *page = html->page;
	const struct pp_page_function *function = pp_page_function(page, finding.function);
	const char *image = op_pool_text(&page->images, function->image);

	finding.view = finding.row = PP_NONE;
	finding.event = (uint32_t)(event - page->events.at);
	if (pp_html_word(html, &finding, function->name,
			 pp_shown_path(page->selection->options, image),
			 pp_page_counted(event)->unit) < 0)
		return -ENOMEM;
	put_finding(html, &finding, is_first);
	return 1;
}

/* These give the number of findings that they wrote, or -ENOMEM. */
static int put_hottest(struct pp_html *html)
{
	const struct pp_page *page = html->page;
	const struct pp_page_event *event = sampled_event(page);
	OP_AUTO_FREE uint64_t *weights = event ? pp_page_own_weights(page, event) : NULL;
	struct pp_finding finding = { .title = "Hottest function" };
	uint64_t most = 0;

	if (!weights)
		return event ? -ENOMEM : 0;
	for (uint32_t id = 0; id < page->functions.count; id++) {
		if (weights[id] <= most || pp_page_function(page, id)->kind == PP_UNKNOWN_CODE)
			continue;
		most = weights[id];
		finding.function = id;
	}
	finding.value = (double)most;
	finding.share = pp_percent(most, event->total.weight);
	return most ? put_function_finding(html, event, finding, true) : 0;
}

/* Only what is beyond noise is a finding. */
static int put_changes(struct pp_html *html)
{
	const struct pp_page *page = html->page;
	OP_AUTO_FREE uint64_t *old = pp_page_own_weights(page, &page->old);
	OP_AUTO_FREE uint64_t *new = pp_page_own_weights(page, page->events.at);
	struct pp_finding findings[] = { { .title = "Grew most", .share = NAN },
					 { .title = "Shrank most", .share = NAN } };
	int count = 0;

	if (!old || !new)
		return -ENOMEM;
	for (uint32_t id = 0; id < page->functions.count; id++) {
		const double change = (double)new[id] - (double)old[id] * page->comparison->scale;
		struct pp_finding *finding = &findings[change < 0];

		if (!(pp_page_function(page, id)->mark & PP_WEIGHT_DIFFERS) ||
		    fabs(change) <= finding->value)
			continue;
		finding->value = fabs(change);
		finding->function = id;
	}
	for (size_t i = 0; i < OP_COUNT_OF(findings); i++)
		if (findings[i].value > 0 &&
		    put_function_finding(html, page->events.at, findings[i], !count++) < 0)
			return -ENOMEM;
	return count;
}

int pp_html_findings(struct pp_html *html)
{
	fputs(",\n\"findings\":[", html->out);

	int count = html->page->comparison ? put_changes(html) : put_hottest(html);

	if (count < 0)
		return op_nomem(html->err);
	op_vec_each(finding, &html->findings)
		put_finding(html, finding, !count++);
	fputc(']', html->out);
	return 0;
}
