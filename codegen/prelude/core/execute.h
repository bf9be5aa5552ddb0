#ifdef _OPENMP
#include <omp.h>
#elif defined(AIRC_PTHREADS)
#include <pthread.h>
#endif

static model_status check_loaded_weights(const model_context* context, int shard) {
  return has_weights_of(weights_of(context), (size_t)shards[shard].weights_size, shard) ? MODEL_OK
                                                                                        : MODEL_ERROR_WEIGHTS;
}

/* One run, as its threads share it. */
typedef struct airc_job {
  const model_context* context;
  const void* const* inputs;
  void* const* outputs;
  int threads, worst;
  airc_barrier barrier;
} airc_job;

/* As a thread's outcome, it outranks every status. */
enum { airc_bad_index = 1 << 16 };

static int run_share(airc_job* job, int thread, int threads) {
  int failed = 0;
  const model_status status =
      run_launches(job->context, job->inputs, job->outputs, &failed, &job->barrier, thread, threads);
  return failed ? airc_bad_index : (int)status;
}

#ifdef AIRC_OWN_BARRIER
static void work_in_team(void* shared, int thread) {
  airc_job* const job = (airc_job*)shared;
  const int own = run_share(job, thread, job->threads);
  int worst = MODEL_OK;
  while (worst < own && !__atomic_compare_exchange_n(&job->worst, &worst, own, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    continue;
}
#endif

#if defined(AIRC_PTHREADS) && !defined(_OPENMP)
typedef struct airc_team {
  airc_job* job;
  int is_complete, members;
} airc_team;

/* A member may not start before the team's size is known, since a thread may fail to be created. */
static void* join_team(void* shared) {
  airc_team* const team = (airc_team*)shared;
  while (!__atomic_load_n(&team->is_complete, __ATOMIC_ACQUIRE)) airc_yield();
  work_in_team(team->job, __atomic_add_fetch(&team->members, 1, __ATOMIC_RELAXED));
  return NULL;
}

/* The threads last for one run, so that nothing is left behind. */
static void run_on_pthreads(airc_job* job) {
  pthread_t others[MODEL_MAX_THREADS];
  airc_team team = {job, 0, 0};
  int count = 0;
  while (count + 1 < job->threads && pthread_create(&others[count], NULL, join_team, &team) == 0) ++count;
  job->threads = count + 1;
  __atomic_store_n(&team.is_complete, 1, __ATOMIC_RELEASE);
  work_in_team(job, 0);
  while (count > 0) pthread_join(others[--count], NULL);
}
#endif

#ifdef AIRC_THREADS
/* A run with less work, about two million operations, is over before a second thread would pay for its start. */
#ifndef AIRC_MIN_TASKS
#define AIRC_MIN_TASKS 64
#endif

/* One team runs the whole model. Returns 0 if there is none, or no need of one. */
static int run_on_team(airc_job* job) {
  const model_context* const context = job->context;
  int64_t spare_tasks = 0;
  if (context->threads == 1) return 0;
  add_spare_tasks(context->dims, &spare_tasks);
  if (spare_tasks < AIRC_MIN_TASKS) return 0;
#ifdef AIRC_OWN_BARRIER
  if (context->run_team != NULL) return context->run_team(context->user, job->threads, work_in_team, job), 1;
#endif
#ifdef _OPENMP
  /* For two reductions gcc takes a global lock, which a fork in another thread could inherit while it is held. */
  int worst = MODEL_OK;
#pragma omp parallel num_threads(context->threads) reduction(max : worst)
  worst = run_share(job, omp_get_thread_num(), omp_get_num_threads());
  return job->worst = worst, 1;
#elif defined(AIRC_PTHREADS)
  return run_on_pthreads(job), 1;
#else
  return 0;
#endif
}
#else
#define run_on_team(job) 0
#endif

static model_status execute(const model_context* context, const void* const* inputs, void* const* outputs) {
  airc_job job = {context, inputs, outputs, context->threads, MODEL_OK, {0, 0}};
  if (check_loaded_weights(context, shard_of(context)) != MODEL_OK) return MODEL_ERROR_WEIGHTS;
#if defined(AIRC_USES_AMX) && defined(__linux__)
  if (!airc_request_tiles()) return MODEL_ERROR_PROCESSOR;
#endif
  if (!run_on_team(&job)) job.worst = run_share(&job, 0, 1);
  return job.worst == airc_bad_index ? MODEL_ERROR_INDEX : (model_status)job.worst;
}
