<?xml version='1.0' encoding='UTF-8'?>
<debug source="output/out">
<table name="perf_debug">
<![CDATA[
"id","ifm_shape_n","ifm_shape_h","ifm_shape_w","ifm_shape_c","ifm2_shape_n","ifm2_shape_h","ifm2_shape_w","ifm2_shape_c","ofm_shape_n","ofm_shape_h","ofm_shape_w","ofm_shape_c","ifm_slice_n","ifm_slice_h","ifm_slice_w","ifm_slice_c","ifm2_slice_n","ifm2_slice_h","ifm2_slice_w","ifm2_slice_c","ofm_slice_n","ofm_slice_h","ofm_slice_w","ofm_slice_c","ifm_offset_n","ifm_offset_h","ifm_offset_w","ifm_offset_c","ifm2_offset_n","ifm2_offset_h","ifm2_offset_w","ifm2_offset_c","ofm_offset_n","ofm_offset_h","ofm_offset_w","ofm_offset_c","ifm_strides_n","ifm_strides_h","ifm_strides_w","ifm_strides_c","ifm2_strides_n","ifm2_strides_h","ifm2_strides_w","ifm2_strides_c","ofm_strides_n","ofm_strides_h","ofm_strides_w","ofm_strides_c","ifm_stripe_n","ifm_stripe_h","ifm_stripe_w","ifm_stripe_c","ifm2_stripe_n","ifm2_stripe_h","ifm2_stripe_w","ifm2_stripe_c","ofm_stripe_n","ofm_stripe_h","ofm_stripe_w","ofm_stripe_c","ifm_memory","ifm2_memory","ofm_memory","ifm_format","ifm2_format","ofm_format","ifm_dtype","ifm2_dtype","ofm_dtype","ifm_pre_buffering","ifm2_pre_buffering","ifm_buffering","ifm2_buffering","transpose_type","reverse_type","time_index","cascade","weight_format","weight_dtype","weight_total_bytes","weight_max_range_bytes","weight_sub_streams","weight_distinct","weight_zero","scales_dtype","scales_total_bytes","scales_max_range_bytes","ofm_depth_slices","weight_pre_buffer","weight_buffering","weight_transfer_cycles","est_op_cycles_without_buffering","est_op_cycles_with_buffering","est_ifm_read_cycles","est_weight_read_cycles","kernel_depth_multiplier","kernel_padding_T","kernel_padding_B","kernel_padding_L","kernel_padding_R","kernel_padding_N","kernel_padding_F","kernel_size_x","kernel_size_y","kernel_size_z","kernel_dilation_x","kernel_dilation_y","kernel_dilation_z","kernel_stride_x","kernel_stride_y","kernel_stride_z","Sram_read_efficiency","Sram_write_efficiency","SramLut_ac","SramLut_read","SramLut_write","SramFeatureMap_ac","SramFeatureMap_read","SramFeatureMap_write","SramWeights_ac","SramWeights_read","SramWeights_write","SramScales_ac","SramScales_read","SramScales_write","lutram_read_efficiency","lutram_write_efficiency","lutramLut_ac","lutramLut_read","lutramLut_write","lutramFeatureMap_ac","lutramFeatureMap_read","lutramFeatureMap_write","lutramWeights_ac","lutramWeights_read","lutramWeights_write","lutramScales_ac","lutramScales_read","lutramScales_write","Dram_read_efficiency","Dram_write_efficiency","DramLut_ac","DramLut_read","DramLut_write","DramFeatureMap_ac","DramFeatureMap_read","DramFeatureMap_write","DramWeights_ac","DramWeights_read","DramWeights_write","DramScales_ac","DramScales_read","DramScales_write"
73,1,8,8,3,0,0,0,0,1,8,8,8,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,8,8,3,0,0,0,0,1,8,8,8,"Dram","","Sram","NHWC","","NHCWB16","Int8","","Int8",0,"","None","","None","None",0,0,"Default","UInt8",352,512,1,52,1068,"","","","0|8","","","",1560,1560,572,656,1,1,1,1,1,0,0,3,3,1,1,1,1,1,1,1,"1.000000","1.000000","","","",50,0,1024,0,0,0,0,0,0,"1.000000","1.000000","","","","","","","","","","","","","0.343750","1.000000","","","",576,1536,0,107,352,0,390,160,0
80,1,8,8,8,0,0,0,0,1,8,8,8,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,8,8,8,0,0,0,0,1,8,8,8,"","","Sram","NHCWB16","","NHCWB16","Int8","","Int8",0,"","None","","None","None",0,0,"","","","","","","","","","","0|8","","","",0,0,0,0,1,0,0,0,0,0,0,1,1,0,1,1,0,1,1,0,0,0,"","","","","","","","","","","","",0,0,"","","","","","","","","","","","",0,0,"","","","","","","","","","","",""
83,1,8,8,8,0,0,0,0,1,8,8,5,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,8,8,8,0,0,0,0,1,8,8,5,"Sram","","Dram","NHCWB16","","NHWC","Int8","","Int8",0,"","None","","None","None",2,0,"Default","UInt8",144,304,1,32,600,"","","","0|5",1,"Single",685,1293,1293,884,46,1,0,0,0,0,0,0,1,1,1,1,1,1,1,1,1,"1.000000","1.000000","","","",50,1024,0,7,144,304,0,160,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","0.125000","","","",244,0,2560,0,304,0,390,0,0
]]>
</table>
<table name="perf">
<![CDATA[
"id","source_id","optimised_id","operator","name","staging_usage","op_cycles","npu_cycles","mac_count","Sram_ac","lutram_ac","Dram_ac"
73,18,35,"Conv2D","stem_table",1024,1316,1316,13824,50,0,576
80,20,34,"LUT","stem_table",0,0,0,0,0,0,0
83,21,33,"Conv2D","head_rescale",1328,799,799,2560,50,0,390
]]>
</table>
<table name="perf_debug_main">
<![CDATA[
"id","mac_cycles","ao_cycles","cmd_cycles","traversal","ifm_block_n","ifm_block_h","ifm_block_w","ifm_block_c","ofm_block_n","ofm_block_h","ofm_block_w","ofm_block_c","ofm_ublock_n","ofm_ublock_h","ofm_ublock_w","ofm_ublock_c"
73,640,640,160,"PartKernel",1,10,10,16,1,8,8,16,1,1,2,8
83,288,288,72,"PartKernel",1,8,8,16,1,8,8,16,1,1,2,8
]]>
</table>
<table name="perf_debug_conn">
<![CDATA[
"id","input_op_id","input_index"
73,"-1",0
80,73,0
83,73,0
"-2",83,0
]]>
</table>
<table name="tensors">
<![CDATA[
"id","data_type","memory","usage","start_time","end_time","start_address","end_address","size","format","name"
0,"Int8","Dram","OpLocal",0,1,"0x0","0xc0","0xc0","NHWC","t0"
22,"Int8","Dram","OpLocal",2,5,"0x0","0x140","0x140","NHWC","head_rescale"
12,"Int8","Sram","OpLocal",0,3,"0x0","0x400","0x400","NHCWB16","stem_table"
110,"UInt8","Sram","OpBuffering",1,3,"0x400","0x530","0x130","Unknown","WB_single_304_op1"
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
336,1,35,73
524,1,33,83
]]>
</table>
<table name="group">
<![CDATA[
"id","group_id"
80,73
]]>
</table>
<table name="perf_debug_wd">
<![CDATA[
"id","wd_cycles"
73,45
83,20
]]>
</table>
<table name="optimised">
<![CDATA[
"id","source_id","operator","kernel_w","kernel_h","ofm_w","ofm_h","ofm_d"
1,22,"Rescale",1,1,8,8,5
2,17,"Const",1,1,1,1,1
3,16,"Const",1,1,1,1,1
4,21,"Conv2D",1,1,8,8,5
5,13,"Const",1,1,1,1,1
6,12,"Const",1,1,1,1,1
7,11,"Const",1,1,1,1,5
8,10,"Const",1,1,1,1,8
9,20,"Table",1,1,8,8,8
10,9,"Const",1,1,1,1,256
11,19,"Rescale",1,1,8,8,8
12,8,"Const",1,1,1,1,1
13,7,"Const",1,1,1,1,1
14,18,"Conv2D",3,3,8,8,8
15,4,"Const",1,1,1,1,1
16,3,"Const",1,1,1,1,1
17,2,"Const",1,1,1,1,8
18,1,"Const",1,1,3,3,3
19,17,"Identity",1,1,1,1,1
20,16,"Identity",1,1,1,1,1
21,13,"Identity",1,1,1,1,1
22,12,"Identity",1,1,1,1,1
23,11,"Identity",1,1,1,1,5
24,10,"Identity",1,1,1,1,8
25,9,"Identity",1,1,1,1,256
26,8,"Identity",1,1,1,1,1
27,7,"Identity",1,1,1,1,1
28,4,"Identity",1,1,1,1,1
29,3,"Identity",1,1,1,1,1
30,2,"Identity",1,1,1,1,8
31,1,"Identity",1,1,3,3,3
32,20,"LUT",1,1,8,8,8
33,21,"Conv2D",1,1,8,8,5
34,20,"LUT",1,1,8,8,8
35,18,"Conv2D",3,3,8,8,8
]]>
</table>
<table name="source">
<![CDATA[
"id","operator","kernel_w","kernel_h","ofm_w","ofm_h","ofm_d","ext_key"
1,"Const",1,1,3,3,3,0
2,"Const",1,1,1,1,8,1
3,"Const",1,1,1,1,1,2
4,"Const",1,1,1,1,1,3
5,"Const",1,1,1,1,1,4
6,"Const",1,1,1,1,1,5
7,"Const",1,1,1,1,1,6
8,"Const",1,1,1,1,1,7
9,"Const",1,1,1,1,256,8
10,"Const",1,1,1,1,8,9
11,"Const",1,1,1,1,5,10
12,"Const",1,1,1,1,1,11
13,"Const",1,1,1,1,1,12
14,"Const",1,1,1,1,1,13
15,"Const",1,1,1,1,1,14
16,"Const",1,1,1,1,1,15
17,"Const",1,1,1,1,1,16
18,"Conv2D",3,3,8,8,8,17
19,"Rescale",1,1,8,8,8,18
20,"Table",1,1,8,8,8,19
21,"Conv2D",1,1,8,8,5,20
22,"Rescale",1,1,8,8,5,21
]]>
</table>
</debug>
