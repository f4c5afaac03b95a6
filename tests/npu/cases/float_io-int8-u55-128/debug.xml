<?xml version='1.0' encoding='UTF-8'?>
<debug source="o/m">
<table name="perf_debug">
<![CDATA[
"id","ifm_shape_n","ifm_shape_h","ifm_shape_w","ifm_shape_c","ifm2_shape_n","ifm2_shape_h","ifm2_shape_w","ifm2_shape_c","ofm_shape_n","ofm_shape_h","ofm_shape_w","ofm_shape_c","ifm_slice_n","ifm_slice_h","ifm_slice_w","ifm_slice_c","ifm2_slice_n","ifm2_slice_h","ifm2_slice_w","ifm2_slice_c","ofm_slice_n","ofm_slice_h","ofm_slice_w","ofm_slice_c","ifm_offset_n","ifm_offset_h","ifm_offset_w","ifm_offset_c","ifm2_offset_n","ifm2_offset_h","ifm2_offset_w","ifm2_offset_c","ofm_offset_n","ofm_offset_h","ofm_offset_w","ofm_offset_c","ifm_strides_n","ifm_strides_h","ifm_strides_w","ifm_strides_c","ifm2_strides_n","ifm2_strides_h","ifm2_strides_w","ifm2_strides_c","ofm_strides_n","ofm_strides_h","ofm_strides_w","ofm_strides_c","ifm_stripe_n","ifm_stripe_h","ifm_stripe_w","ifm_stripe_c","ifm2_stripe_n","ifm2_stripe_h","ifm2_stripe_w","ifm2_stripe_c","ofm_stripe_n","ofm_stripe_h","ofm_stripe_w","ofm_stripe_c","ifm_memory","ifm2_memory","ofm_memory","ifm_format","ifm2_format","ofm_format","ifm_dtype","ifm2_dtype","ofm_dtype","ifm_pre_buffering","ifm2_pre_buffering","ifm_buffering","ifm2_buffering","transpose_type","reverse_type","time_index","cascade","weight_format","weight_dtype","weight_total_bytes","weight_max_range_bytes","weight_sub_streams","weight_distinct","weight_zero","scales_dtype","scales_total_bytes","scales_max_range_bytes","ofm_depth_slices","weight_pre_buffer","weight_buffering","weight_transfer_cycles","est_op_cycles_without_buffering","est_op_cycles_with_buffering","est_ifm_read_cycles","est_weight_read_cycles","kernel_depth_multiplier","kernel_padding_T","kernel_padding_B","kernel_padding_L","kernel_padding_R","kernel_padding_N","kernel_padding_F","kernel_size_x","kernel_size_y","kernel_size_z","kernel_dilation_x","kernel_dilation_y","kernel_dilation_z","kernel_stride_x","kernel_stride_y","kernel_stride_z","shram_read_efficiency","shram_write_efficiency","shramLut_ac","shramLut_read","shramLut_write","shramFeatureMap_ac","shramFeatureMap_read","shramFeatureMap_write","shramWeights_ac","shramWeights_read","shramWeights_write","shramScales_ac","shramScales_read","shramScales_write","Sram_read_efficiency","Sram_write_efficiency","SramLut_ac","SramLut_read","SramLut_write","SramFeatureMap_ac","SramFeatureMap_read","SramFeatureMap_write","SramWeights_ac","SramWeights_read","SramWeights_write","SramScales_ac","SramScales_read","SramScales_write","OffChipFlash_read_efficiency","OffChipFlash_write_efficiency","OffChipFlashLut_ac","OffChipFlashLut_read","OffChipFlashLut_write","OffChipFlashFeatureMap_ac","OffChipFlashFeatureMap_read","OffChipFlashFeatureMap_write","OffChipFlashWeights_ac","OffChipFlashWeights_read","OffChipFlashWeights_write","OffChipFlashScales_ac","OffChipFlashScales_read","OffChipFlashScales_write"
20,1,6,7,3,0,0,0,0,1,6,7,3,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,6,7,3,0,0,0,0,1,6,7,3,"","","","NHWC","","NHWC","Float32","","Int8",0,"","None","","None","None",0,0,"","","","","","","","","","","0|3","","","",0,0,0,0,1,0,0,0,0,0,0,1,1,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","",""
23,1,6,7,3,0,0,0,0,1,6,7,8,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,6,7,3,0,0,0,0,1,6,7,8,"Sram","","Sram","NHWC","","NHCWB16","Int8","","Int8",0,"","None","","None","None",2,0,"Default","UInt8",304,384,1,60,555,"","","","0|8","","","",793,793,47,448,1,1,1,1,1,0,0,3,3,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","0.250000","1.000000","","","",147,504,672,0,0,0,0,0,0,"1.000000","1.000000","","","",0,0,0,304,304,0,80,80,0
27,1,6,7,8,0,0,0,0,1,6,7,8,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,6,7,8,0,0,0,0,1,6,7,8,"","","Sram","NHCWB16","","NHCWB16","Int8","","Int8",0,"","None","","None","None",2,0,"","","","","","","","","","","0|8","","","",0,0,0,0,1,0,0,0,0,0,0,1,1,0,1,1,0,1,1,0,0,0,"","","","","","","","","","","","",0,0,"","","","","","","","","","","","",0,0,"","","","","","","","","","","",""
30,1,6,7,8,0,0,0,0,1,6,7,8,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,6,7,8,0,0,0,0,1,6,7,8,"Sram","","Sram","NHCWB16","","NHCWB16","Int8","","Int8",0,"","None","","None","None",4,0,"Default","UInt8",112,192,1,21,25,"","","","0|8",1,"Single",256,604,604,116,56,1,1,1,1,1,0,0,3,3,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","",168,672,672,14,112,192,0,80,0,"1.000000","1.000000","","","",0,0,0,0,192,0,80,0,0
34,1,6,7,8,0,0,0,0,1,3,3,8,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,6,7,8,0,0,0,0,1,3,3,8,"Sram","","Sram","NHCWB16","","NHWC","Int8","","Int8",0,"","None","","None","None",6,0,"","","","","","","","","","","0|8","","","",233,233,104,0,1,0,0,0,0,0,0,2,2,0,1,1,0,2,2,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","",93,672,72,0,0,0,0,0,0,"1.000000","1.000000","","","","","","","","","","","",""
36,1,3,3,8,0,0,0,0,1,3,3,8,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,3,3,8,0,0,0,0,1,3,3,8,"","","","NHWC","","NHWC","Int8","","Float32",0,"","None","","None","None",8,0,"","","","","","","","","","","0|8","","","",0,0,0,0,1,0,0,0,0,0,0,1,1,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","",""
]]>
</table>
<table name="perf">
<![CDATA[
"id","source_id","optimised_id","operator","name","staging_usage","op_cycles","npu_cycles","mac_count","shram_ac","Sram_ac","OffChipFlash_ac"
20,1,13,"Passthrough","t1",0,0,0,0,0,0,0
23,2,12,"Conv2D","t5",800,793,793,9072,0,147,384
27,3,11,"LUT","t5",0,0,0,0,0,0,0
30,4,10,"DepthwiseConv2D","t8",1536,604,604,3024,0,182,80
34,5,9,"MaxPool","t9",752,239,239,288,0,93,0
36,6,8,"Passthrough","t10",0,0,0,0,0,0,0
]]>
</table>
<table name="perf_debug_main">
<![CDATA[
"id","mac_cycles","ao_cycles","cmd_cycles","traversal","ifm_block_n","ifm_block_h","ifm_block_w","ifm_block_c","ofm_block_n","ofm_block_h","ofm_block_w","ofm_block_c"
23,624,624,156,"PartKernel",1,8,10,8,1,6,8,8
30,456,456,114,"Depthwise",1,8,10,8,1,6,8,8
34,114,114,28,"DepthFirst",1,6,8,8,1,3,4,8
]]>
</table>
<table name="perf_debug_conn">
<![CDATA[
"id","input_op_id","input_index"
20,"-1",0
23,20,0
27,23,0
30,23,0
34,30,0
36,34,0
"-2",36,0
]]>
</table>
<table name="tensors">
<![CDATA[
"id","data_type","memory","usage","start_time","end_time","start_address","end_address","size","format","name"
0,"Float32","Sram","OpLocal",0,1,"0x0","0x200","0x200","NHWC","t0"
1,"Int8","Sram","OpLocal",0,3,"0x2a0","0x320","0x80","NHWC","t1"
5,"Int8","Sram","OpLocal",2,5,"0x0","0x2a0","0x2a0","NHCWB16","t5"
45,"UInt8","Sram","OpBuffering",3,5,"0x540","0x600","0xc0","Unknown","WB_single_192_op2"
8,"Int8","Sram","OpLocal",4,7,"0x2a0","0x540","0x2a0","NHCWB16","t8"
9,"Int8","Sram","OpLocal",6,9,"0x0","0x50","0x50","NHWC","t9"
10,"Float32","Sram","OpLocal",8,11,"0x50","0x170","0x120","NHWC","t10"
]]>
</table>
<table name="cmdstream">
<![CDATA[
"id"
1
]]>
</table>
<table name="queue">
<![CDATA[
"offset","cmdstream_id","optimised_id","scheduled_id"
328,1,12,23
464,1,10,30
584,1,9,34
]]>
</table>
<table name="group">
<![CDATA[
"id","group_id"
27,23
]]>
</table>
<table name="perf_debug_wd">
<![CDATA[
"id","wd_cycles"
23,""
30,""
]]>
</table>
<table name="optimised">
<![CDATA[
"id","source_id","operator","kernel_w","kernel_h","ofm_w","ofm_h","ofm_d"
1,3,"LUT",1,1,7,6,8
2,6,"Passthrough",1,1,3,3,8
3,5,"MaxPool",2,2,3,3,8
4,4,"DepthwiseConv2D",3,3,7,6,8
5,3,"LUT",1,1,7,6,8
6,2,"Conv2D",3,3,7,6,8
7,1,"Passthrough",1,1,7,6,3
8,6,"Passthrough",1,1,3,3,8
9,5,"MaxPool",2,2,3,3,8
10,4,"DepthwiseConv2D",3,3,7,6,8
11,3,"LUT",1,1,7,6,8
12,2,"Conv2D",3,3,7,6,8
13,1,"Passthrough",1,1,7,6,3
]]>
</table>
<table name="source">
<![CDATA[
"id","operator","kernel_w","kernel_h","ofm_w","ofm_h","ofm_d","ext_key"
1,"Quantize",1,1,7,6,3,0
2,"Conv2D",1,1,7,6,8,1
3,"Tanh",1,1,7,6,8,2
4,"DepthwiseConv2D",1,1,7,6,8,3
5,"MaxPool",1,1,3,3,8,4
6,"Dequantize",1,1,3,3,8,5
]]>
</table>
</debug>
