/* Runs a model on each set of inputs in inputs.bin, writes outputs.bin, and prints what the runs cost.
 * TENSOR_BYTES lists the sizes of the inputs and the outputs, and TENSORS_SIZE is their sum, each rounded up to 8. */
#include "board.h"
#include "net.h"

#define SYSTICK ((volatile uint32_t*)0xe000e010)
enum { control, reload, current, tick_mask = 0xffffff };

static const size_t tensor_bytes[] = {TENSOR_BYTES};
static uint64_t tensors[TENSORS_SIZE / 8];
static uint64_t workspace[NET_WORKSPACE_SIZE(1) / 8 + 1];
static uint64_t cache[NET_CACHE_SIZE / 8 + 1];

static void report(const char* name, size_t number) {
  board_print(name);
  board_print(" ");
  board_print_number(number);
  board_print("\n");
}

/* SysTick counts down. */
static uint32_t ticks_since(uint32_t start) { return (start - SYSTICK[current]) & tick_mask; }

static uint32_t ticks_of_instructions(uint32_t count) {
  const uint32_t start = SYSTICK[current];
  __asm__ volatile(".syntax unified\n1: subs %0, #2\n bne 1b" : "+l"(count) : : "cc");
  return ticks_since(start);
}

int main(void) {
  const net_context context = {.workspace = workspace,
                               .workspace_size = sizeof workspace,
                               .threads = 1,
                               .cache = cache,
                               .cache_size = sizeof cache};
  void* pointers[NET_INPUT_COUNT + NET_OUTPUT_COUNT];
  for (size_t i = 0, at = 0; i < NET_INPUT_COUNT + NET_OUTPUT_COUNT; at += (tensor_bytes[i++] + 7) / 8)
    pointers[i] = tensors + at;

  SYSTICK[reload] = tick_mask;
  SYSTICK[current] = 0;
  SYSTICK[control] = 5; /* On the processor's clock, with no interrupt. */
  report("million", ticks_of_instructions(1000000));

  const int inputs = board_open("inputs.bin", 0), outputs = board_open("outputs.bin", 1);
  for (;;) {
    for (int i = 0; i < NET_INPUT_COUNT; ++i) {
      if (board_read(inputs, pointers[i], tensor_bytes[i])) continue;
      report("stack", board_stack_peak());
      return i;
    }
    const uint32_t start = SYSTICK[current];
    const net_status status = net_run_tensors(&context, (const void* const*)pointers, pointers + NET_INPUT_COUNT);
    report("run", ticks_since(start));
    if (status != NET_OK) return board_print(net_status_message(status)), 1;
    for (int i = NET_INPUT_COUNT; i < NET_INPUT_COUNT + NET_OUTPUT_COUNT; ++i) {
      if (!board_write(outputs, pointers[i], tensor_bytes[i])) return 1;
    }
  }
}
