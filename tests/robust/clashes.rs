//! A slip on the command line costs the user no file.

use super::{Desk, FVP};

#[test]
fn no_output_replaces_an_input() {
    let desk = Desk::new();
    desk.write("data.json", "{}");
    desk.write("board.yaml", "{ extends: corstone300 }");
    desk.write("fvp.cfg", "# nothing\n");
    let files = || ["hello.elf", "model.pte", "data.json", "board.yaml", "fvp.cfg"].map(|name| desk.read(name));
    let before = files();
    for arguments in [
        "run ./hello.elf --report hello.elf",
        "run hello.elf --dump hello.elf@0x30000000,4",
        "run hello.elf --uart uart1=hello.elf",
        "run hello.elf --platform board.yaml --trace-file board.yaml",
        "run runner.elf --image hello.elf --screenshot hello.elf",
        "run missing.elf --data data.json@0x60000000 --report data.json",
        "run hello.elf --report model.pte -- -m model.pte",
        "check hello.elf --platform board.yaml --report board.yaml",
        "profile hello.elf --data data.json@0x60000000 --html data.json",
        "profile hello.elf --debug-db data.json --folded data.json",
        "compare hello.elf hello.elf --data data.json@0x60000000 --report data.json",
        "npu run model.pte --output model.pte",
        #[cfg(target_os = "linux")]
        "direct-drive --report data.json -- true data.json",
        &format!("{FVP} -a cpu0=hello.elf --report hello.elf"),
        &format!("{FVP} -a hello.elf -f fvp.cfg --report fvp.cfg"),
        &format!("{FVP} -a hello.elf -C mps3_board.uart1.out_file=hello.elf"),
        &format!("{FVP} -a hello.elf -C mps3_board.uart1.in_file=data.json --report data.json"),
    ] {
        desk.emu(arguments).run().expect_status(2).expect_stderr("is an input, and would be overwritten");
        assert!(files() == before, "{arguments}");
    }
}

#[test]
fn the_report_of_a_failed_start_replaces_only_json() {
    let desk = Desk::new();
    let before = desk.read("hello.elf");
    desk.emu("run --report hello.elf missing.elf").run().expect_status(2);
    assert!(desk.read("hello.elf") == before);
}

#[test]
fn no_output_replaces_another() {
    let desk = Desk::new();
    for arguments in [
        "run hello.elf --dump out@0x30000000,4 --report ./out",
        "run hello.elf --dump out@0x30000000,4 --dump out@0x30000004,4",
        "profile hello.elf --html out --folded out",
        "npu run model.pte --output out --report out",
    ] {
        desk.emu(arguments).run().expect_status(2).expect_stderr("is named for two outputs");
        assert!(!desk.path("out").exists(), "{arguments}");
    }
}

#[test]
fn a_dump_may_update_its_data_and_uarts_may_share_a_log() {
    let desk = Desk::new();
    desk.write("flash", "ab");
    let arguments = "run hello.elf --data flash@0x60000000 --dump flash@0x60000000,1 --uart uart0=log --uart uart1=log";
    desk.emu(arguments).run().expect_quiet_success();
    assert!(desk.read("flash") == b"a" && desk.read("log").starts_with(b"Hello"));
}
