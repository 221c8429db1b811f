#include "translation.h"

struct cal_translation {
	const struct cal_translator_calls *calls;
	struct cal_translator *translator;
	struct cal_chunk *const *chunk;
};

static void add_record(const struct cal_translation *translation, struct cal_kernel_record record, pid_t pid, pid_t tid)
{
	record.time_ns = cal_monotonic_ns();
	record.pid = (uint32_t)pid;
	record.tid = (uint32_t)tid;
	cal_chunk_add(*translation->chunk, &record);
}

static void add_file(void *context, const struct cal_mapping_notice *notice, bool is_counted)
{
	struct cal_kernel_record record = {
		.type = CAL_RECORD_CODE,
		.misc = is_counted,
		.pieces[CAL_PIECE_NAME] = cal_text_piece(notice->path),
		.mapping = { .start = notice->start, .size = notice->size, .inode = notice->inode }
	};
	add_record(context, record, notice->pid, notice->pid);
}

static void add_harvest(void *context, pid_t pid, pid_t tid, const struct cal_harvest *harvest)
{
	struct cal_kernel_record record = { .type = CAL_RECORD_HARVEST,
					    .pieces = { [CAL_PIECE_INSTRUCTIONS] =
								CAL_ARRAY_BYTES(&harvest->instructions),
							[CAL_PIECE_ARCS] = CAL_ARRAY_BYTES(&harvest->arcs) } };
	add_record(context, record, pid, tid);
}

static void add_gap(void *context, pid_t pid, pid_t tid, const char *reason)
{
	add_record(
		context,
		(struct cal_kernel_record){ .type = CAL_RECORD_GAP, .pieces[CAL_PIECE_NAME] = cal_text_piece(reason) },
		pid, tid);
}

struct cal_translation *cal_translation_new(const struct cal_plan *plan, struct cal_chunk *const *chunk)
{
	const struct cal_instrumentation *instrumentation = plan->instrumentation;
	struct cal_translation *translation = CAL_NEW(struct cal_translation);
	const struct cal_translator_host host = { .context = translation,
						  .has_regions = plan->measurement->has_regions,
						  .counts_module = instrumentation->counts_module,
						  .filter = instrumentation->filter,
						  .add_file = add_file,
						  .add_harvest = add_harvest,
						  .add_gap = add_gap };
	*translation = (struct cal_translation){ instrumentation->translator,
						 instrumentation->translator->create(&host), chunk };
	return translation;
}

enum cal_custody cal_translation_serve(struct cal_translation *translation, struct cal_stop *stop)
{
	return translation->calls->serve(translation->translator, stop);
}

void cal_translation_work(struct cal_translation *translation, struct cal_numbers *tids)
{
	translation->calls->work(translation->translator, tids);
}

bool cal_translation_leave(struct cal_translation *translation)
{
	return translation->calls->leave(translation->translator);
}
