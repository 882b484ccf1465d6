// Counts a fold's skips before each of a beat's `Rows` rows, and before the next beat.
//
// The counts are worked out one beat ahead. Only the distance to the first skip needs a wide
// subtraction; later skips come from a table. For example, if a skip follows every third row and
// the first is one row away, five rows have 0, 1, 1, 1 and 2 skips before them.
module npu_fold
  import npu_pkg::*;
#(
  parameter  int unsigned Rows    = 1,
  localparam int unsigned RowBits = $clog2(Rows + 1)
) (
  input  logic   clk_i,

  // At a step, the first of three flags says which rows come next. With none, the marked ones do.
  input  logic   step_i,
  input  logic   starts_job_i,
  input  logic   advances_i,  // They follow this beat's.
  input  logic   restarts_i,  // They are the level's first.
  input  logic   marks_i,  // A group of steps starts with those rows.
  input  bound_t count_i,  // The next job's skips are so many rows apart; 0 means none.

  output logic [Rows:0][RowBits-1:0] skips_o
);

  typedef logic [RowBits-1:0] rows_t;
  typedef logic [(Rows > 1 ? $clog2(Rows) : 1)-1:0] row_t;
  typedef rows_t [2**$bits(row_t)-1:0] entries_t;
  typedef entries_t [2**RowBits-1:0] table_t;

  // Entry [count][n] has the skips up to the n-th row after a skip, or its rows since the latest.
  function automatic table_t tabulate(bit remainders);
    table_t entries;
    for (int count = 0; count < 2 ** RowBits; count++) begin
      automatic int period = count == 0 ? Rows : count;
      for (int n = 0; n < 2 ** $bits(row_t); n++) begin
        entries[count][n] = rows_t'(remainders ? n % period : n / period + 1);
      end
    end
    return entries;
  endfunction

  localparam table_t Skips = tabulate(1'b0);
  localparam table_t Since = tabulate(1'b1);

  // A distance beyond the tables becomes 0, which means that it is too far to matter.
  function automatic rows_t near(bound_t distance);
    return distance >> RowBits == '0 ? rows_t'(distance) : '0;
  endfunction

  bound_t count_q, left_q, marked_q;  // A skip follows `left_q` more rows.
  bound_t count, left, advanced;
  rows_t [Rows:1] skips_q;
  rows_t since_q;
  logic skipped;

  assign skipped  = skips_q[Rows] != '0;
  assign skips_o  = {skips_q, rows_t'(0)};
  assign advanced = (skipped ? count_q : left_q) - (skipped ? bound_t'(since_q) : bound_t'(Rows));
  assign count    = starts_job_i ? count_i : count_q;
  assign left     = starts_job_i ? count_i :
                    advances_i ? advanced : restarts_i ? count_q : marked_q;

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      automatic entries_t skips = Skips[near(count)];
      automatic entries_t since = Since[near(count)];
      automatic rows_t first = near(left);

      {count_q, left_q} <= {count, left};
      if (starts_job_i || marks_i) marked_q <= left;
      since_q <= since[row_t'(Rows-int'(first))];
      for (int r = 1; r <= Rows; r++) begin
        skips_q[r] <= first != '0 && int'(first) <= r ? skips[row_t'(r-int'(first))] : '0;
      end
    end
  end

endmodule
