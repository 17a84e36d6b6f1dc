#define N 7680
#define ROWS 30
#define COLUMNS 256
#define ROOM (4 * N + 64)

#define PARAMETERS(qualifier)                                                                  \
  float *qualifier a, float *qualifier b, float *qualifier c, int *qualifier order,            \
      unsigned char *qualifier bytes, long n
typedef void loop(PARAMETERS());

extern long trips;
extern float grid[COLUMNS + 2][COLUMNS + 2], other[COLUMNS + 2][COLUMNS + 2];
extern double wide[ROOM];
extern short narrow[ROOM];
extern int whole[ROOM];
