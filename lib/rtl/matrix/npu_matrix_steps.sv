// Counts through the matrix engine's jobs ahead of whoever takes the steps, so that each step comes
// from a register. The operands take longer to arrive, so this costs no time.
module npu_matrix_steps
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic      clk_i,
  input  logic      rst_ni,

  input  logic      released_i,
  input  shape_t    shape_i,
  output logic      advance_o,

  output logic      valid_o,
  input  logic      ready_i,
  output position_t position_o
);

  position_t position;
  logic room, step;

  assign step      = released_i && room;
  assign advance_o = step && position.ends_job;

  npu_loop_nest u_nest (
    .clk_i,
    .rst_ni,
    .shape_i,
    .step_i    (step),
    .position_o(position)
  );

  npu_fifo #(
    .Width($bits(position_t)),
    .Depth(2)
  ) u_steps (
    .clk_i,
    .rst_ni,
    .valid_i(step),
    .ready_o(room),
    .data_i (position),
    .valid_o,
    .ready_i,
    .data_o (position_o)
  );

  npu_handshake #(
    .Width($bits(position_t))
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i (position_o)
  );

endmodule
