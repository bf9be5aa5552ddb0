/* Takes a training step for each sample in samples.bin, and writes the state to state.bin, from which it also resumes.
 */
#include "board.h"
#include "tuned.h"

enum { pixels = 64, classes = 10 };

/* All the RAM that the model takes. The state starts as zeros, which stand for the weights in flash. */
static struct {
  uint64_t workspace[TUNED_WORKSPACE_SIZE(1) / 8];
  uint64_t state[TUNED_CACHE_SIZE / 8];
  struct {
    int64_t label;
    float image[pixels];
  } sample;
  float probabilities[classes];
  float learning_rate, loss;
} ram;

static int fail(const char* reason) {
  board_print(reason);
  board_print("\n");
  return 1;
}

int main(void) {
  tuned_context context = {0};
  context.workspace = ram.workspace;
  context.workspace_size = sizeof ram.workspace;
  context.cache = ram.state;
  context.cache_size = sizeof ram.state;
  context.threads = 1;
  ram.learning_rate = 0.01f;

  const int samples = board_open("samples.bin", 0), earlier = board_open("state.bin", 0);
  if (samples < 0) return fail("cannot open samples.bin");
  if (earlier >= 0 && !board_read(earlier, ram.state, sizeof ram.state)) return fail("state.bin is cut short");
  while (board_read(samples, &ram.sample, sizeof ram.sample)) {
    const tuned_status status = tuned_train_step(&context, ram.sample.image, &ram.sample.label, &ram.learning_rate,
                                                 ram.probabilities, &ram.loss);
    if (status != TUNED_OK) return fail(tuned_status_message(status));
    size_t best = 0;
    for (size_t digit = 1; digit < classes; ++digit)
      best = ram.probabilities[digit] > ram.probabilities[best] ? digit : best;
    board_print("digit ");
    board_print_number(best);
    board_print("\n");
  }
  board_print("stack ");
  board_print_number(board_stack_peak());
  board_print("\n");
  return board_write(board_open("state.bin", 1), ram.state, sizeof ram.state) ? 0 : fail("cannot write state.bin");
}
