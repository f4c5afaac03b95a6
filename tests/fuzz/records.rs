//! The other files that users hand in: saved profiles, dumps of NPU operations, Vela's debug database, OTP and a
//! driver's header.

use std::fs;
use std::path::Path;

use emu_models::operations::{Layers, first_difference};
use emu_session::profile::{Build, Comparison, Gates};
use emu_testing::Random;

use super::{accepted, fuzz, root};

const KEPT: &str = "tests/robust/format1";
const JSON: &[&str] = &["null", "[]", "{}", "[[", "\"\\u0000\"", "-1", "1.5", "../"];
const OTP: &str = r#"{"format": 1, "otp": {"0x00e0": "0x0000ffff", "0x3ffc": "1"}}"#;
const DATABASE: &str = r#"<debug><table name="perf"><![CDATA[
"id","optimised_id","name"
7,3,"conv, first"
]]></table><table name="queue"><![CDATA[
"offset","cmdstream_id","optimised_id","scheduled_id"
256,0,3,7
]]></table></debug>"#;

fn changed(random: &mut Random, sample: &[u8], vocabulary: &[&str]) -> String {
    (0..random.few()).fold(String::from_utf8_lossy(sample).into(), |text, _| random.change_text(&text, vocabulary))
}

fn profile(random: &mut Random, directory: &Path) -> bool {
    let (path, kept) = (directory.join("profile.json"), root().join(KEPT).join("profile.json"));
    fs::write(&path, changed(random, &fs::read(&kept).unwrap(), JSON)).unwrap();
    let Some(build) = accepted(Build::saved(&path, "changed".into())) else { return false };
    let mut builds = [build, Build::saved(&kept, "kept".into()).unwrap()];
    builds.rotate_left(random.index(2));
    let thresholds = ["instructions=1%", "code=2K", "stack=0", "phase:execute=0.5%"].map(|text| text.parse().unwrap());
    let comparison = accepted(Comparison::new(&builds, &Gates { thresholds: thresholds.into(), same: Vec::new() }, 3));
    comparison.is_some_and(|comparison| !comparison.text().is_empty() && !comparison.markdown().is_empty())
}

fn dump(random: &mut Random, directory: &Path) -> bool {
    let (kept, output) = (root().join(KEPT).join("operations"), "job0-00000-average_pool.npy");
    let [mut index, mut array] = ["operations.json", output].map(|name| fs::read(kept.join(name)).unwrap());
    match random.below(3) {
        0 => index = changed(random, &index, JSON).into(),
        1 => random.change_field(&mut array, 0..256),
        _ => {
            let header = changed(random, array[10..128].trim_ascii_end(), &["<i8", "|S0", "<f2", "True", "(", ","]);
            array = [&array[..8], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &array[128..]].concat();
        }
    }
    fs::write(directory.join("operations.json"), index).and(fs::write(directory.join(output), array)).unwrap();
    accepted(first_difference([directory, random.pick(&[directory, &kept])])).is_some()
}

fn database(random: &mut Random, directory: &Path) -> bool {
    let path = directory.join("debug.xml");
    fs::write(&path, changed(random, DATABASE.as_bytes(), &["<a>", "&amp;", "]]>", "<!DOCTYPE a [", "source"]))
        .unwrap();
    accepted(Layers::read(&[path])).is_some()
}

fn otp(random: &mut Random, directory: &Path) -> bool {
    let path = directory.join("otp.json");
    fs::write(&path, changed(random, OTP.as_bytes(), JSON)).unwrap();
    let firmware = emu::Firmware::new(root().join("firmware-tests/boot/corstone320.elf"));
    firmware.platform("corstone320").engine(emu::Engine::Interp).otp_file(path).start().is_ok()
}

#[cfg(target_os = "linux")]
fn header(random: &mut Random, _: &Path) -> bool {
    const C: &[&str] =
        &["struct ", "union ", "enum ", "#define ", "{", "};", "[", "(", "/*", "<<", "*", "__u64 ", "\\\n"];
    let text = changed(random, &super::sample("emu/crates/direct-drive/src/uapi.h"), C);
    accepted(emu_direct_drive::Interface::parse(&text)).map(|interface| interface.unknown_members()).is_some()
}

#[test]
fn records() {
    let directory = tempfile::tempdir().unwrap();
    let kinds = [
        profile,
        dump,
        database,
        otp,
        #[cfg(target_os = "linux")]
        header,
    ];
    fuzz("records", 1000, |random| random.pick(&kinds)(random, directory.path()));
}
