/* Runs a model of one input and one output on threads of its own, and alone. Prints the kernels' name, how many teams
 * were asked for, and the output. It is also built for Windows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif

#include "net.h"

enum { threads = 3, input_size = 96 * 256, output_size = 96 * 8 };

typedef struct member {
  void (*work)(void*, int);
  void* shared;
  int index;
} member;

#ifdef _WIN32
static DWORD WINAPI start(void* own) {
#else
static void* start(void* own) {
#endif
  const member* const task = own;
  task->work(task->shared, task->index);
  return 0;
}

static void run_team(void* user, int count, void (*work)(void*, int), void* shared) {
  member members[threads];
  ++*(int*)user;
  for (int i = 0; i < count; ++i) members[i] = (member){work, shared, i};
#ifdef _WIN32
  HANDLE team[threads];
  for (int i = 0; i < count; ++i) team[i] = CreateThread(NULL, 0, start, &members[i], 0, NULL);
  WaitForMultipleObjects(count, team, TRUE, INFINITE);
#else
  pthread_t team[threads];
  for (int i = 0; i < count; ++i) pthread_create(&team[i], NULL, start, &members[i]);
  for (int i = 0; i < count; ++i) pthread_join(team[i], NULL);
#endif
}

int main(void) {
  static _Alignas(64) char workspace[NET_WORKSPACE_SIZE(threads)];
  static float input[input_size];
  static float together[output_size];
  static float alone[output_size];
  int teams = 0;
  for (int i = 0; i < input_size; ++i) input[i] = (float)(i % 7 - 3);
  net_context context = {.workspace = workspace,
                         .workspace_size = sizeof workspace,
                         .threads = threads,
                         .user = &teams,
                         .run_team = run_team};
  if (net_run(&context, input, together) != NET_OK) return EXIT_FAILURE;
  context.run_team = NULL;
  if (net_run(&context, input, alone) != NET_OK) return EXIT_FAILURE;
  printf("%s %d\n", net_cpu(), teams);
  for (int i = 0; i < output_size; ++i) printf("%.9g %.9g\n", together[i], alone[i]);
  return EXIT_SUCCESS;
}
