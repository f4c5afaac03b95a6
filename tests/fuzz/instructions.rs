//! Instruction words: decoded and disassembled anywhere, in any IT state. `machine::random_tests` executes them.

use emu_isa::disasm::disassemble;
use emu_isa::{Op, Site, all_encodings, decode, is_wide};
use emu_machine::cpu::ItState;

use super::fuzz;

#[test]
fn instructions() {
    let rows: Vec<_> = all_encodings().collect();
    fuzz("instructions", 100_000, |random| {
        let row = random.pick(&rows);
        let bits = match random.below(4) {
            0 => random.word(),
            1 => random.instance(row) ^ 1 << random.below(32),
            _ => random.instance(row),
        };
        let word = [bits, bits & 0xFFFF, bits | 0xE800_0000]
            .into_iter()
            .find(|&word| if word >> 16 == 0 { !is_wide(word as u16) } else { is_wide((word >> 16) as u16) })
            .unwrap();
        let (address, it) =
            (random.number_near(0) & !1, ItState(if random.one_in(3) { random.word() as u8 } else { 0 }));
        let text = disassemble(word, address, it).to_string();
        assert!(!text.is_empty() && !text.contains('\n'), "{word:#x} reads `{text}`");
        decode(word, Site { address, in_it_block: it.is_active() }) != Op::Undefined
    });
}
