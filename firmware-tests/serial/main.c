/* Drives I2C, SPI, the RTC and I2S of Corstone-300, with nothing on their buses. QEMU prints the same but for
 * "spi-rate" and "i2s". */
#include "core.h"
#include "scenario.h"

#define I2C_SET REG(0x59205000u)
#define I2C_CLEAR REG(0x59205004u)
#define SCL 1u
#define SDA 2u

#define SPI(offset) REG(0x59203000u + (offset))
enum { SPI_CR0 = 0x00, SPI_CR1 = 0x04, SPI_DR = 0x08, SPI_SR = 0x0C, SPI_CPSR = 0x10, SPI_IMSC = 0x14, SPI_MIS = 0x1C };
#define SPI_IRQ 54

#define RTC(offset) REG(0x5930B000u + (offset))
enum { RTC_DR = 0x00, RTC_MR = 0x04, RTC_LR = 0x08, RTC_CR = 0x0C, RTC_RIS = 0x14, RTC_ICR = 0x1C };

#define I2S(offset) REG(0x59301000u + (offset))
enum { I2S_CONTROL = 0x00, I2S_STATUS = 0x04, I2S_ERROR = 0x08, I2S_TXBUF = 0x10, I2S_RXBUF = 0x14 };
#define I2S_IRQ 50

/* One clock pulse. Gives SDA as it is while the clock is high. */
static unsigned clock_bit(unsigned bit)
{
    if (bit)
        I2C_SET = SDA;
    else
        I2C_CLEAR = SDA;
    I2C_SET = SCL;
    unsigned seen = (I2C_SET & SDA) != 0;
    I2C_CLEAR = SCL;
    return seen;
}

static int i2c(void)
{
    I2C_SET = SCL | SDA;
    SHOW("idle", I2C_SET);
    I2C_CLEAR = SDA;
    I2C_CLEAR = SCL;
    for (int bit = 7; bit >= 0; bit--)
        clock_bit(0x50 << 1 >> bit & 1);
    printf("acknowledged: %u\n", !clock_bit(1));
    return 0;
}

static void on_spi(void)
{
    SHOW("interrupt", SPI(SPI_MIS));
    SPI(SPI_IMSC) = 0;
}

static void wait_for_spi(void)
{
    while (SPI(SPI_SR) & 0x10) {}
}

static int spi(void)
{
    printf("ID %x %x, status %x\n", (unsigned)SPI(0xFE0), (unsigned)SPI(0xFFC), (unsigned)SPI(SPI_SR));
    SPI(SPI_CR0) = 7;
    SPI(SPI_CPSR) = 2;
    SPI(SPI_DR) = 0xA5;
    SHOW("while it is off", SPI(SPI_SR));
    SPI(SPI_CR1) = 2;
    wait_for_spi();
    SHOW("once it is on", SPI(SPI_SR));
    SHOW("from the empty bus", SPI(SPI_DR));
    SPI(SPI_CR1) = 3;
    irq_attach(SPI_IRQ, on_spi);
    SPI(SPI_IMSC) = 4;
    for (unsigned frame = 0; frame < 8; frame++)
        SPI(SPI_DR) = 0x1F0 + frame;
    wait_for_spi();
    SYNC();
    SHOW("full", SPI(SPI_SR));
    while (SPI(SPI_SR) & 4)
        printf("%x ", (unsigned)SPI(SPI_DR));
    return 0;
}

static int spi_rate(void)
{
    SPI(SPI_CR0) = 4 << 8 | 7;
    SPI(SPI_CPSR) = 100;
    SPI(SPI_CR1) = 2;
    start_systick(1u << 24, SYST_RUN);
    for (unsigned frame = 0; frame < 6; frame++)
        SPI(SPI_DR) = frame;
    wait_for_spi();
    printf("6 frames take %u thousand cycles\n", (unsigned)((1u << 24) - SYST_CVR + 500) / 1000);
    return 0;
}

static int rtc(void)
{
    printf("ID %x, control %x\n", (unsigned)RTC(0xFE0), (unsigned)RTC(RTC_CR));
    RTC(RTC_LR) = 1000;
    RTC(RTC_MR) = 1001;
    RTC(RTC_ICR) = 1;
    SHOW("before the alarm", RTC(RTC_RIS));
    while (!RTC(RTC_RIS)) {}
    /* QEMU's clock is the host's, which may have gone on. */
    printf("a second has passed: %u\n", RTC(RTC_DR) - 1001 < 100);
    RTC(RTC_ICR) = 1;
    SHOW("cleared", RTC(RTC_RIS));
    return 0;
}

static volatile unsigned samples;

static void on_i2s(void)
{
    I2S(I2S_TXBUF) = samples++;
    if (samples == 482)
        I2S(I2S_CONTROL) &= ~2u;
}

static int i2s(void)
{
    SHOW("status", I2S(I2S_STATUS));
    irq_attach(I2S_IRQ, on_i2s);
    start_systick(1u << 24, SYST_RUN);
    I2S(I2S_CONTROL) |= 7;
    while (samples < 482)
        ASM("wfe");
    printf("480 samples take %u ms\n", (unsigned)((1u << 24) - SYST_CVR + 12500) / 25000);
    while (I2S(I2S_ERROR) != 3) {}
    SHOW("FIFOs", I2S(I2S_STATUS) & 0x3C);
    return I2S(I2S_RXBUF);
}

int main(void)
{
    static const struct scenario scenarios[] = {
        {"i2c", i2c}, {"spi", spi}, {"spi-rate", spi_rate}, {"rtc", rtc}, {"i2s", i2s}, {0},
    };
    return run_scenario(scenarios);
}
