/* Calls a kernel of two 16 x 16 matrices ten times. Prints how many blocks are still
   allocated, then the result, then the inputs as the kernel left them. */
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  float *base, *data;
  long offset, sizes[2], strides[2];
} Matrix;

void _mlir_ciface_kernel(Matrix *result, Matrix *a, Matrix *b);

static long blocks;

void *counted_malloc(size_t size) {
  blocks++;
  return malloc(size);
}

void counted_free(void *block) {
  blocks -= block != NULL;
  free(block);
}

int main(void) {
  static _Alignas(64) float x[256], y[256];
  for (int i = 0; i < 256; i++) {
    x[i] = (float)(i % 7) / 4;
    y[i] = (float)(i % 5) - 2;
  }
  Matrix a = {x, x, 0, {16, 16}, {16, 1}}, b = {y, y, 0, {16, 16}, {16, 1}}, c = {0};
  for (int call = 0; call < 10; call++) {
    counted_free(c.base);
    _mlir_ciface_kernel(&c, &a, &b);
  }
  printf("%ld\n", blocks);
  const float *matrices[] = {c.data + c.offset, x, y};
  for (int m = 0; m < 3; m++)
    for (int i = 0; i < 256; i++)
      printf("%g\n", matrices[m][i]);
  return 0;
}
