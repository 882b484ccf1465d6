// Finds where a fold skips within the next `Rows` rows. Only the distance to the first skip needs
// a wide subtraction: the rest is counted in the few bits that a beat's rows take.
module npu_fold
  import npu_pkg::*;
#(
  parameter int unsigned Rows = 1
) (
  input  bound_t          count_i,  // Skips are so many rows apart; 0 means none.
  input  bound_t          phase_i,  // So many rows have passed since the last skip.
  output logic [Rows-1:0] wraps_o,  // A skip follows this row.
  output bound_t          phase_o   // This is the phase after these rows.
);

  typedef logic [$clog2(Rows+1)-1:0] rows_t;

  // A distance beyond the beat becomes 0, which wraps around and so never reaches 1 in the beat.
  function automatic rows_t near(bound_t distance);
    return distance >> $bits(rows_t) == '0 ? rows_t'(distance) : '0;
  endfunction

  always_comb begin
    automatic rows_t left = near(count_i - phase_i);

    phase_o = count_i == '0 ? '0 : phase_i + bound_t'(Rows);
    for (int r = 0; r < Rows; r++) begin
      wraps_o[r] = left == rows_t'(1);
      left = wraps_o[r] ? near(count_i) : left - 1'b1;
    end
    if (wraps_o != '0) begin
      automatic rows_t since = '0;
      for (int r = 0; r < Rows; r++) if (wraps_o[r]) since = rows_t'(Rows - 1 - r);
      phase_o = bound_t'(since);
    end
  end

endmodule
