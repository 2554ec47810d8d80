/* The figures that text reports share. */
#include <inttypes.h>

#include <opscope/text.h>

#include "libpp/writers.h"

#define RATIO_WIDTH 8

const char *pp_format_percent(char text[PP_PERCENT_SIZE], uint64_t part, uint64_t whole)
{
	const double percent = pp_percent(part, whole);

	if (percent == 0)
		return "      0";
	if (percent >= 99.99995)
		return "100.000";
	snprintf(text, PP_PERCENT_SIZE, percent <= 0.001 ? "%7.1e" : "%7.4f", percent);
	return text;
}

int pp_extra_width(const struct pp_profile *profile, size_t class, int usual)
{
	const struct pp_event *event = pp_class_event(profile, class);

	if (!pp_shows_weight(event))
		return 0;

	const int digits = snprintf(NULL, 0, "%" PRIu64, profile->classes.at[class].total.weight);

	return OP_MAX(digits - usual, 0);
}

const char *pp_format_quotient(char text[PP_QUOTIENT_SIZE], struct pp_quotient quotient)
{
	const double value = quotient.value;

	if (!quotient.is_known)
		return "-";
	if (quotient.is_rough)
		snprintf(text, PP_QUOTIENT_SIZE, value >= 10 && value < 1e6 ? "~%.0f" : "~%.2g",
			 value);
	else
		snprintf(text, PP_QUOTIENT_SIZE, value >= 99.95 && value < 1e6 ? "%.0f" : "%#.3g",
			 value);
	return text;
}

const char *pp_format_mean(char text[PP_QUOTIENT_SIZE], struct pp_amount amount)
{
	if (!amount.samples)
		return "-";

	const double mean = (double)amount.weight / (double)amount.samples;

	if (mean >= 9999999.5)
		snprintf(text, PP_QUOTIENT_SIZE, "%.1e", mean);
	else
		snprintf(text, PP_QUOTIENT_SIZE, "%.*f", mean < 1000, mean);
	return text;
}

int pp_ratio_width(const struct pp_ratio *ratio)
{
	return OP_MAX((int)strlen(ratio->name), RATIO_WIDTH);
}

void pp_put_ratio_legend(const struct pp_writer *writer, const struct pp_profile *profile)
{
	const struct pp_event *events = profile->selection->events.at;
	char text[PP_QUOTIENT_SIZE];
	FILE *out = writer->out;

	op_vec_each(ratio, writer->ratios) {
		fputs("Ratio ", out);
		op_put_printable(out, ratio->name);
		fprintf(out, " (%s) of ", ratio->description);
		op_put_printable(out, events[ratio->top].name);
		fputs(" to ", out);
		op_put_printable(out, events[ratio->bottom].name);
		fprintf(out, ", overall %s\n",
			pp_format_quotient(text, pp_ratio_of(profile, ratio, NULL, NULL)));
	}
	fprintf(out,
		"Ratios from under %d samples of either event are marked ~, and from under %d left "
		"out\n",
		PP_SAMPLES_FOR_A_FIRM_RATIO, PP_SAMPLES_FOR_A_RATIO);
}

void pp_put_repeated(FILE *out, const char *indent, const char *text, size_t times)
{
	fputs(indent, out);
	while (times--)
		fputs(text, out);
	fputc('\n', out);
}
