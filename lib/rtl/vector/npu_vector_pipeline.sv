// Carries a tag beside each beat in the PEs, and drives their stages' enables.
// The stages stall together; a stage with no beat to take stays as it is.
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
    logic unused;
    assign unused    = clk_i ^ rst_ni;
    assign valid_o   = valid_i;
    assign ready_o   = ready_i;
    assign tag_o     = tag_i;
    assign enables_o = 1'b0;
  end else begin : gen_stages
    logic [Stages-1:0] valid_q, entering;
    logic [Stages-1:0][Width-1:0] tags_q;

    assign valid_o   = valid_q[Stages-1];
    assign ready_o   = ready_i || !valid_o;
    assign tag_o     = tags_q[Stages-1];
    assign entering  = Stages'({valid_q, valid_i});
    assign enables_o = ready_o ? entering : '0;

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) valid_q <= '0;
      else if (ready_o) valid_q <= entering;
    end

    always_ff @(posedge clk_i) if (ready_o) tags_q <= (Stages * Width)'({tags_q, tag_i});
  end

endmodule
