// Calls a compiled model from a program of one's own: draws a cross, and asks what it is.
//
//   tools/npu-compile examples/models/shapes.tflite --arch examples/architectures/micro.toml
//   scripts/in-env examples/firmware/build build/shapes classify.elf

#include "shapes.h"

enum { SIZE = 16, BLACK = -128, WHITE = 127 };
enum Shape { DISC, RING, FRAME, CROSS, SHAPES };

// The DMA reads and writes these, so they are aligned as shapes.h asks.
static _Alignas(128) int8_t image[SIZE][SIZE];
static _Alignas(128) int8_t scores[SHAPES];
_Static_assert(sizeof image == shapes_argument0_bytes, "the model takes another image");
_Static_assert(sizeof scores == shapes_result0_bytes, "the model has other classes");

volatile enum Shape seen;  // for a debugger, or the simulator, to read

static int near_centre(int at, int reach) { return at >= SIZE / 2 - reach && at < SIZE / 2 + reach; }

static void draw_cross(void) {
  for (int y = 0; y < SIZE; y++) {
    for (int x = 0; x < SIZE; x++) {
      int across = near_centre(y, 1) && near_centre(x, 5);
      int down = near_centre(x, 1) && near_centre(y, 5);
      image[y][x] = across || down ? WHITE : BLACK;
    }
  }
}

static enum Shape likeliest(void) {
  enum Shape best = DISC;
  for (enum Shape shape = RING; shape < SHAPES; shape++) {
    if (scores[shape] > scores[best]) best = shape;
  }
  return best;
}

int main(void) {
  if (!shapes_fits_npu()) return 1;  // the library was compiled for another NPU
  draw_cross();
  shapes_run(&image[0][0], scores);  // returns when the scores are complete
  seen = likeliest();
  return 0;
}
