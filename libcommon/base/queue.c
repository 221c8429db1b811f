#include "cal/queue.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

struct entry {
	struct entry *next;
	void *item;
	size_t weight;
};

struct cal_queue {
	cal_queue_handler *handler;
	void *context;
	size_t capacity;
	pthread_t thread;

	pthread_mutex_t lock; // guards the rest
	pthread_cond_t changed;
	struct entry *first;
	struct entry **last;
	size_t weight;
	bool closed;
};

// Waits for an entry; NULL once the queue is closed and empty.
static struct entry *take(struct cal_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	while (!queue->first && !queue->closed)
		pthread_cond_wait(&queue->changed, &queue->lock);
	struct entry *entry = queue->first;
	if (entry) {
		queue->first = entry->next;
		queue->weight -= entry->weight;
	}
	if (!queue->first)
		queue->last = &queue->first;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_broadcast(&queue->changed);
	return entry;
}

static void *serve(void *argument)
{
	struct cal_queue *queue = argument;
	for (struct entry *entry; (entry = take(queue)); free(entry))
		queue->handler(queue->context, entry->item);
	return NULL;
}

struct cal_error *cal_queue_start(cal_queue_handler *handler, void *context, size_t capacity, struct cal_queue **out)
{
	struct cal_queue *queue = CAL_NEW(struct cal_queue);
	*queue = (struct cal_queue){
		.handler = handler,
		.context = context,
		.capacity = capacity,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.last = &queue->first,
	};
	int cause = pthread_create(&queue->thread, NULL, serve, queue);
	if (cause) {
		free(queue);
		errno = cause;
		return cal_fail_errno("cannot start a thread");
	}
	*out = queue;
	return NULL;
}

void cal_queue_post(struct cal_queue *queue, void *item, size_t weight)
{
	struct entry *entry = CAL_NEW(struct entry);
	*entry = (struct entry){ .item = item, .weight = weight };

	pthread_mutex_lock(&queue->lock);
	while (queue->weight > queue->capacity)
		pthread_cond_wait(&queue->changed, &queue->lock);
	*queue->last = entry;
	queue->last = &entry->next;
	queue->weight += weight;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_broadcast(&queue->changed);
}

void cal_queue_free(struct cal_queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->closed = true;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_broadcast(&queue->changed);
	pthread_join(queue->thread, NULL);
	free(queue);
}
