// Carries a tag beside each beat in the PEs, and drives their stages' enables.
// A stage stalls only if all after it are full, so the stages can hold a reduction's accumulators.
module npu_vector_pipeline #(
  parameter  int unsigned Stages  = 0,
  parameter  int unsigned Width   = 1,
  localparam int unsigned Enables = Stages > 0 ? Stages : 1
) (
  input  logic               clk_i,
  input  logic               rst_ni,

  input  logic               valid_i,
  output logic               ready_o,
  input  logic [Width-1:0]   tag_i,

  output logic               valid_o,
  input  logic               ready_i,
  output logic [Width-1:0]   tag_o,

  output logic [Enables-1:0] enables_o
);

  if (Stages == 0) begin : gen_wires
    assign valid_o   = valid_i;
    assign ready_o   = ready_i;
    assign tag_o     = tag_i;
    assign enables_o = 1'b0;
  end else begin : gen_stages
    logic [Stages-1:0] valid_q, entering, room;
    logic [Stages-1:0][Width-1:0] tags_q, tags;

    assign valid_o   = valid_q[Stages-1];
    assign ready_o   = room[0];
    assign tag_o     = tags_q[Stages-1];
    assign entering  = Stages'({valid_q, valid_i});
    assign tags      = (Stages * Width)'({tags_q, tag_i});
    assign enables_o = room & entering;

    for (genvar s = 0; s < Stages; s++) begin : gen_stage
      assign room[s] = ready_i || !(&valid_q[Stages-1:s]);
    end

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) valid_q <= '0;
      else valid_q <= entering | ~room;
    end

    always_ff @(posedge clk_i) begin
      for (int s = 0; s < Stages; s++) if (enables_o[s]) tags_q[s] <= tags[s];
    end
  end

  npu_handshake #(
    .Width(Width)
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i (tag_o)
  );

endmodule
