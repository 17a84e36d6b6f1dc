/* So many parallel regions, each with so many barriers, and no work. */
void openmp(void) {
  for (int region = 0; region < REGIONS; region++) {
#pragma omp parallel
    {
      __asm__ volatile("");
      for (int barrier = 0; barrier < BARRIERS; barrier++) {
#pragma omp barrier
      }
    }
  }
}
