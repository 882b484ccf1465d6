// Puts the system's RTL on the simulated board.
#include "Vsoc.h"
#include "board.h"

int main(int argc, char **argv) {
  VerilatedContext &context = *Verilated::defaultContextp();
  context.threads(1);
  context.randReset(2);  // Nothing may count on the value that a register or a memory starts with.
  context.randSeed(1);
  context.traceEverOn(VM_TRACE);
  Vsoc soc("soc");
  return serve(soc, argc, argv);
}
