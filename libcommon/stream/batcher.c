#include "cal/batcher.h"

enum {
	CAPACITY = 4096
};

bool cal_batcher_add(struct cal_batcher *batcher, uint64_t thread, uint64_t stack, uint64_t time_ns,
		     const uint64_t *values)
{
	struct cal_batch *batch = &batcher->batch;
	if (!batch->count)
		cal_batch_place(batch, CAPACITY, &batcher->storage);
	size_t row = batch->count++;
	batch->threads[row] = thread;
	batch->stacks[row] = stack;
	if (batch->time_unit_ns)
		batch->times[row] = time_ns / batch->time_unit_ns;
	for (size_t i = 0; i < batch->metric_count; i++)
		batch->metrics[i].cells[row] = *values++;
	for (size_t i = 0; i < batch->label_count; i++)
		batch->labels[i].cells[row] = *values++;
	return batch->count == CAPACITY;
}

void cal_batcher_release(struct cal_batcher *batcher)
{
	free(batcher->storage.items);
}
