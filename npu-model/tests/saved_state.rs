//! Saving and loading an NPU.

use npu_model::{Effect, Job, MemoryTiming, Npu, NpuState, Options, Program, StateError, Variant};
use proptest::prelude::*;
use serde_json::{Value, json};

const CMD: u32 = 0x08;
const QSIZE: u32 = 0x20;
const PMCR: u32 = 0x1180;
const PMCNTENSET: u32 = 0x1184;
const PMEVTYPER: u32 = 0x1380;

const INPUT: u32 = 0x400;
const TABLE: u32 = 0x500;
const OUTPUT: u32 = 0x600;

const fn cmd0(opcode: u32, parameter: u32) -> u32 {
    parameter << 16 | opcode
}

const STOP: u32 = cmd0(0x000, 0xFFFF);
const SUM_POOL: u32 = cmd0(0x005, 3);
const IFM_PRECISION: u32 = 0x105;
const OFM_PRECISION: u32 = 0x114;
const ACC_FORMAT: u32 = 0x124;
const GLOBAL_SCALE: u32 = 1 << 8;
const CHAINED: u32 = 2 << 14;

/// Leaves a table in the LUT memory, and four input bytes both in a chain buffer and in the accumulators.
#[rustfmt::skip]
const PRODUCER: &[u32] = &[
    0x4030, TABLE, 0x4032, 256, cmd0(0x131, 1 << 8), 0x010, 0x011, // DMA to the LUT memory, DMA_WAIT
    cmd0(0x001, 1),                                                // IRQ
    0x4000, INPUT, 0x4010, OUTPUT, 0x4024, 1,                      // IFM_BASE0, OFM_BASE0, OFM_SCALE
    cmd0(0x113, 3), cmd0(0x127, 255),                              // OFM_DEPTH_M1, ACTIVATION_MAX
    cmd0(OFM_PRECISION, GLOBAL_SCALE | CHAINED), SUM_POOL,
    cmd0(0x001, 2),                                                // IRQ
    cmd0(ACC_FORMAT, 1 << 6), SUM_POOL,                            // no output
    STOP,
];

/// Adds the chain buffer to the accumulators and looks up the sums, with the registers that [`PRODUCER`] left.
#[rustfmt::skip]
const CONSUMER: &[u32] = &[
    cmd0(IFM_PRECISION, CHAINED), cmd0(OFM_PRECISION, GLOBAL_SCALE),
    cmd0(ACC_FORMAT, 1 << 4), cmd0(0x125, 1),                      // keep the accumulators, ACTIVATION
    SUM_POOL, STOP,
];

fn new_npu() -> Npu {
    Npu::new("u85-256".parse().unwrap(), Options::default())
}

fn memory_with(stream: &[u32]) -> Vec<u8> {
    let mut memory: Vec<u8> = stream.iter().flat_map(|word| word.to_le_bytes()).collect();
    memory.resize(INPUT as usize, 0);
    memory.extend([1, 2, 3, 4]);
    memory.resize(TABLE as usize, 0);
    memory.extend((0..=255).rev());
    memory.resize(OUTPUT as usize + 4, 0);
    memory
}

/// An NPU one cycle into [`PRODUCER`], whose PMU counts cycles and SRAM read beats.
fn running_npu() -> Npu {
    let mut npu = new_npu();
    for (offset, value) in [(PMCR, 1), (PMCNTENSET, 1 << 31 | 1), (PMEVTYPER, 130), (QSIZE, 4 * PRODUCER.len() as u32)]
    {
        npu.write_register(offset, value);
    }
    assert_eq!(npu.write_register(CMD, 1), Effect::Start);
    assert_eq!(npu.start(&mut memory_with(PRODUCER)).fault, None);
    npu.advance(1);
    npu
}

fn consume(npu: &mut Npu) -> (Job, Vec<u8>) {
    let mut memory = memory_with(CONSUMER);
    let job = npu.run(&mut memory, &Program::new(0, 4 * CONSUMER.len() as u32));
    (job, memory.split_off(OUTPUT as usize))
}

fn registers(npu: &Npu) -> Vec<Option<u32>> {
    (0..0x2000).step_by(4).map(|offset| npu.read_register(offset)).collect()
}

fn stored(npu: &Npu) -> Value {
    serde_json::to_value(npu.save()).unwrap()
}

fn loaded(stored: Value) -> Npu {
    let mut npu = new_npu();
    npu.load(serde_json::from_value(stored).unwrap()).unwrap();
    npu
}

#[test]
fn a_job_in_progress_goes_on_as_it_would_have() {
    let mut original = running_npu();
    let mut copy = loaded(stored(&original));
    let mut events = 0;
    while let Some(cycles) = original.cycles_to_event() {
        assert_eq!(copy.cycles_to_event(), Some(cycles));
        assert_eq!(registers(&copy), registers(&original));
        original.advance(cycles);
        copy.advance(cycles);
        assert!(copy.interrupt());
        events += 1;
    }
    assert!(events > 1, "an IRQ must come before the end");
    assert_eq!(copy.cycles_to_event(), None);
    assert_eq!(registers(&copy), registers(&original));
}

#[test]
fn the_next_job_finds_what_the_last_one_left_on_chip() {
    let mut original = running_npu();
    original.advance(1 << 20);
    let mut copy = loaded(stored(&original));
    let (job, output) = consume(&mut copy);
    assert_eq!(job.fault, None);
    assert_eq!(output, [253, 251, 249, 247]);
    assert_eq!(job.cycles, consume(&mut original).0.cycles);
    assert_eq!(registers(&copy), registers(&original));
}

#[test]
fn every_variant_loads_its_own_state_and_no_other() {
    for &saved in Variant::ALL {
        let mut original = Npu::new(saved, Options::default());
        original.run(&mut memory_with(&[cmd0(0x113, 3), STOP]), &Program::new(0, 8));
        for &actual in Variant::ALL {
            let mut npu = Npu::new(actual, Options::default());
            let result = npu.load(original.save());
            if actual == saved {
                assert_eq!(result, Ok(()));
                assert_eq!(registers(&npu), registers(&original));
            } else {
                assert_eq!(result, Err(StateError::OtherVariant { saved, actual }));
            }
        }
    }
}

/// Files like this exist, so it must load for ever.
#[test]
fn the_first_stored_form_loads() {
    let beats = json!({ "sram_read": 7, "sram_write": 0, "ext_read": 0, "ext_write": 0 });
    let mut npu = loaded(json!({
        "variant": "ethos-u85-256",
        "registers": { "4": 1 },
        "pmu": {
            "pmcr": 1, "pmcnten": 1, "pmovs": 0, "pmint": 0, "pmccntr": 0, "pmccntr_cfg": 0, "pmcaxi_chan": 0,
            "pmevcntr": [100, 0, 0, 0, 0, 0, 0, 0], "pmevtyper": [130, 0, 0, 0, 0, 0, 0, 0],
        },
        "job": {
            "cycle": 10, "end_cycle": 50, "irqs": [{ "cycle": 30, "mask": 1 }],
            "status": 32, "qread": 8, "result_flag": false,
            "mac_active": 0, "ao_active": 0, "wd_active": 0, "beats": beats, "transactions": beats,
        },
        "stream_registers": { "275": 0, "295": 255, "16400": OUTPUT, "16420": 1 },
        "on_chip": {
            "lut": (0..2048).map(|i| (i % 251) as u8).collect::<Vec<_>>(),
            "chain_buffers": { "0": { "element_size": 1, "bytes": [5] } },
            "accumulators": [6, 0, 0, 0, 0, 0, 0, 0],
            "result_flag": null,
        },
    }));
    assert_eq!(npu.cycles_to_event(), Some(20));
    npu.advance(40);
    let [status, count] = [0x04, 0x1300].map(|offset| npu.read_register(offset));
    assert_eq!(status, Some(0x1_0022));
    assert_eq!(count, Some(107));
    assert_eq!(consume(&mut npu).1, [11, 0, 0, 0]);
}

#[test]
fn a_corrupt_state_is_refused_and_changes_nothing() {
    let buffer = |size: u8| json!({ "element_size": size, "bytes": [0, 0, 0] });
    let cases = [
        ("/registers", json!({ "4": 1, "192": 0 }), "offset 0xc0"),
        ("/registers", json!({ "4": 1, "129": 0 }), "offset 0x81"),
        ("/registers", json!({ "4": 1, "40": 0 }), "offset 0x28"),
        ("/registers/4", json!(0), "STATUS"),
        ("/job", Value::Null, "STATUS"),
        ("/job/cycle", json!(u64::MAX), "past its end"),
        ("/job/irqs/0/cycle", json!(0), "in order"),
        ("/job/irqs/1/cycle", json!(1), "in order"),
        ("/job/irqs/1/cycle", json!(u64::MAX), "in order"),
        ("/job/status", json!(1), "still be running"),
        ("/pmu/pmccntr", json!(1u64 << 48), "PMU"),
        ("/pmu/pmcnten", json!(1 << 8), "PMU"),
        ("/pmu/pmevcntr", json!(vec![0; 9]), "PMU"),
        ("/pmu/pmevtyper", json!([]), "PMU"),
        ("/stream_registers", json!({ "511": 1 }), "opcode 0x1ff"),
        ("/stream_registers", json!({ "2": 1 }), "opcode 0x2 "),
        ("/stream_registers", json!({ "275": 1 << 16 }), "OFM_DEPTH_M1"),
        ("/stream_registers", json!({ "16384": 1u64 << 48 }), "IFM_BASE0"),
        ("/on_chip/lut", json!([0]), "LUT"),
        ("/on_chip/accumulators", json!([0]), "accumulators"),
        ("/on_chip/chain_buffers", json!({ "8": buffer(1) }), "no chain buffer 8"),
        ("/on_chip/chain_buffers/0", buffer(0), "elements of 0"),
        ("/on_chip/chain_buffers/0", buffer(2), "elements of 2"),
        ("/on_chip/chain_buffers/0", buffer(3), "elements of 3"),
    ];
    for (path, value, cause) in cases {
        let mut state = stored(&running_npu());
        *state.pointer_mut(path).unwrap() = value;
        let mut npu = new_npu();
        let message = npu.load(serde_json::from_value(state).unwrap()).unwrap_err().to_string();
        assert!(message.contains(cause), "{path}: {message}");
        assert_eq!(npu.save(), new_npu().save());
    }
}

#[test]
fn variants_and_memory_timings_are_stored_by_name() {
    let variant: Variant = serde_json::from_value(json!("ethos-u55-128")).unwrap();
    assert_eq!(json!(variant), "ethos-u55-128");
    assert!(serde_json::from_value::<Variant>(json!("ethos-u55-512")).is_err());
    let timing = MemoryTiming::typical(variant);
    assert_eq!(json!(timing)["external"]["read_latency"], 64);
    assert_eq!(serde_json::from_value::<MemoryTiming>(json!(timing)).unwrap(), timing);
}

/// Every number in `value`, except the bytes of the LUT memory, which would outnumber the rest.
fn numbers(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Number(_) => vec![value],
        Value::Array(items) => items.iter_mut().flat_map(numbers).collect(),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(name, _)| *name != "lut").flat_map(|(_, field)| numbers(field)).collect()
        }
        _ => Vec::new(),
    }
}

proptest! {
    #[test]
    fn any_state_that_loads_runs_to_an_end(place: prop::sample::Index, bits: u64, shift in 0..64u32) {
        let mut state = stored(&running_npu());
        **place.get_mut(&mut numbers(&mut state)) = json!(bits >> shift);
        let mut npu = new_npu();
        if let Ok(state) = serde_json::from_value::<NpuState>(state)
            && npu.load(state).is_ok()
        {
            consume(&mut npu);
            npu.advance(u64::MAX);
            prop_assert_eq!(npu.cycles_to_event(), None);
            prop_assert_eq!(npu.read_register(0x04).map(|status| status & 1), Some(0));
        }
    }
}
