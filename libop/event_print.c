/* The list of events as text and as XML. Names and descriptions may be anybody's. */
#include "libop/event_list.h"

#include <inttypes.h>

#include <opscope/text.h>

#define WIDTH 100
#define TAB_WIDTH 8

/* A tab-led paragraph that is broken between words. */
struct paragraph {
	FILE *out;
	size_t column; /* 0 before its first word */
};

/* Keeps @text on one line. */
static void put_phrase(struct paragraph *paragraph, const char *text)
{
	if (paragraph->column && paragraph->column + 1 + strlen(text) <= WIDTH) {
		fputc(' ', paragraph->out);
		paragraph->column++;
	} else {
		fputs(paragraph->column ? "\n\t" : "\t", paragraph->out);
		paragraph->column = TAB_WIDTH;
	}
	paragraph->column += op_put_printable(paragraph->out, text);
}

static void put_words(struct paragraph *paragraph, const char *text)
{
	static const char blanks[] = " \t\n";

	while (*(text += strspn(text, blanks))) {
		char word[1024];
		size_t size = OP_MIN(strcspn(text, blanks), sizeof(word) - 1);

		op_copy_text(word, size + 1, text);
		put_phrase(paragraph, word);
		text += size;
	}
}

static void end_paragraph(struct paragraph *paragraph)
{
	fputc('\n', paragraph->out);
	paragraph->column = 0;
}

static void print_masks(const struct op_event_entry *entry, FILE *out)
{
	struct paragraph paragraph = { .out = out };
	struct op_mask_choice fallback;
	struct op_error ignored;
	char label[OP_EVENT_SPEC_SIZE];

	if (op_mask_choose(&fallback, entry, "", &ignored) < 0)
		fputs("\tUnit masks (no default)\n", out);
	else if (fallback.by_name)
		fprintf(out, "\tUnit masks (default %s)\n", fallback.names);
	else
		fprintf(out, "\tUnit masks (default 0x%" PRIx64 ")\n", fallback.value);
	fputs("\t----------\n", out);
	op_vec_each(mask, &entry->masks.list) {
		snprintf(label, sizeof(label),
			 mask->name[0] ? "0x%02" PRIx64 ": (name=%s)" : "0x%02" PRIx64 ":",
			 mask->value, mask->name);
		put_phrase(&paragraph, label);
		put_words(&paragraph, mask->description);
		end_paragraph(&paragraph);
	}
}

static void print_counters(const struct op_event_entry *entry, FILE *out)
{
	const char *separator = "";

	if (entry->ext) {
		fprintf(out, "(ext: %s)", entry->ext);
		return;
	}
	fputs(entry->counters ? "(counter: " : "(counter: all", out);
	for (unsigned int i = 0; i < 32; i++) {
		if (entry->counters >> i & 1) {
			fprintf(out, "%s%u", separator, i);
			separator = ", ";
		}
	}
	fputc(')', out);
}

static void print_event(const struct op_listed_event *listed, FILE *out)
{
	const struct op_event_entry *entry = &listed->entry;
	struct paragraph paragraph = { .out = out };
	char note[OP_EVENT_SPEC_SIZE];

	op_put_printable(out, entry->name);
	fputs(": ", out);
	print_counters(entry, out);
	fputs(listed->available ? "\n" : " [unavailable]\n", out);

	put_words(&paragraph, entry->description);
	if (listed->other_name) {
		snprintf(note, sizeof(note), "(also: %s)", listed->other_name);
		put_phrase(&paragraph, note);
	}
	if (entry->is_numbered) {
		snprintf(note, sizeof(note), "(number: 0x%" PRIx64 ")", entry->code);
		put_phrase(&paragraph, note);
	}
	snprintf(note, sizeof(note), "(min count: %" PRIu64 ")", entry->minimum);
	put_phrase(&paragraph, note);
	end_paragraph(&paragraph);
	if (entry->masks.list.count)
		print_masks(entry, out);
}

static void print_reason(const char *lead, const char *reason, FILE *out)
{
	struct paragraph paragraph = { .out = out };

	put_phrase(&paragraph, lead);
	put_words(&paragraph, reason);
	end_paragraph(&paragraph);
}

static void print_group(const struct op_event_group *group, bool was_tried, FILE *out)
{
	size_t available = 0;

	op_vec_each(listed, &group->events)
		available += listed->available;
	fputs("\n== ", out);
	op_put_printable(out, group->title);
	if (was_tried)
		fprintf(out, " (%zu of %zu can be opened here)", available, group->events.count);
	fputs(" ==\n", out);
	for (uint32_t id = 1; id < op_pool_count(&group->obstacles); id++)
		print_reason("Why not:", op_pool_text(&group->obstacles, id), out);
	if (group->events.count)
		fputc('\n', out);
	op_vec_each(listed, &group->events)
		print_event(listed, out);
}

void op_event_list_print(const struct op_event_list *list, FILE *out)
{
	char cpu[OP_CPU_NAME_SIZE];

	fputs(PACKAGE_NAME ": available events for CPU type \"", out);
	op_put_printable(out, list->cpu_type ?: op_cpu_name(cpu));
	fputs("\"\n", out);
	if (list->kernel_obstacle.code)
		print_reason("Only user space can be sampled:", list->kernel_obstacle.text, out);
	op_vec_each(group, &list->groups)
		print_group(group, !list->cpu_type, out);
}

static void put_attribute(FILE *out, const char *name, const char *value)
{
	fprintf(out, " %s=\"", name);
	while (*value) {
		size_t length = op_utf8_length(value);
		bool is_noncharacter = op_starts_with(value, "\xef\xbf\xbe") ||
				       op_starts_with(value, "\xef\xbf\xbf");

		if (!length || is_noncharacter)
			fputs("&#xfffd;", out);
		else if ((unsigned char)*value < ' ')
			fputc(' ', out);
		else if (strchr("<>&\"", *value))
			fprintf(out, "&#%d;", *value);
		else
			fwrite(value, 1, length, out);
		value += length ?: 1;
	}
	fputc('"', out);
}

static void print_masks_xml(const struct op_event_entry *entry, FILE *out)
{
	struct op_mask_choice fallback;
	struct op_error ignored;

	fputs("<unit_masks", out);
	if (op_mask_choose(&fallback, entry, "", &ignored) == 0)
		fprintf(out, " default=\"%" PRIu64 "\"", fallback.value);
	else
		put_attribute(out, "default", "");
	fprintf(out, " category=\"%s\">\n", op_mask_type_names[entry->masks.type]);
	op_vec_each(mask, &entry->masks.list) {
		fputs("<unit_mask", out);
		if (mask->name[0])
			put_attribute(out, "name", mask->name);
		fprintf(out, " mask=\"%" PRIu64 "\"", mask->value);
		put_attribute(out, "desc", mask->description);
		fputs("/>\n", out);
	}
	fputs("</unit_masks>\n", out);
}

static void print_event_xml(const struct op_listed_event *listed, const char *group, FILE *out)
{
	const struct op_event_entry *entry = &listed->entry;

	fputs("<event", out);
	put_attribute(out, "event_name", entry->name);
	put_attribute(out, "desc", entry->description);
	fprintf(out, " counter_mask=\"%" PRIu32 "\"", entry->ext ? 0 : entry->counters ?: UINT32_MAX);
	if (entry->ext)
		put_attribute(out, "ext", entry->ext);
	if (entry->is_numbered)
		fprintf(out, " number=\"%" PRIu64 "\"", entry->code);
	fprintf(out, " min_count=\"%" PRIu64 "\"", entry->minimum);
	put_attribute(out, "unit", entry->unit);
	put_attribute(out, "section", group);
	put_attribute(out, "available", listed->available ? "true" : "false");
	if (!entry->masks.list.count) {
		fputs("/>\n", out);
		return;
	}
	fputs(">\n", out);
	print_masks_xml(entry, out);
	fputs("</event>\n", out);
}

void op_event_list_print_xml(const struct op_event_list *list, FILE *out)
{
	char cpu[OP_CPU_NAME_SIZE];

	fputs("<help_events schemaversion=\"2.0\">\n<header", out);
	put_attribute(out, "title", list->cpu_type ?: op_cpu_name(cpu));
	put_attribute(out, "doc", "See ophelp(1).");
	fputs("/>\n", out);
	op_vec_each(group, &list->groups)
		op_vec_each(listed, &group->events)
			print_event_xml(listed, group->title, out);
	fputs("</help_events>\n", out);
}
