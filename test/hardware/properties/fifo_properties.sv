// Compares a FIFO with a plain list: it gives what it took, in order, and holds exactly `Depth`.
module fifo_properties #(
  parameter int unsigned Depth       = 2,
  parameter bit          FallThrough = 1'b0
) (
  input  logic       clk_i,
  input  logic       rst_ni,
  input  logic       valid_i,
  input  logic       ready_i,
  input  logic [1:0] data_i,
  output logic       holds_o,
  output logic       lemma_o
);

  logic ready, valid, has_room, has_entry;
  logic [1:0] data;
  logic [Depth:0][1:0] list_q, list;
  logic [3:0] length_q;

  npu_fifo #(
    .Width      (2),
    .Depth      (Depth),
    .FallThrough(FallThrough)
  ) u_fifo (
    .*,
    .ready_o(ready),
    .valid_o(valid),
    .data_o (data)
  );

  assign has_room  = length_q < Depth || Depth == 1 && !FallThrough && ready_i;
  assign has_entry = length_q > 0 || FallThrough && valid_i;

  always_comb for (int i = 0; i <= Depth; i++) list[i] = i < length_q ? list_q[i] : data_i;

  always_ff @(posedge clk_i) begin
    list_q   <= valid && ready_i ? list >> 2 : list;
    length_q <= rst_ni ? length_q + 4'(valid_i && ready) - 4'(valid && ready_i) : '0;
  end

  assign holds_o = !rst_ni ||
      length_q <= Depth && ready == has_room && valid == has_entry && (!valid || data == list[0]);

  // The induction also needs to know where the FIFO keeps each entry of the list.
  logic [3:0] head;
  logic [Depth-1:0] kept;

  assign head = 4'(u_fifo.head_q);

  if (Depth == 1) begin : gen_register
    assign kept = length_q == 0 || u_fifo.oldest == list_q[0];
  end else begin : gen_memory
    for (genvar i = 0; i < Depth; i++) begin : gen_entry
      assign kept[i] = length_q <= i || u_fifo.gen_memory.entries_q[wrap(head+i)] == list_q[i];
    end
  end

  function automatic logic [3:0] wrap(logic [3:0] index);
    return index < Depth ? index : index - 4'(Depth);
  endfunction

  assign lemma_o = !rst_ni || &kept && head < Depth && u_fifo.tail_q == wrap(head + length_q) &&
      u_fifo.filled_q == (length_q > 0) && u_fifo.full_q == (length_q == Depth);

endmodule
