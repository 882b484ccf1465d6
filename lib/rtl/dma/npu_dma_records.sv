// One direction's transfers, as a ring of records. Most transfers have one level or none, so this
// is half the size of a queue with room for every level of each.
//
// Each walker reads one slot at a time. A slot is free when every walker has given it up.
module npu_dma_records
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Walkers = 1
) (
  input  logic               clk_i,
  input  logic               rst_ni,

  output logic               room_o,
  input  logic [Walkers-1:0] push_i,  // These walkers are to see the record.
  input  record_t            record_i,

  input  records_t           slots_i  [Walkers],  // Each is one-hot.
  output logic [Walkers-1:0] present_o,
  output record_t            records_o[Walkers],
  input  records_t           frees_i  [Walkers]
);

  if (DmaRecords <= DmaLevels) begin : gen_check
    $error("The ring must hold a transfer with all its levels.");
  end

  record_t records_q[DmaRecords];
  records_t tail_q, held_q[Walkers], held;

  always_comb begin
    held = '0;
    for (int w = 0; w < Walkers; w++) held |= held_q[w];
  end

  assign room_o = (tail_q & held) == '0;

  // A free slot takes whatever is on offer, which keeps the push away from the wide enables.
  always_ff @(posedge clk_i) begin
    for (int s = 0; s < DmaRecords; s++) if (tail_q[s] && !held[s]) records_q[s] <= record_i;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) tail_q <= records_t'(1);
    else if (push_i != '0) tail_q <= {tail_q[DmaRecords-2:0], tail_q[DmaRecords-1]};
  end

  for (genvar w = 0; w < Walkers; w++) begin : gen_walker
    assign present_o[w] = (slots_i[w] & held_q[w]) != '0;

    always_comb begin
      records_o[w] = '0;
      for (int s = 0; s < DmaRecords; s++) if (slots_i[w][s]) records_o[w] |= records_q[s];
    end

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) held_q[w] <= '0;
      else held_q[w] <= held_q[w] & ~frees_i[w] | (push_i[w] ? tail_q : '0);
    end

`ifndef SYNTHESIS
    always @(posedge clk_i or negedge rst_ni) begin
      if (rst_ni) begin
        if (push_i[w]) push_has_room : assert (room_o);
        if (present_o[w]) reads_one_slot : assert ($onehot(slots_i[w]));
        if (frees_i[w] != '0) frees_what_it_holds : assert ((frees_i[w] & ~held_q[w]) == '0);
      end
    end
`endif
  end

endmodule
