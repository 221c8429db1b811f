// Joins the tracer to the translator, and makes records of what that tells.
#pragma once

#include "chunk.h"
#include "plan.h"

struct cal_translation;

// Records go to whatever chunk *chunk is at the time.
struct cal_translation *cal_translation_new(const struct cal_plan *plan, struct cal_chunk *const *chunk);

// See struct cal_translator_calls.
enum cal_custody cal_translation_serve(struct cal_translation *translation, struct cal_stop *stop);
void cal_translation_work(struct cal_translation *translation, struct cal_numbers *tids);
bool cal_translation_leave(struct cal_translation *translation);
