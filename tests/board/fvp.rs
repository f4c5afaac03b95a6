//! The rest of the FVP's command line: names, files of parameters, limits, terminals and statuses.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::{Build, Program, Toolchain, emu, prebuilt, root, scenario, tool};

fn fvp(arguments: &str) -> Program {
    emu(&format!("fvp FVP_Corstone_SSE-300 {arguments}"))
}

#[test]
fn emu_answers_to_the_installed_names_and_the_wheel_has_them_all() {
    let directory = tempfile::tempdir().unwrap();
    emu("fvp --install").arg(directory.path()).run().expect_quiet_success();
    for entry in fs::read_dir(&directory).unwrap() {
        let path = entry.unwrap().path();
        assert!(root().join("packaging/data/scripts").join(path.file_stem().unwrap()).exists(), "{path:?}");
        let outcome = Program::new(&path).arg("--version").run();
        if path.to_string_lossy().contains("Corstone-1000") {
            outcome.expect_status(125);
        } else {
            outcome.expect_quiet_success().expect_stdout("Fast Models [11.").expect_stdout("this is emu");
        }
    }
    emu("fvp FVP_Corstone_SSE-320.EXE --version").run().expect_quiet_success();
    emu("fvp FVP_Corstone_SSE-32").run().expect_status(2).expect_stderr("did you mean `FVP_Corstone_SSE-320`");
}

#[test]
fn a_config_file_works_however_it_was_saved_and_later_settings_win() {
    let (image, directory) = (scenario("console/corstone300", "pass"), tempfile::tempdir().unwrap());
    let clean = "mps3_board.uart0.out_file=my log\nmps3_board.uart0.shutdown_on_eot=1\nethosu.num_macs=64\n";
    let listing = fvp("--list-params").run().expect_quiet_success().stdout;
    for text in [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', " \t\r\n").replace('=', "\t= ")),
        clean.replace("=1\n", "=TRUE # stop\n").replace("64", "0X4_0").replace("ethosu", "EthosU"),
        format!("{listing}mps3_board.ddr.read_latency=0 # (int, init-time) default = '0x0' : latency\n{clean}"),
    ] {
        fs::write(directory.path().join("fvp.txt"), text).unwrap();
        let run = |arguments| fvp(arguments).arg(&image).current_dir(&directory).run().expect_quiet_success();
        run("-C ethosu.num_macs=32 -f fvp.txt").expect_stdout("ethos-u55-64");
        run("-f fvp.txt -C ethosu.num_macs=32").expect_stdout("ethos-u55-32");
        assert!(fs::read_to_string(directory.path().join("my log")).unwrap().ends_with("code: 0.\r\n"));
    }
}

#[test]
fn a_config_file_in_latin_1_keeps_the_accents_of_its_paths() {
    let (image, directory) = (scenario("console/corstone300", "pass"), tempfile::tempdir().unwrap());
    let latin_1 = b"mps3_board.uart0.out_file=r\xE9sultat\nmps3_board.uart0.shutdown_on_eot=1\n";
    fs::write(directory.path().join("fvp.txt"), latin_1).unwrap();
    fvp("-f fvp.txt").arg(&image).current_dir(&directory).run().expect_quiet_success();
    assert!(fs::read_to_string(directory.path().join("résultat")).unwrap().ends_with("code: 0.\r\n"));
}

#[test]
fn a_parameter_works_or_is_refused_or_draws_a_warning() {
    let image = scenario("console/corstone300", "pass");
    let run = |parameter: &str| fvp("-C mps3_board.uart0.shutdown_on_eot=1 -C").arg(parameter).arg(&image).run();
    run("ethosu.num_mac=64").expect_status(0).expect_stderr("did you mean `ethosu.num_macs`");
    for (parameter, reason) in [
        ("cpu0.MVE=3", "from 0 to 2"),
        ("cpu0.CFGBIGEND=1", "only 0 is supported"),
        ("ethosu.num_macs=512", "32, 64, 128, 256"),
        ("ethosu.extra_args='--fast --vcd trace'", "--vcd trace is not supported"),
        ("cpu0.CFGITCMSZ=99", "from 3 to 15"),
        ("cpu0.INITSVTOR", "NAME=VALUE"),
    ] {
        run(parameter).expect_status(2).expect_stderr(reason).expect_stdout("E: emu: ");
    }
}

#[test]
fn data_and_dumps_take_the_fvps_spelling() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in.bin"), "data").unwrap();
    let arguments = "-C cpu0.semihosting-enable=1 --data cpu0=in.bin@0x90000000 --data in.bin@0xF0000000 \
                     --dump cpu0=out.bin@Memory:0x90000000,6 -a";
    let image = format!("cpu0*={}", prebuilt("hello/corstone300").display());
    fvp(arguments).arg(image).current_dir(&directory).run().expect_status(0).expect_stderr("warning[outside-memory]");
    assert_eq!(fs::read(directory.path().join("out.bin")).unwrap(), b"data\xDF\xDF");
}

#[test]
fn a_later_image_overwrites_an_earlier_one() {
    let (first, second) = (scenario("console/corstone300", "pass"), scenario("console/corstone300", "fail"));
    fvp("-C mps3_board.uart0.shutdown_on_eot=1").arg(&first).arg("-a").arg(&second).run().expect_stdout("code: 3.");
}

#[test]
fn statuses_follow_the_fvp() {
    let run = |arguments, name| fvp(arguments).arg(scenario("console/corstone300", name)).run();
    run("-C mps3_board.uart0.shutdown_on_eot=1", "fail").expect_quiet_success();
    run("-C cpu0.semihosting-enable=1", "exit-256").expect_status(1);
    run("--simlimit 0.01 --stat", "count").expect_status(0).expect_stdout(": 0.010000s").expect_stdout("  250000 Inst");
    run("--simlimit 60 -C cpu0.semihosting-enable=1", "spin").expect_status(0).expect_stdout("Simulated time has been");
    run("-C cpu0.semihosting-enable=1", "spin").expect_status(124).expect_stdout("E: emu: ");
}

#[test]
fn a_terminal_listens_once_the_firmware_asks_for_input() {
    let quiet = "-C mps3_board.telnetterminal0.start_telnet=0 -C mps3_board.uart0.out_file=- -C mps3_board.uart0.shutdown_on_eot=1";
    assert!(!fvp(quiet).arg(scenario("console/corstone300", "pass")).run().stdout.contains("Listening"));

    let image = scenario("console/corstone300", "echo");
    let mut running = fvp(quiet).arg(&image).start();
    let port = running.wait_for("telnetterminal0: Listening for serial connection on port ");
    let (mut client, mut received) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
    client.write_all(b"menu.").unwrap();
    client.read_to_string(&mut received).unwrap();
    assert!(received.starts_with("> MENU!"), "{received}");
    running.wait_for("MENU!");
    assert_eq!(running.finish(), Some(0));
}

#[test]
fn the_port_is_announced_between_two_lines_of_the_firmware() {
    let socket = "-C mps3_board.telnetterminal0.start_telnet=0 -C mps3_board.uart0.out_file=-";
    let program = fvp(socket).args(["-C", "cpu0.semihosting-enable=1"]).arg(scenario("probe/corstone300", "mid-line"));
    program
        .run()
        .expect_status(0)
        .expect_stdout("\na line in two halves\n")
        .expect_stdout("\ntelnetterminal0: Listening");
}

#[test]
fn a_line_that_repeats_its_default_still_counts() {
    let directory = tempfile::tempdir().unwrap();
    let run = |line: &str| {
        fs::write(directory.path().join("fvp.txt"), line).unwrap();
        let program = fvp("-C cpu0.semihosting-enable=1 -C ethosu.num_macs=32 -f fvp.txt").current_dir(&directory);
        program.arg(prebuilt("hello/corstone300")).run().expect_status(0)
    };
    run("ethosu.num_macs=256 # (int, init-time) default = '0x100' : MACs").expect_stdout("ethos-u55-256");
    run("cpu0.cpi_mul=2 # (int, init-time) default = '0x2' : cycles").expect_stderr("only 1 is supported");
}

#[test]
fn a_halt_after_a_fault_is_left_to_a_script_that_has_no_other_way_to_end() {
    let image = scenario("probe/corstone300", "fault");
    let outcome = fvp("").arg(&image).run().expect_status(0).expect_stdout("the expected fault");
    assert!(!outcome.expect_stderr("warning[fault]").stdout.contains("E: emu"));
    for ending in ["--timelimit 100", "--simlimit 100", "-C mps3_board.uart0.shutdown_on_eot=1"] {
        fvp(ending).arg(&image).run().expect_status(123).expect_stdout("E: emu: ");
    }
    fvp("").arg(scenario("console/corstone300", "lockup")).run().expect_status(123);
    emu("run").arg(&image).run().expect_status(123);
}

#[test]
fn firmware_boots_from_raw_data_and_from_an_elf_that_was_made_of_hex() {
    let (Some(objcopy), Some(build)) = (tool("arm-none-eabi-objcopy"), Build::new(Toolchain::Bare)) else { return };
    let directory = tempfile::tempdir().unwrap();
    fs::copy(prebuilt("hello/corstone300"), directory.path().join("hello.elf")).unwrap();
    for arguments in
        ["-O binary hello.elf raw.bin", "-O ihex hello.elf hello.hex", "-I ihex -O elf32-little hello.hex made.elf"]
    {
        Program::new(&objcopy).args(arguments.split(' ')).current_dir(&directory).run().expect_status(0);
    }
    let run = |arguments| fvp("-q -C cpu0.semihosting-enable=1").args(arguments).current_dir(&directory).run();
    let expected = run(["-a", "hello.elf"]).expect_quiet_success().stdout;
    assert_eq!(run(["-a", "made.elf"]).expect_quiet_success().stdout, expected);
    assert_eq!(run(["--data", "raw.bin@0x10000000"]).expect_quiet_success().stdout, expected);
    run(["--data", "raw.bin@0x70000000"]).expect_status(2).expect_stderr("no data is loaded at the vector table");
    let object = build.args(["--own-startup", "-c", "firmware-tests/hello/main.c"]).link("fvp-object");
    run(["-a", object.to_str().unwrap()]).expect_status(2).expect_stderr("object");
}

#[test]
fn each_board_lists_its_own_parts_and_parameters() {
    fvp("--list-instances")
        .run()
        .expect_quiet_success()
        .expect_stdout("\nmps3_board.uart0: ")
        .expect_stdout("\nethosu: ");
    let mps2 = |arguments: &str| emu(&format!("fvp FVP_MPS2_Cortex-M85 {arguments}")).run().expect_quiet_success();
    mps2("--list-instances").expect_stdout("\ncpu0: cortex-m85").expect_stdout("\nfvp_mps2.UART2: ");
    let listing = mps2("--list-params").expect_stdout("\ncpu0.semihosting-enable=1 ").stdout;
    assert!(!listing.contains("ethosu"));
}
