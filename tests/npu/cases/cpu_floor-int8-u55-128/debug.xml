<?xml version='1.0' encoding='UTF-8'?>
<debug source="o/m">
<table name="perf_debug">
<![CDATA[
"id","ifm_shape_n","ifm_shape_h","ifm_shape_w","ifm_shape_c","ifm2_shape_n","ifm2_shape_h","ifm2_shape_w","ifm2_shape_c","ofm_shape_n","ofm_shape_h","ofm_shape_w","ofm_shape_c","ifm_slice_n","ifm_slice_h","ifm_slice_w","ifm_slice_c","ifm2_slice_n","ifm2_slice_h","ifm2_slice_w","ifm2_slice_c","ofm_slice_n","ofm_slice_h","ofm_slice_w","ofm_slice_c","ifm_offset_n","ifm_offset_h","ifm_offset_w","ifm_offset_c","ifm2_offset_n","ifm2_offset_h","ifm2_offset_w","ifm2_offset_c","ofm_offset_n","ofm_offset_h","ofm_offset_w","ofm_offset_c","ifm_strides_n","ifm_strides_h","ifm_strides_w","ifm_strides_c","ifm2_strides_n","ifm2_strides_h","ifm2_strides_w","ifm2_strides_c","ofm_strides_n","ofm_strides_h","ofm_strides_w","ofm_strides_c","ifm_stripe_n","ifm_stripe_h","ifm_stripe_w","ifm_stripe_c","ifm2_stripe_n","ifm2_stripe_h","ifm2_stripe_w","ifm2_stripe_c","ofm_stripe_n","ofm_stripe_h","ofm_stripe_w","ofm_stripe_c","ifm_memory","ifm2_memory","ofm_memory","ifm_format","ifm2_format","ofm_format","ifm_dtype","ifm2_dtype","ofm_dtype","ifm_pre_buffering","ifm2_pre_buffering","ifm_buffering","ifm2_buffering","transpose_type","reverse_type","time_index","cascade","weight_format","weight_dtype","weight_total_bytes","weight_max_range_bytes","weight_sub_streams","weight_distinct","weight_zero","scales_dtype","scales_total_bytes","scales_max_range_bytes","ofm_depth_slices","weight_pre_buffer","weight_buffering","weight_transfer_cycles","est_op_cycles_without_buffering","est_op_cycles_with_buffering","est_ifm_read_cycles","est_weight_read_cycles","kernel_depth_multiplier","kernel_padding_T","kernel_padding_B","kernel_padding_L","kernel_padding_R","kernel_padding_N","kernel_padding_F","kernel_size_x","kernel_size_y","kernel_size_z","kernel_dilation_x","kernel_dilation_y","kernel_dilation_z","kernel_stride_x","kernel_stride_y","kernel_stride_z","shram_read_efficiency","shram_write_efficiency","shramLut_ac","shramLut_read","shramLut_write","shramFeatureMap_ac","shramFeatureMap_read","shramFeatureMap_write","shramWeights_ac","shramWeights_read","shramWeights_write","shramScales_ac","shramScales_read","shramScales_write","Sram_read_efficiency","Sram_write_efficiency","SramLut_ac","SramLut_read","SramLut_write","SramFeatureMap_ac","SramFeatureMap_read","SramFeatureMap_write","SramWeights_ac","SramWeights_read","SramWeights_write","SramScales_ac","SramScales_read","SramScales_write","OffChipFlash_read_efficiency","OffChipFlash_write_efficiency","OffChipFlashLut_ac","OffChipFlashLut_read","OffChipFlashLut_write","OffChipFlashFeatureMap_ac","OffChipFlashFeatureMap_read","OffChipFlashFeatureMap_write","OffChipFlashWeights_ac","OffChipFlashWeights_read","OffChipFlashWeights_write","OffChipFlashScales_ac","OffChipFlashScales_read","OffChipFlashScales_write"
16,1,5,5,4,0,0,0,0,1,5,5,6,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,5,5,4,0,0,0,0,1,5,5,6,"Sram","","Sram","NHWC","","NHWC","Int8","","Int8",0,"","None","","None","None",0,0,"Default","UInt8",336,400,1,57,554,"","","","0|6","","","",444,444,44,464,1,1,1,1,1,0,0,3,3,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","0.250000","0.250000","","","",125,400,600,0,0,0,0,0,0,"1.000000","1.000000","","","",0,0,0,336,336,0,64,64,0
21,1,5,5,6,0,0,0,0,1,5,5,6,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,5,5,6,0,0,0,0,1,5,5,6,"","","","NHWC","","NHWC","Int8","","Float32",0,"","None","","None","None",2,0,"","","","","","","","","","","0|6","","","",0,0,0,0,1,0,0,0,0,0,0,1,1,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","",""
23,1,5,5,6,0,0,0,0,1,5,5,6,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,5,5,6,0,0,0,0,1,5,5,6,"","","","NHWC","","NHWC","Float32","","Float32",0,"","None","","None","None",4,0,"","","","","","","","","","","0|6","","","",0,0,0,0,1,0,0,0,0,0,0,1,1,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","",""
25,1,5,5,6,0,0,0,0,1,5,5,6,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,5,5,6,0,0,0,0,1,5,5,6,"","","","NHWC","","NHWC","Float32","","Int8",0,"","None","","None","None",6,0,"","","","","","","","","","","0|6","","","",0,0,0,0,1,0,0,0,0,0,0,1,1,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","","","1.000000","1.000000","","","","","","","","","","","",""
27,1,5,5,6,0,0,0,0,1,5,5,6,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,1,5,5,6,0,0,0,0,1,5,5,6,"Sram","","Sram","NHWC","","NHWC","Int8","","Int8",0,"","None","","None","None",8,0,"Default","UInt8",96,160,1,25,42,"","","","0|6","","","",469,469,50,224,1,1,1,1,1,0,0,3,3,0,1,1,0,1,1,0,"1.000000","1.000000","","","","","","","","","","","","","0.250000","0.250000","","","",150,600,600,0,0,0,0,0,0,"1.000000","1.000000","","","",0,0,0,96,96,0,64,64,0
]]>
</table>
<table name="perf">
<![CDATA[
"id","source_id","optimised_id","operator","name","staging_usage","op_cycles","npu_cycles","mac_count","shram_ac","Sram_ac","OffChipFlash_ac"
16,1,10,"Conv2D","t3",272,444,444,5400,0,125,400
21,2,9,"Passthrough","t4",0,0,0,0,0,0,0
23,3,8,"Passthrough","t5",0,0,0,0,0,0,0
25,4,7,"Passthrough","t6",0,0,0,0,0,0,0
27,5,6,"DepthwiseConv2D","t9",320,469,469,1350,0,150,160
]]>
</table>
<table name="perf_debug_main">
<![CDATA[
"id","mac_cycles","ao_cycles","cmd_cycles","traversal","ifm_block_n","ifm_block_h","ifm_block_w","ifm_block_c","ofm_block_n","ofm_block_h","ofm_block_w","ofm_block_c"
16,255,255,63,"PartKernel",1,7,8,8,1,5,6,8
27,255,255,63,"Depthwise",1,7,8,8,1,5,6,8
]]>
</table>
<table name="perf_debug_conn">
<![CDATA[
"id","input_op_id","input_index"
16,"-1",0
21,16,0
23,21,0
25,23,0
27,25,0
"-2",27,0
]]>
</table>
<table name="tensors">
<![CDATA[
"id","data_type","memory","usage","start_time","end_time","start_address","end_address","size","format","name"
0,"Int8","Sram","OpLocal",0,1,"0x0","0x70","0x70","NHWC","t0"
3,"Int8","Sram","OpLocal",0,3,"0x260","0x300","0xa0","NHWC","t3"
4,"Float32","Sram","OpLocal",2,5,"0x0","0x260","0x260","NHWC","t4"
5,"Float32","Sram","OpLocal",4,7,"0x260","0x4c0","0x260","NHWC","t5"
6,"Int8","Sram","OpLocal",6,9,"0x0","0xa0","0xa0","NHWC","t6"
9,"Int8","Sram","OpLocal",8,11,"0xa0","0x140","0xa0","NHWC","t9"
]]>
</table>
<table name="cmdstream">
<![CDATA[
"id"
1
2
]]>
</table>
<table name="queue">
<![CDATA[
"offset","cmdstream_id","optimised_id","scheduled_id"
288,1,10,16
288,2,6,27
]]>
</table>
<table name="group">
<![CDATA[
"id","group_id"
]]>
</table>
<table name="perf_debug_wd">
<![CDATA[
"id","wd_cycles"
16,""
27,""
]]>
</table>
<table name="optimised">
<![CDATA[
"id","source_id","operator","kernel_w","kernel_h","ofm_w","ofm_h","ofm_d"
1,5,"DepthwiseConv2D",3,3,5,5,6
2,4,"Passthrough",1,1,5,5,6
3,3,"Passthrough",1,1,5,5,6
4,2,"Passthrough",1,1,5,5,6
5,1,"Conv2D",3,3,5,5,6
6,5,"DepthwiseConv2D",3,3,5,5,6
7,4,"Passthrough",1,1,5,5,6
8,3,"Passthrough",1,1,5,5,6
9,2,"Passthrough",1,1,5,5,6
10,1,"Conv2D",3,3,5,5,6
]]>
</table>
<table name="source">
<![CDATA[
"id","operator","kernel_w","kernel_h","ofm_w","ofm_h","ofm_d","ext_key"
1,"Conv2D",1,1,5,5,6,0
2,"Dequantize",1,1,5,5,6,1
3,"Floor",1,1,5,5,6,2
4,"Quantize",1,1,5,5,6,3
5,"DepthwiseConv2D",1,1,5,5,6,4
]]>
</table>
</debug>
