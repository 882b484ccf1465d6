// Shares a port's taps among its rows, and asks the banks for the words that win them.
//
// A tap carries one word a cycle, and bank `b` reaches tap `b % Taps`. Each tap goes to the first
// row that wants it, but a row with a beat to spare (`ahead_i`) gives way to the others. A row that
// reads the same word as the row before it shares that row's grant.
module npu_taps
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Rows  = 1,
  parameter int unsigned Block = 8,
  parameter int unsigned Taps  = Block / 4,
  parameter bit          Reads = 1'b1
) (
  input  logic            urgent_i,
  input  logic [Rows-1:0] ahead_i,
  input  window_t         windows_i[Rows],
  input  logic [Taps-1:0] wanted_i [Rows],
  output logic [Taps-1:0] granted_o[Rows],

  output request_t        request_o,
  input  banks_t          grant_i
);

  // From bit `Low` up, an address picks one of the banks that share a tap, and then a line in it.
  localparam int unsigned Low = 3 + $clog2(Taps);
  localparam int unsigned BankDigits = $clog2(Banks / Taps);
  localparam int unsigned Digits = BankDigits + LineBits;

  typedef logic [Taps-1:0] taps_t;

  function automatic taps_t by_block(logic even, logic odd);
    localparam taps_t Odd = {(4 * Taps / Block) {{(Block / 8) {1'b1}}, {(Block / 8) {1'b0}}}};
    return {Taps{even}} & ~Odd | {Taps{odd}} & Odd;
  endfunction

  // Rows are ranked twice, with and without those that are ahead, so that both run side by side.
  taps_t pressing[Rows], pressed[Rows], claimed[Rows], won[Rows], same[Rows], served[Rows];
  taps_t all[Rows], digits[Digits];
  logic outside;

  always_comb begin
    for (int r = 0; r < Rows; r++) begin
      all[r]      = '1;
      pressing[r] = ahead_i[r] ? '0 : wanted_i[r];
    end
  end

  npu_prefix #(
    .Count(Rows),
    .Width(Taps)
  ) u_pressed (
    .starts_i(pressing),
    .links_i (all),
    .chain_o (pressed)
  );

  npu_prefix #(
    .Count(Rows),
    .Width(Taps)
  ) u_claimed (
    .starts_i(wanted_i),
    .links_i (all),
    .chain_o (claimed)
  );

  always_comb begin
    won[0]  = wanted_i[0] & ~(ahead_i[0] ? pressed[Rows-1] : '0);
    same[0] = '0;
    for (int r = 1; r < Rows; r++) begin
      won[r] = wanted_i[r] & ~(ahead_i[r] ? pressed[Rows-1] | claimed[r-1] : pressed[r-1]);
      same[r] = wanted_i[r] & {Taps{Reads}} & by_block(
        windows_i[r].blocks[0][Low+:Digits] == windows_i[r-1].blocks[0][Low+:Digits],
        windows_i[r].blocks[1][Low+:Digits] == windows_i[r-1].blocks[1][Low+:Digits]
      );
    end
  end

  npu_prefix #(
    .Count(Rows),
    .Width(Taps)
  ) u_served (
    .starts_i(won),
    .links_i (same),
    .chain_o (served)
  );

  always_comb begin
    outside = 1'b0;
    for (int k = 0; k < Digits; k++) digits[k] = '0;
    for (int r = 0; r < Rows; r++) begin
      outside |= windows_i[r].outside;
      for (int k = 0; k < Digits; k++) begin
        digits[k] |= (Rows == 1 ? '1 : won[r]) &
            by_block(windows_i[r].blocks[0][Low+k], windows_i[r].blocks[1][Low+k]);
      end
    end
  end

  always_comb begin
    request_o.urgent  = urgent_i;
    request_o.outside = outside;
    request_o.ahead   = {(Banks / Taps) {~pressed[Rows-1]}};
    for (int k = 0; k < LineBits; k++) request_o.line[k] = {(Banks / Taps) {digits[BankDigits+k]}};
    for (int unsigned group = 0; group < Banks / Taps; group++) begin
      automatic taps_t here = claimed[Rows-1];
      for (int k = 0; k < int'(BankDigits); k++) here &= group[k] ? digits[k] : ~digits[k];
      request_o.banks[group*Taps+:Taps] = here;
    end
  end

  taps_t granted;

  always_comb begin
    granted = '0;
    for (int b = 0; b < Banks; b += Taps) granted |= grant_i[b+:Taps];
    for (int r = 0; r < Rows; r++) granted_o[r] = served[r] & granted;
  end

endmodule
