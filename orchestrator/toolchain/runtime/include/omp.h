/* OpenMP's common functions, for orch's own runtime and for code that is built without -fopenmp.
 * The types have the sizes and values of libomp's, which the latter is linked with. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef struct omp_lock_t { void *_state; } omp_lock_t;
typedef struct omp_nest_lock_t { void *_state; } omp_nest_lock_t;
typedef enum omp_sched_t {
  omp_sched_static = 1,
  omp_sched_dynamic,
  omp_sched_guided,
  omp_sched_auto
} omp_sched_t;

int omp_get_thread_num(void);
int omp_get_num_threads(void);
int omp_get_max_threads(void);
int omp_get_num_procs(void);
int omp_in_parallel(void);
int omp_get_level(void);
int omp_get_dynamic(void);
void omp_set_num_threads(int);
void omp_set_dynamic(int);
void omp_get_schedule(omp_sched_t *, int *);
void omp_set_schedule(omp_sched_t, int);
double omp_get_wtime(void);
double omp_get_wtick(void);
void omp_init_lock(omp_lock_t *);
void omp_destroy_lock(omp_lock_t *);
void omp_set_lock(omp_lock_t *);
void omp_unset_lock(omp_lock_t *);
int omp_test_lock(omp_lock_t *);

/* orch's own runtime lacks these, and the linker says so. */
int omp_get_thread_limit(void);
int omp_get_active_level(void);
int omp_get_nested(void);
int omp_get_max_active_levels(void);
void omp_set_nested(int);
void omp_set_max_active_levels(int);
void omp_init_nest_lock(omp_nest_lock_t *);
void omp_destroy_nest_lock(omp_nest_lock_t *);
void omp_set_nest_lock(omp_nest_lock_t *);
void omp_unset_nest_lock(omp_nest_lock_t *);
int omp_test_nest_lock(omp_nest_lock_t *);

#ifdef __cplusplus
}
#endif
