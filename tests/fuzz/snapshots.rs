//! Snapshot files whose checksum is right and whose state is not: opened, loaded and run on.

use emu_base::digest::Digest;
use emu_base::files::InputFile;
use emu_machine::machine::{Engine, Limits};
use emu_session::config::{Config, PlatformChoice, SemihostingConfig};
use emu_session::diagnose::Scrutiny;
use emu_session::{Session, Snapshot};
use emu_testing::Random;
use rmpv::Value;

use super::{accepted, fuzz, sample};

/// The magic and the format.
const HEADER_BYTES: usize = 20;
const DIGEST_BYTES: usize = 8;
/// Longer strings of bytes are images and memory, which other fuzzers change.
const LONGEST_STATE: usize = 1 << 15;

fn sealed() -> Config {
    Config { engine: Engine::Interp, semihosting: Some(SemihostingConfig::default()), ..Config::default() }
}

fn run(session: &mut Session, cycles: u64) -> emu_machine::machine::Stop {
    let cycles = Some(session.clock().cycles() + cycles);
    session.run(&Limits { cycles, ..Limits::default() }, &mut [])
}

/// Files from every stretch of a run: start-up, the NPU's job and after.
fn files(platform: &str) -> Vec<Vec<u8>> {
    let image = InputFile::from_bytes("runner", sample(&format!("firmware-tests/runner/{platform}.elf")));
    let config = Config { images: vec![image], platform: PlatformChoice::Named(platform.into()), ..sealed() };
    let mut session = Session::new(&config).unwrap();
    let file_after = |cycles| {
        run(&mut session, cycles);
        session.snapshot().unwrap().to_bytes().unwrap()
    };
    [100, 1000, 3000, 10_000, 30_000].map(file_after).into()
}

/// Goes down into one part, and changes what it finds at the bottom.
fn change(random: &mut Random, value: &mut Value) {
    match value {
        Value::Map(entries) if !entries.is_empty() => {
            let index = random.index(entries.len());
            match random.below(100) {
                0 => drop(entries.remove(index)),
                1 => change(random, &mut entries[index].0),
                _ => change(random, &mut entries[index].1),
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let index = random.index(items.len());
            match random.below(30) {
                0 => drop(items.remove(index)),
                1 => items.push(items[index].clone()),
                _ => change(random, &mut items[index]),
            }
        }
        Value::Binary(bytes) if (1..=LONGEST_STATE).contains(&bytes.len()) => {
            match rmpv::decode::read_value(&mut &bytes[..]) {
                // A device's state.
                Ok(mut inner @ (Value::Map(_) | Value::Array(_))) => {
                    change(random, &mut inner);
                    *bytes = encode(&inner);
                }
                _ => {
                    let all = 0..bytes.len();
                    random.change_field(bytes, all);
                }
            }
        }
        Value::Boolean(flag) => *flag = !*flag,
        Value::Integer(_) | Value::Nil => {
            let near = u64::from(random.number_near(value.as_u64().unwrap_or(0) as u32));
            *value = random.pick(&[near, near, near, near & 0xFF, near << 32, u64::MAX - near]).into();
        }
        _ => {}
    }
}

fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

fn field<'a>(map: &'a mut Value, name: &str) -> &'a mut Value {
    let Value::Map(entries) = map else { panic!("`{name}` is in no map") };
    &mut entries.iter_mut().find(|(key, _)| key.as_str() == Some(name)).unwrap().1
}

fn changed_file(random: &mut Random, file: &[u8]) -> Vec<u8> {
    let (header, rest) = file.split_at(HEADER_BYTES);
    let contents = miniz_oxide::inflate::decompress_to_vec_zlib(&rest[..rest.len() - DIGEST_BYTES]).unwrap();
    let mut value = rmpv::decode::read_value(&mut &contents[..]).unwrap();
    // Most of the numbers are deep down in a few places.
    let paths: [&[&str]; 6] = [
        &[],
        &["state"],
        &["state", "machine", "cpu"],
        &["state", "machine", "cpu", "system"],
        &["state", "machine", "bus", "devices"],
        &["state", "machine", "bus", "devices", "npu", "state"],
    ];
    let part = random.pick(&paths).iter().fold(&mut value, |map, name| field(map, name));
    for _ in 0..random.few() {
        change(random, part);
    }
    let mut file = [header, &miniz_oxide::deflate::compress_to_vec_zlib(&encode(&value), 0)].concat();
    file.extend(Digest::default().with(&file).to_le_bytes());
    file
}

#[test]
fn snapshots() {
    let files = [files("corstone300"), files("corstone320")].concat();
    fuzz("snapshots", 300, |random| {
        let sample = random.choose(&files);
        let file = InputFile::from_bytes("changed", changed_file(random, sample));
        let Some(snapshot) = accepted(Snapshot::open(&file)) else { return false };
        let scrutiny = random.pick(&[Scrutiny::Plain, Scrutiny::Plain, Scrutiny::Sanitize]);
        let Some(mut session) = accepted(Session::new(&Config { snapshot: Some(snapshot), scrutiny, ..sealed() }))
        else {
            return false;
        };
        let stop = run(&mut session, random.pick(&[100, 20_000, 200_000]));
        session.verdict(stop);
        let devices: Vec<_> =
            session.setup.platform.devices.iter().flat_map(|device| &device.place.bases[..1]).collect();
        for &base in devices {
            session.peek(base.into(), &mut [0; 0x60]);
        }
        true
    });
}
