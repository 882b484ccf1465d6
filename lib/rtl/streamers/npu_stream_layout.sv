// Works out from a stream's strides how it lies on an array's rows and columns.
//
// A stream is `flat` if one level spans both axes, and `transposed` if memory holds it column by
// column. All rows of a `uniform` stream are equal, and all columns of a `broadcast` one.
module npu_stream_layout
  import npu_params_pkg::*, npu_pkg::*;
#(
  // The address generator explains these.
  parameter int unsigned ElementBytes = 1,
  parameter int unsigned Columns      = 1,
  parameter bit          Reads        = 1'b1,
  parameter bit          Transposes   = 1'b0,
  parameter bit          SharesRows   = 1'b0
) (
  input  stream_t  stream_i,
  input  logic     blocks_i,
  input  level_t   row_level_i,
  input  level_t   column_level_i,
  output spacing_t spacing_o
);

  size_t size;
  addr_t element, row_stride, column_stride;
  logic folds, flat, transposed, broadcast;

  assign size          = stream_i.size & {ElementBytes > 2, ElementBytes > 1};
  assign element       = addr_t'(1) << size;
  assign row_stride    = at_level(stream_i.strides, level_mask(row_level_i));
  assign column_stride = at_level(stream_i.strides, level_mask(column_level_i));

  assign folds      = stream_i.fold_count != '0;
  assign flat       = is_flat(blocks_i, row_level_i, column_level_i);
  assign transposed = Transposes && !folds && (row_stride == element || row_stride == '0) &&
                      column_stride != element && column_stride != '0;
  assign broadcast  = Reads && Columns > 1 &&
                      (transposed ? row_stride == '0 : column_stride == '0);

  assign spacing_o = '{
    layout: '{
      size: size,
      nibbles: stream_i.nibbles,
      broadcast: broadcast,
      transposed: transposed,
      uniform: SharesRows && !folds && row_stride == '0
    },
    blocks: blocks_i,
    flat: flat,
    folds: folds,
    whole: Columns == 1 || transposed || broadcast || column_stride == element,
    row_stride: flat ? column_stride * addr_t'(Columns) : transposed ? column_stride : row_stride,
    column_stride: column_stride
  };

  logic unused;
  assign unused = ^stream_i;

endmodule
