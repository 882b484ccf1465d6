// Usage: pe_bench STAGES SETTINGS_BYTES OPERANDS_BYTES RESULTS_BYTES IN OUT
// IN holds the settings, then the operands of each element. OUT gets each element's results.

#include <cstdio>
#include <cstdlib>

#include "Vpe_bench.h"

int main(int, char** argv) {
  const long stages = atol(argv[1]);
  const size_t settings = atol(argv[2]), operands = atol(argv[3]), results = atol(argv[4]);
  FILE *in = fopen(argv[5], "rb"), *out = fopen(argv[6], "wb");
  Vpe_bench pe;
  if (!in || !out || fread(&pe.settings_i, settings, 1, in) != 1) return 1;
  for (long stage = 0; stage < stages; stage++) {
    reinterpret_cast<unsigned char*>(&pe.enables_i)[stage / 8] |= 1 << stage % 8;
  }
  for (long cycle = 0, elements = 0;; cycle++) {
    elements += fread(&pe.operands_i, operands, 1, in);
    if (cycle == elements + stages) return fclose(out);
    pe.clk_i = 0;
    pe.eval();
    if (cycle >= stages) fwrite(&pe.results_o, results, 1, out);
    pe.clk_i = 1;
    if (stages) pe.eval();
  }
}
