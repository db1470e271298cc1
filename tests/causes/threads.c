// One overflow, on the main thread for short inputs and on a worker for long ones.
// FLAGS -pthread
// CLEAN "abc" "abcdefabcdef"
#include <pthread.h>

#include "harness.h"

struct job {
  const uint8_t *data;
  size_t size;
  int *counts;
};

static void *count_letters(void *argument) {
  struct job *job = argument;
  for (size_t i = 0; i < job->size; i++) {
    // BUG heap-buffer-overflow in count_letters: "{" "ab|" "abcdefgh{" "a long text }"
    if (job->data[i] >= 'a') job->counts[job->data[i] - 'a']++;
  }
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct job job = {data, size, calloc(26, sizeof(int))};
  pthread_t worker;
  if (size < 8) {
    count_letters(&job);
  } else if (pthread_create(&worker, NULL, count_letters, &job) == 0) {
    pthread_join(worker, NULL);
  }
  free(job.counts);
  return 0;
}
