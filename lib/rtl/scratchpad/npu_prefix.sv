// A chain in logarithmic depth: bit by bit, `chain_o[i] = starts_i[i] | links_i[i] & chain_o[i-1]`.
// It is Sklansky's prefix tree. With every link set, entry i is the OR of the first i + 1 starts.
module npu_prefix #(
  parameter int unsigned Count = 1,
  parameter int unsigned Width = 1
) (
  input  logic [Width-1:0] starts_i[Count],
  input  logic [Width-1:0] links_i [Count],
  output logic [Width-1:0] chain_o [Count]
);

  always_comb begin
    logic [Width-1:0] links[Count];

    links   = links_i;
    chain_o = starts_i;
    for (int unsigned span = 1; span < Count; span *= 2) begin
      for (int unsigned i = span; i < Count; i++) begin
        if ((i & span) != 0) begin
          chain_o[i] |= links[i] & chain_o[i/span*span-1];
          links[i] &= links[i/span*span-1];
        end
      end
    end
  end

endmodule
