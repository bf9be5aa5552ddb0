/* Starts a Cortex-M, and talks to the host by Arm's semihosting. */
#include "board.h"

#include <stdint.h>
#include <string.h>

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);

enum { sys_open = 0x01, sys_print = 0x04, sys_write = 0x05, sys_read = 0x06, sys_exit = 0x18 };
enum { mode_read = 1, mode_write = 5, exit_done = 0x20026, exit_failed = 0x20023 };
enum { paint = 0x5a };

static int semihost(int operation, uintptr_t argument) {
  register int result __asm__("r0") = operation;
  register uintptr_t given __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(given) : "memory");
  return result;
}

static int semihost_three(int operation, uintptr_t first, uintptr_t second, uintptr_t third) {
  const uintptr_t words[] = {first, second, third};
  return semihost(operation, (uintptr_t)words);
}

int board_open(const char* path, int is_for_writing) {
  return semihost_three(sys_open, (uintptr_t)path, is_for_writing ? mode_write : mode_read, strlen(path));
}

int board_read(int file, void* to, size_t size) { return semihost_three(sys_read, file, (uintptr_t)to, size) == 0; }

int board_write(int file, const void* from, size_t size) {
  return semihost_three(sys_write, file, (uintptr_t)from, size) == 0;
}

void board_print(const char* text) { semihost(sys_print, (uintptr_t)text); }

void board_print_number(size_t number) {
  const char digit[] = {(char)('0' + number % 10), 0};
  if (number >= 10) board_print_number(number / 10);
  board_print(digit);
}

size_t board_stack_peak(void) {
  const char* lowest = bss_end;
  while (*lowest == paint) ++lowest;
  return (size_t)(stack_top - lowest);
}

static void fault(void) { semihost(sys_exit, exit_failed); }

void board_reset(void) {
  char* stack;
  *(volatile uint32_t*)0xe000ed88 |= 0xfu << 20; /* CPACR: the FPU is off after a reset. */
  __asm__ volatile("dsb\n isb\n mov %0, sp" : "=r"(stack) : : "memory");
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  for (volatile char* unused = bss_end; unused < stack; ++unused) *unused = paint;
  semihost(sys_exit, main() == 0 ? exit_done : exit_failed);
}

/* The linker script puts the stack's top before these. */
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {board_reset, fault, fault};
