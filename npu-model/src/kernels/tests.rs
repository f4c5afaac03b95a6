//! Holds the fast kernels to the reference kernels, on random operations that no compiler would choose.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::layout::{BRICK, ElementType, Strides};
use crate::memory::{Port, Regions};
use crate::op::{Pool, *};
use crate::scale::{Rounding, Scale};
use crate::weights::{Encoding, SCALE_RECORD, Traversal, WeightLayout};
use crate::{Family, Variant};

/// Makes an operation, and memory for it, from a seed.
struct Generator {
    state: u64,
    memory: Vec<u8>,
}

impl Generator {
    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.state >> 32
    }

    fn between(&mut self, low: usize, high: usize) -> usize {
        low + self.next() as usize % (high - low + 1)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() - 1)]
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.between(1, count) == 1
    }

    /// Appends random bytes, and gives their offset.
    fn allocate(&mut self, length: usize) -> i64 {
        let (start, extremes) = (self.memory.len(), self.one_in(6));
        for _ in 0..length.next_multiple_of(16) {
            let byte = if extremes { self.pick(&[0, 0x7F, 0x80, 0xFF]) } else { self.next() as u8 };
            self.memory.push(byte);
        }
        start as i64
    }

    fn element(&mut self, sizes: &[u8]) -> ElementType {
        ElementType { signed: !self.one_in(4), bytes: self.pick(sizes) }
    }

    fn zero_point(&mut self, element: ElementType) -> i32 {
        let bits = ElementType { bytes: if self.one_in(20) { 2 } else { 1 }, ..element };
        if element.size() > 1 && !self.one_in(4) { 0 } else { bits.wrap(self.next() as i64) as i32 }
    }

    /// Either format, with or without gaps, in one to four tiles, and sometimes upside down.
    fn layout(&mut self, shape: Shape, size: usize) -> Layout {
        let (bricked, gap) = (self.one_in(2), self.pick(&[0, 0, 3]));
        let (pixel, brick, row) = if bricked {
            let brick = (shape.width + gap) * BRICK * size;
            (BRICK * size, brick, brick * shape.depth.div_ceil(BRICK))
        } else {
            let pixel = (shape.depth + gap) * size;
            (pixel, BRICK * size, pixel * shape.width)
        };
        let mut cut = |size: usize, rarity| if self.one_in(rarity) { self.between(1, size.max(1)) } else { size };
        let (heights, width) = ([cut(shape.height, 4), cut(shape.height, 2)], cut(shape.width, 10));
        let upside_down = self.one_in(10);
        let first_row = if upside_down { row * shape.height.saturating_sub(1) } else { 0 } as i64;
        let used = [true, width < shape.width, heights[0] < shape.height, width < shape.width];
        let bases = used.map(|used| if used { self.allocate(row * shape.height) + first_row } else { 0 });
        let row = if upside_down { -(row as i64) } else { row as i64 };
        Layout {
            region: 0,
            bricked,
            strides: Strides { row, pixel: pixel as i64, brick: brick as i64 },
            bases,
            heights,
            width,
        }
    }

    fn input(&mut self, shape: Shape, sizes: &[u8]) -> Input {
        let element = self.element(sizes);
        let source = Source::Stored(Storage::Memory(self.layout(shape, element.size())));
        Input { source, element, zero_point: self.zero_point(element), shape }
    }

    fn rounding(&mut self) -> Rounding {
        use Rounding::*;
        self.pick(&[
            DoubleSymmetric,
            DoubleSymmetric,
            DoubleSymmetric,
            Natural,
            Natural,
            DoubleAsymmetric,
            Symmetric,
            TowardsZero,
            Down,
        ])
    }

    /// Mostly a scale that takes away about `bits`. Round multipliers make ties, where the roundings differ.
    fn scale(&mut self, bits: usize) -> Scale {
        let width = self.pick(&[1, 2, 15, 31, 31, 31, 31]) + usize::from(self.one_in(40));
        let precision = self.pick(&[2, 32, 32]).min(width);
        let multiplier = ((self.next() | 1 << 31) >> (32 - precision) << (width - precision)) as u32;
        let shift =
            if self.one_in(30) { self.between(0, 63) } else { width + self.between(bits.saturating_sub(2), bits + 1) };
        Scale {
            multiplier,
            shift: shift.min(63) as u8,
            rounding: self.rounding(),
            offset: self.pick(&[0, 0, 0, 0, 0, 15, 20]),
        }
    }

    fn channel_scales(&mut self, channels: usize, bits: usize) -> ChannelScales {
        let start = self.allocate(channels * SCALE_RECORD);
        let shared = self.scale(bits);
        for channel in 0..channels {
            let scale = if self.one_in(8) { self.scale(bits) } else { shared };
            let bias = (self.next() as i32 >> 26usize.saturating_sub(bits)) as i64 as u128 & ((1 << 40) - 1);
            let record = bias | u128::from(scale.multiplier) << 40 | u128::from(scale.shift) << 72;
            self.memory[start as usize + channel * SCALE_RECORD..][..SCALE_RECORD]
                .copy_from_slice(&record.to_le_bytes()[..SCALE_RECORD]);
        }
        let spans = [start..start + (channels * SCALE_RECORD) as i64, 0..0, 0..0, 0..0];
        ChannelScales {
            streams: Streams { region: 0, spans },
            cores: 1,
            bias_bits: 40,
            multiplier_bits: 32,
            shift_position: 72,
        }
    }

    /// An output for results that have about `bits` bits.
    fn output(&mut self, shape: Shape, bits: usize) -> Output {
        let element = self.element(&[1, 1, 1, 1, 2, 4]);
        let (activation, clamped) = match (self.between(0, 7), element.size()) {
            (0, _) => (Activation::Table { offset: 256, index: ElementType::I8 }, ElementType::I8),
            (1, 1) => (Activation::Table { offset: 0, index: ElementType::U8 }, ElementType::U8),
            (1, _) => (Activation::Table { offset: 0, index: ElementType::I16 }, ElementType::I16),
            (2, 2) => (Activation::Tanh { built_in: self.one_in(2) }, element),
            (3, 2) => (Activation::Sigmoid { built_in: self.one_in(2) }, element),
            _ => (Activation::None, element),
        };
        let (zero_point, (min, max)) = (self.zero_point(clamped), clamped.range());
        let clamp = self.pick(&[
            None,
            Some((min, max)),
            Some((min, max)),
            Some((zero_point.into(), max)),
            Some((min / 2, max / 2)),
        ]);
        let axes = if self.one_in(12) { [2, 0, 1] } else { Output::PLAIN_AXES };
        let [height, width, depth] = axes.map(|axis| shape.axes()[axis]);
        let mut layout = self.layout(Shape { height, width, depth }, element.size());
        // Even elements that land on one another must leave the same bytes.
        if self.one_in(12) {
            layout.strides.pixel /= 2;
        }
        let storage = Storage::Memory(layout);
        let scale = if self.one_in(8) { Scale::IDENTITY } else { self.scale(bits.saturating_sub(8 * clamped.size())) };
        Output { scale, channel_scales: None, zero_point, clamp, activation, element, axes, reversed: None, storage }
    }

    fn axis(&mut self, may_dilate: bool) -> Axis {
        let (taps, dilation) = (self.pick(&[1, 1, 2, 3, 3, 3, 5]), if may_dilate && self.one_in(5) { 2 } else { 1 });
        let [pad_before, pad_after] = [0; 2].map(|_| self.between(0, taps / 2) + usize::from(self.one_in(20)));
        Axis { taps, stride: self.pick(&[1, 1, 1, 2, 3]), dilation, pad_before, pad_after }
    }

    /// A kernel with a window and an IFM of `depth` channels, or of as many as the result.
    fn windowed(&mut self, depth: Option<usize>, may_dilate: bool, sizes: &[u8]) -> Kernel {
        let mut kernel = self.blank();
        let upscale = if self.one_in(6) { self.pick(&[Upscale::Nearest, Upscale::Zeros]) } else { Upscale::None };
        let mut window = Window { y: self.axis(may_dilate), x: self.axis(may_dilate), upscale };
        // The commonest kernels have code of their own.
        if self.one_in(4) {
            [window.y, window.x] = [window.y, window.x].map(|axis| Axis { taps: 3, stride: 1, dilation: 1, ..axis });
        } else if self.one_in(4) {
            window = Window::UNIT;
        }
        let stored = |axis: Axis, outputs| axis.extent(outputs).div_ceil(1 << window.upscale_shift());
        let Shape { height, width, depth: own_depth } = kernel.shape;
        let shape = Shape::new(stored(window.y, height), stored(window.x, width), depth.unwrap_or(own_depth));
        (kernel.window, kernel.ifm) = (window, Some(self.input(shape, sizes)));
        kernel
    }

    fn blank(&mut self) -> Kernel {
        // The larger ones are shared among threads.
        let largest = self.pick(&[1, 3, 8, 24, 24]);
        Kernel {
            compute: Compute::MatMul,
            window: Window::UNIT,
            ifm: None,
            ifm2: None,
            shape: Shape::new(
                self.between(1, largest),
                self.between(1, largest),
                self.pick(&[1, 3, 16, 17, 32, 50, 96]),
            ),
            accumulator: Accumulator { bits: self.pick(&[32, 32, 40, 48]), start: AccumulatorStart::Reset },
            output: None,
            block: Shape::ONE,
            microblock: Shape::ONE,
            block_dependency: 0,
        }
    }
}

fn variant() -> Variant {
    Variant::new(Family::U85, 256).unwrap()
}

fn input_bits(kernel: &Kernel) -> usize {
    kernel.ifm.unwrap().element.bits() as usize
}

fn convolution(generator: &mut Generator) -> (Kernel, Option<Filter>) {
    let depth = (!generator.one_in(3)).then(|| generator.pick(&[1, 2, 3, 8, 16, 17, 24]));
    let mut kernel = generator.windowed(depth, true, &[1, 1, 1, 2]);
    let (channels, taps, inputs) = (kernel.shape.depth, kernel.window.taps(), depth.unwrap_or(1));
    let mut filter = Filter::of_bytes(channels, taps, depth.map_or(1, |depth| depth.next_multiple_of(2)));
    let largest = generator.pick(&[127, 255]);
    for (channel, tap, input) in Shape::new(channels, taps, inputs).positions() {
        let weight = [generator.between(0, 2 * largest) as i16 - largest as i16];
        filter.make_room_for(&weight);
        filter.set(channel, tap * filter.tap_terms + input, &weight);
    }
    filter.measure_gain();
    // The kernels take the weights decoded, and need only know whether they are depthwise.
    let layout = WeightLayout {
        variant: variant(),
        encoding: Encoding::Standard,
        traversal: if depth.is_some() { Traversal::DepthFirst } else { Traversal::Depthwise },
        wide: false,
        sparse: false,
        decoders: 1,
        ofm_depth: channels,
        ifm_depth: inputs,
        window: kernel.window,
        ofm_block: 16,
        ifm_block: 32,
        microblock: 16,
    };
    kernel.compute =
        Compute::Convolution(Weights { layout, streams: Streams { region: 0, spans: Default::default() } });
    let bits = input_bits(&kernel) + 8 + (taps * inputs).ilog2() as usize / 2;
    let output = generator.output(kernel.shape, bits);
    let channel_scales = (!generator.one_in(8))
        .then(|| generator.channel_scales(channels, bits.saturating_sub(8 * output.element.size())));
    (Kernel { output: Some(Output { channel_scales, ..output }), ..kernel }, Some(filter))
}

fn matmul(generator: &mut Generator) -> (Kernel, Option<Filter>) {
    let (kernel, depth) = (generator.blank(), generator.pick(&[1, 7, 16, 33]));
    let ifm = generator.input(Shape { depth, ..kernel.shape }, &[1, 1, 2]);
    let ifm2 = generator.input(Shape { width: kernel.shape.depth, ..ifm.shape }, &[1, 1, 1, 2]);
    let output = generator.output(kernel.shape, (ifm.element.bits() + ifm2.element.bits()) as usize);
    (Kernel { ifm: Some(ifm), ifm2: Some(ifm2), output: Some(output), ..kernel }, None)
}

fn pool(generator: &mut Generator) -> (Kernel, Option<Filter>) {
    let average = Pool::Average { precision: generator.pick(&[30, 31]), rounding: generator.rounding() };
    let mode = generator.pick(&[Pool::Max, Pool::Min, Pool::Sum, Pool::ReduceSum, average]);
    let mut kernel = generator.windowed(None, false, &[1, 1, 2, 4]);
    if mode == Pool::ReduceSum {
        kernel.shape.depth = 1;
    }
    let output = generator.output(kernel.shape, input_bits(&kernel) + 1);
    (Kernel { compute: Compute::Pool(mode), output: Some(output), ..kernel }, None)
}

fn resize(generator: &mut Generator) -> (Kernel, Option<Filter>) {
    let kernel = generator.blank();
    let shape = Shape::new(generator.between(1, 9), generator.between(1, 9), kernel.shape.depth);
    let [y, x] = [0; 2].map(|_| {
        let [unit, step, offset] = [8, 12, 8].map(|most| generator.between(1, most) as i64);
        ResizeAxis { unit, step, offset: offset - 4 }
    });
    let (compute, ifm) =
        (Compute::Resize(Resize { bilinear: generator.one_in(2), y, x }), generator.input(shape, &[1, 2]));
    let output = generator.output(kernel.shape, 0);
    let scale = Scale { multiplier: 1, shift: generator.between(14, 26) as u8, ..output.scale };
    (Kernel { compute, ifm: Some(ifm), output: Some(Output { scale, ..output }), ..kernel }, None)
}

fn elementwise(generator: &mut Generator) -> (Kernel, Option<Filter>) {
    use Elementwise::*;
    let rare =
        [CountLeadingZeros, ShiftRight(generator.rounding()), ShiftLeft, LogicalShiftRight, Equal, Greater, Xor, Not];
    let mode = if generator.one_in(4) {
        generator.pick(&rare)
    } else {
        generator.pick(&[Add, Sub, Mul, Min, Max, LeakyRelu, Abs])
    };
    let kernel = generator.blank();
    let [ifm, ifm2] = [0; 2].map(|_| {
        let [height, width, depth] = kernel.shape.axes().map(|size| if generator.one_in(5) { 1 } else { size });
        let input = generator.input(Shape { height, width, depth }, &[1, 1, 2, 4]);
        let scalar = Source::Scalar(input.element.wrap(generator.next() as i64));
        if generator.one_in(8) { Input { source: scalar, shape: Shape::ONE, ..input } } else { input }
    });
    let scales = [0; 2].map(|_| {
        let choices = [Scale::IDENTITY, Scale::IDENTITY, Scale::times(1 << 14), generator.scale(1)];
        generator.pick(&choices)
    });
    let mut output = generator.output(kernel.shape, ifm.element.bits() as usize * if mode == Mul { 2 } else { 1 });
    if let (Source::Stored(storage), true) = (ifm.source, generator.one_in(3))
        && (ifm.shape, ifm.element.size(), output.axes) == (kernel.shape, output.element.size(), Output::PLAIN_AXES)
    {
        output.storage = storage;
    }
    let (compute, ifm2) = (Compute::Elementwise(mode, scales), (!mode.is_unary()).then_some(ifm2));
    (Kernel { compute, ifm: Some(ifm), ifm2, output: Some(output), ..kernel }, None)
}

/// Memory that lends one range at a time, so that results are stored only when they are complete.
struct OneAtATime<'a>(&'a mut Vec<u8>);

impl crate::Memory for OneAtATime<'_> {
    fn read(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        self.0.read(address, length)
    }

    fn write(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        self.0.write(address, length)
    }
}

fn check(cases: u32, generate: fn(&mut Generator) -> (Kernel, Option<Filter>)) {
    let engine = |(kernels, threads, avoids_avx512)| {
        let mut engine = Engine::default();
        engine.set_threads(threads);
        engine.workers.avoids_avx512 = avoids_avx512;
        (kernels, engine)
    };
    let settings = [
        (Kernels::Reference, 1, false),
        (Kernels::Fastest, 1, false),
        (Kernels::Fastest, 3, false),
        (Kernels::Fastest, 2, true),
        (Kernels::Portable, 1, false),
        (Kernels::Portable, 2, false),
    ];
    let engines = std::cell::RefCell::new(settings.map(engine));
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&any::<u64>(), |seed| {
        let mut generator = Generator { state: seed, memory: Vec::new() };
        let (kernel, filter) = generate(&mut generator);
        let tables = std::array::from_fn(|_| generator.next() as u8);
        let mut expected = None;
        for (kernels, engine) in engines.borrow_mut().iter_mut() {
            let (mut memory, mut on_chip) = (generator.memory.clone(), OnChip { tables, ..OnChip::default() });
            let lender: &mut dyn crate::Memory =
                if generator.one_in(3) { &mut OneAtATime(&mut memory) } else { &mut memory };
            let mut bus =
                Bus { memory: lender, regions: Regions { variant: variant(), bases: [0; 8], ports: [Port::Sram; 8] } };
            prop_assert_eq!(engine.run(&kernel, filter.as_ref(), &mut bus, &mut on_chip, *kernels, false), Ok(None));
            prop_assert!(
                *expected.get_or_insert_with(|| memory.clone()) == memory,
                "{kernels:?} differs on {kernel:?}"
            );
        }
        Ok(())
    });
    result.unwrap();
    let fast_runs = engines.borrow()[1].1.workers.batches();
    assert!(fast_runs > u64::from(cases) / 3, "the fast kernels took only {fast_runs} of {cases} cases");
}

#[test]
fn fast_convolutions_equal_the_reference() {
    check(800, convolution);
}

#[test]
fn fast_matrix_multiplications_equal_the_reference() {
    check(200, matmul);
}

#[test]
fn fast_pooling_equals_the_reference() {
    check(600, pool);
}

#[test]
fn fast_resizing_equals_the_reference() {
    check(200, resize);
}

#[test]
fn fast_elementwise_operations_equal_the_reference() {
    check(2000, elementwise);
}
