#include "cal/render.h"

#include <strings.h>
#include <sys/ioctl.h>

#include "cal/options.h"

enum {
	WRITE_SIZE = 64 * 1024,
	USUAL_WIDTH = 80
};

static const struct cal_format *const formats[] = { &cal_text_format, &cal_csv_format, &cal_json_format,
						    &cal_markdown_format, &cal_lcov_format };

struct cal_error *cal_parse_format(const char *text, void *field)
{
	const char *names[CAL_COUNT(formats)];
	for (size_t i = 0; i < CAL_COUNT(formats); i++)
		names[i] = formats[i]->name;
	size_t index = 0;
	CAL_TRY(CAL_PARSE_CHOICE(text, names, &index));
	*(const struct cal_format **)field = formats[index];
	return NULL;
}

const struct cal_format *cal_format_of_path(const char *path)
{
	const char *suffix = strrchr(path ?: "", '.') ?: "";
	for (size_t i = 0; i < CAL_COUNT(formats); i++)
		if (!strcasecmp(suffix, formats[i]->suffix))
			return formats[i];
	return &cal_text_format;
}

struct cal_error *cal_renderer_open(struct cal_renderer *renderer, const struct cal_format *format, const char *path)
{
	renderer->format = format;
	CAL_TRY(cal_output_open(path, 0, &renderer->output));

	struct winsize window;
	if (!ioctl(renderer->output->descriptor, TIOCGWINSZ, &window)) {
		renderer->width = window.ws_col ?: USUAL_WIDTH;
		renderer->has_color = !*(getenv("NO_COLOR") ?: "") && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
	}
	return NULL;
}

void cal_renderer_release(struct cal_renderer *renderer)
{
	cal_output_free(renderer->output);
	cal_error_free(renderer->error);
	free(renderer->text.items);
}

static void write_out(struct cal_renderer *renderer)
{
	if (!renderer->error)
		renderer->error = cal_output_write(renderer->output, renderer->text.items, renderer->text.count);
	renderer->text.count = 0;
}

void cal_renderer_end_line(struct cal_renderer *renderer)
{
	cal_array_push(&renderer->text, '\n');
	if (renderer->text.count >= WRITE_SIZE)
		write_out(renderer);
}

void cal_renderer_add(struct cal_renderer *renderer, const struct cal_view_table *table)
{
	if (!table->is_continuation)
		renderer->row_count = 0;
	renderer->format->table(renderer, table);
	renderer->row_count += cal_table_row_count(table);
	renderer->table_count += !table->is_continuation;
}

struct cal_error *cal_renderer_finish(struct cal_renderer *renderer)
{
	if (renderer->format->finish)
		renderer->format->finish(renderer);
	write_out(renderer);
	return CAL_TAKE(renderer->error) ?: cal_output_finish(renderer->output);
}
