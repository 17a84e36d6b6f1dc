/* Synthetic: a little of everything that a flag may act on. It is both C and C++. */
float scale;
int calls, table[64];
static int hits, misses;
__thread int depth;
void elsewhere(char *);

static float rarely(const float *x, int n) {
  float sum = 0;
  for (int i = 0; i < n; i++)
    sum += x[i] * x[i] / scale + 1;
  return sum;
}

int choose(int which, char letter, int *counter, float *value) {
  char name[40];
  *counter = 1, *value = 2;
  __builtin_memcpy(name, table, 24);
  elsewhere(name);
  switch (which) {
  case 0: return ++hits + *counter;
  case 1: return ++misses * letter;
  case 2: return table[letter & 63] + depth;
  case 3: return which + letter > which;
  case 4: return hits / (misses | 1);
  case 5: return (int)__builtin_strlen(name) + __builtin_popcount(calls);
  default: return letter < 0;
  }
}

#ifdef __cplusplus
struct Shape {
  virtual int sides() const { return calls; }
  ~Shape() { elsewhere(nullptr); }
};

int count(const Shape &other) {
  static Shape usual;
  Shape own;
  elsewhere((char *)&own);
  return other.sides() + usual.sides();
}

extern "C"
#endif
void kernel(const float *x, float *y) {
  int n = 200 + calls++;
  for (int i = 0; i < n; i++)
    y[i] = x[i] * scale + y[i];
  for (int i = 0; i < 4; i++)
    table[i] += table[i + 8] * 3;
  table[20] ^= table[30], table[21] ^= table[31], table[22] ^= table[32], table[23] ^= table[33];
  for (int i = 1; i < n; i++)
    table[63] = table[63] * 31 + table[i & 31];
  for (int i = 0; i < n; i++)
    y[i] += __builtin_sinf(x[i]);
  float product = x[0] * x[1];
  y[0] = product + __builtin_sqrtf(x[2]) + (x[3] != x[3]) + (x[4] + 0.0f);
  if (x[5] > 9)
    y[1] = rarely(x, n) + rarely(y, n / 2);
}
