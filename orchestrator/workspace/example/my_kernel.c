// N comes from `params` in kernel.yaml. There is no main: orch supplies the buffers and the timing.
void my_kernel(float alpha, const float *restrict x, float *restrict y) {
  for (long i = 0; i < N; i++)
    y[i] += alpha * x[i];
}
