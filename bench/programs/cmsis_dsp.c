/* Passes frames of sound through CMSIS-DSP's Helium kernels, as a keyword spotter's and a motor monitor's front ends do. */
#include "arm_math.h"
#include "arm_math_f16.h"
#include "bench.h"

enum { FRAME = 512, TAPS = 32, STAGES = 4, BANDS = 16, DECIMATION = 4, FRAMES_A_ROUND = 20 };

/* The kernels load pairs of 16-bit values as words. */
#define ALIGNED _Alignas(4)

static ALIGNED q15_t sound[FRAME];
static uint32_t sum;

static void absorb(const void *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += 64)
        sum = mix(sum, *(const uint8_t *)(data + at));
}

static void record(void)
{
    static q15_t phase;
    for (int i = 0; i < FRAME; i++) {
        phase = (phase + 1111) & 0x7FFF;
        sound[i] = (q15_t)(arm_sin_q15(phase) / 4 + (int)(next_random() >> 21) - 1024);
    }
}

static void in_q15(void)
{
    static ALIGNED q15_t taps[TAPS], history[FRAME + TAPS], filtered[FRAME], spectrum[2 * FRAME], levels[FRAME / 2];
    static ALIGNED q15_t likeness[FRAME];
    static ALIGNED q7_t features[FRAME / 2], classes[BANDS];
    arm_shift_q15(sound, -2, taps, TAPS);
    arm_fir_instance_q15 filter;
    arm_fir_init_q15(&filter, TAPS, taps, history, FRAME);
    arm_fir_q15(&filter, sound, filtered, FRAME);
    arm_correlate_q15(filtered, FRAME / 4, sound, FRAME / 4, likeness);

    arm_rfft_instance_q15 transform;
    arm_rfft_init_512_q15(&transform, 0, 1);
    arm_rfft_q15(&transform, filtered, spectrum);
    arm_cmplx_mag_q15(spectrum, levels, FRAME / 2);
    arm_scale_q15(levels, 0x6000, 5, levels, FRAME / 2);
    arm_q15_to_q7(levels, features, FRAME / 2);
    arm_matrix_instance_q7 weights = {BANDS, FRAME / 2 / BANDS, features};
    arm_mat_vec_mult_q7(&weights, features, classes);
    absorb(likeness, sizeof likeness);
    absorb(levels, sizeof levels);
    absorb(classes, sizeof classes);
}

static void in_q31(void)
{
    static q31_t samples[FRAME], history[FRAME + TAPS], slow[FRAME / DECIMATION], product[BANDS * BANDS];
    static q31_t coefficients[5 * STAGES], delays[4 * STAGES];
    arm_q15_to_q31(sound, samples, FRAME);
    arm_fir_decimate_instance_q31 decimator;
    arm_fir_decimate_init_q31(&decimator, TAPS, DECIMATION, samples, history, FRAME);
    arm_fir_decimate_q31(&decimator, samples, slow, FRAME);

    arm_fill_q31(0x10000000, coefficients, 5 * STAGES);
    arm_biquad_casd_df1_inst_q31 cascade;
    arm_biquad_cascade_df1_init_q31(&cascade, STAGES, coefficients, delays, 1);
    arm_biquad_cascade_df1_q31(&cascade, samples, samples, FRAME);

    arm_cfft_instance_q31 transform;
    arm_cfft_init_256_q31(&transform);
    arm_cfft_q31(&transform, samples, 0, 1);
    arm_matrix_instance_q31 square = {BANDS, BANDS, samples}, result = {BANDS, BANDS, product};
    arm_mat_mult_q31(&square, &square, &result);
    q31_t loudness;
    arm_rms_q31(slow, FRAME / DECIMATION, &loudness);
    sum = mix(sum, (uint32_t)loudness);
    absorb(product, sizeof product);
}

static void in_f32(void)
{
    static float samples[FRAME], filtered[FRAME], history[2 * FRAME + TAPS], spectrum[FRAME], levels[FRAME / 2];
    static float covariance[BANDS * BANDS], transposed[BANDS * BANDS], inverse[BANDS * BANDS];
    arm_q15_to_float(sound, samples, FRAME);
    arm_fir_instance_f32 filter;
    arm_fir_init_f32(&filter, TAPS, samples, history, FRAME);
    arm_fir_f32(&filter, samples, filtered, FRAME);
    arm_mult_f32(filtered, samples, filtered, FRAME);

    arm_rfft_fast_instance_f32 transform;
    arm_rfft_fast_init_512_f32(&transform);
    arm_rfft_fast_f32(&transform, filtered, spectrum, 0);
    arm_cmplx_mag_f32(spectrum, levels, FRAME / 2);
    arm_offset_f32(levels, 1e-3f, levels, FRAME / 2);
    arm_vlog_f32(levels, levels, FRAME / 2);

    arm_matrix_instance_f32 a = {BANDS, BANDS, levels}, b = {BANDS, BANDS, transposed};
    arm_matrix_instance_f32 c = {BANDS, BANDS, covariance}, d = {BANDS, BANDS, inverse};
    arm_mat_trans_f32(&a, &b);
    arm_mat_mult_f32(&a, &b, &c);
    arm_mat_inverse_f32(&c, &d);
    float spread, peak;
    uint32_t place;
    arm_std_f32(levels, FRAME / 2, &spread);
    arm_max_f32(levels, FRAME / 2, &peak, &place);
    sum = mix(sum, bits_of(spread) + bits_of(peak) + place);
    absorb(inverse, sizeof inverse);
}

static void in_f16(void)
{
    static ALIGNED float16_t samples[FRAME], power[FRAME / 2];
    arm_q15_to_f16(sound, samples, FRAME);
    arm_cfft_instance_f16 transform;
    arm_cfft_init_256_f16(&transform);
    arm_cfft_f16(&transform, samples, 0, 1);
    arm_cmplx_mag_squared_f16(samples, power, FRAME / 2);
    absorb(power, sizeof power);
}

int main(void)
{
    for (int round = 1; round <= ROUNDS; round++) {
        for (int frame = 0; frame < FRAMES_A_ROUND; frame++) {
            record();
            in_q15();
            in_q31();
            in_f32();
            in_f16();
        }
        finish(sum);
    }
    return 0;
}
