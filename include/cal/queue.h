// A thread with an inbox: items posted to it are handled one at a time, in order, off the poster's thread.
#pragma once

#include "cal/error.h"

struct cal_queue;

// Called on the queue's thread, and owns `item`.
typedef void cal_queue_handler(void *context, void *item);

// Posting waits while the items not yet handled weigh more than `capacity`.
CAL_CHECKED struct cal_error *cal_queue_start(cal_queue_handler *handler, void *context, size_t capacity,
					      struct cal_queue **out);
void cal_queue_post(struct cal_queue *queue, void *item, size_t weight);

// Handles all that was posted, then ends the thread.
void cal_queue_free(struct cal_queue *queue);
CAL_DEFINE_AUTO(cal_queue)
