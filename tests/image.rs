//! `cnw image`: what it writes boots by BIOS and UEFI, and the node finds its hardware. Joining is in `real_nodes.rs`.

use crate::support::namespace::Network;
use crate::support::pc::{Console, Firmware, Medium, Pc, serve_dhcp};
use crate::support::{Machine, names, wait_until};
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

/// An address of the tests' own network. Nothing listens there.
const MACHINE: &str = "10.77.0.1:9999";

/// A node zeroes all its memory as it boots, which is slow in an emulator. So these have 64 MiB in each NUMA node.
fn small_pc(firmware: Firmware, medium: Medium) -> Pc {
    Pc::new(firmware, medium).shape("4,sockets=2,cores=2", 64)
}

/// Writes an image whose command line has `words` too.
fn image(machine: &Machine, words: &str) -> PathBuf {
    let mut cnw = machine.command(env!("CARGO_BIN_EXE_cnw"));
    let output = cnw.args(["image", "an=image", "-machine", MACHINE, "-append", words]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    machine.root.path().join("an=image")
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// The numbers in `line`.
fn numbers(line: &str) -> Vec<f64> {
    line.split([' ', ',', ';']).filter_map(|word| word.parse().ok()).collect()
}

/// Checks what a [`small_pc`] reports.
#[track_caller]
fn assert_finds_two_numa_nodes(console: &mut Console, firmware: &str) {
    assert!(console.await_line("Catamount QK, started by GRUB").ends_with(firmware), "{}", console.seen);
    console.await_line(&format!("command line: machine={MACHINE}"));
    console.await_line("smep,smap; absent");
    let clock = console.await_line("clock: ");
    assert!(clock.contains("measured against the HPET"), "{clock}");
    assert!(console.await_line("cores: ").starts_with("cores: 4 of "), "{}", console.seen);
    for (start, distances) in [("NUMA node 0: cores 0-1", [10.0, 21.0]), ("NUMA node 1: cores 2-3", [21.0, 10.0])] {
        let line = numbers(&console.await_line(start));
        assert!((54.0..=64.0).contains(&line[0]) && line[1..] == distances, "{}", console.seen);
    }
    let memory = numbers(&console.await_line("memory: "));
    assert!((120.0..=128.0).contains(&memory[0]) && memory[1] >= 96.0, "{}", console.seen);
}

#[test]
fn a_disk_boots_by_bios_and_a_cd_on_an_older_pc_keeps_the_same_time() {
    let machine = Machine::absent();
    let disk = image(&machine, "nid=7");
    assert_eq!(mode(&disk), 0o600);
    // Each socket has a place for a third core, and each core a second thread.
    let pc = Pc::new(Firmware::Bios, Medium::Disk(&disk)).shape("10,sockets=2,cores=3,threads=2,maxcpus=12", 64);
    let mut console = pc.start();
    console.await_line(&format!("command line: machine={MACHINE} nid=7"));
    let rate = numbers(&console.await_line("clock: "))[0];
    console.await_line("cores: 5 of 10 hardware threads; packages: 2");
    console.await_line("NUMA node 0: cores 0-2");
    console.await_line("NUMA node 1: cores 3-4");
    console.await_line("net: cannot join");
    drop(console);

    let cd = image(&machine, "smt=on without=smep");
    let pc = Pc::new(Firmware::Bios, Medium::Cd(&cd)).shape("4,sockets=2,cores=1,threads=2", 64);
    // All but 64 MiB of its memory lie above 4 GiB.
    let older = ["-cpu", "max,-erms,-pdpe1gb,-smap,-rdseed", "-M", "hpet=off,max-ram-below-4g=64M"];
    let mut console = pc.args(&older).start();
    assert!(console.await_line("features: ").ends_with("smap; turned off smep"), "{}", console.seen);
    let clock = console.await_line("clock: ");
    assert!(clock.contains("ACPI's timer") && (numbers(&clock)[0] / rate - 1.0).abs() < 0.01, "{clock}, not {rate}");
    console.await_line("cores: 4 of 4 hardware threads");
    console.await_line("NUMA node 1: cores 2-3, 64 MiB");
    console.await_line("net: cannot join");
}

#[test]
fn a_cd_boots_by_uefi() {
    let machine = Machine::absent();
    let mut console = small_pc(Firmware::Uefi, Medium::Cd(&image(&machine, ""))).start();
    assert_finds_two_numa_nodes(&mut console, "UEFI");
}

#[test]
fn a_network_boot_serves_bios_and_uefi() {
    let Some(network) = Network::new() else { return };
    let machine = Machine::absent();
    let root = machine.root.path().join("tftp");
    machine.cnw("image -netboot tftp -machine 10.77.0.1:1");
    fs::write(root.join("another"), "").unwrap();
    machine.cnw(&format!("image -netboot tftp -machine {MACHINE}"));
    assert_eq!((names(&root), mode(&root.join("catamount"))), (vec!["another".into(), "catamount".into()], 0o700));

    network.run("chown", &["-R", "nobody", root.join("catamount").to_str().unwrap()]);
    let serving =
        ["--enable-tftp", &format!("--tftp-root={}", root.display()), "--dhcp-match=set:bios,option:client-arch,0"];
    let loaders = ["--dhcp-boot=tag:bios,catamount/bios.pxe", "--dhcp-boot=tag:!bios,catamount/uefi.efi"];
    serve_dhcp(&network, &[&serving[..], &loaders].concat());
    let pcs = [(Firmware::Bios, "BIOS", "e1000e", 1), (Firmware::Uefi, "UEFI", "virtio-net-pci", 2)];
    let consoles = pcs.map(|(firmware, name, nic, number)| {
        (small_pc(firmware, Medium::Network).plug(&network, nic, number).start(), name)
    });
    for (mut console, firmware) in consoles {
        assert_finds_two_numa_nodes(&mut console, firmware);
        // The firmware has used the interface, and QK takes it over.
        console.await_line(" has 10.77.2.");
    }
}

#[test]
fn a_panic_stays_on_the_screen_of_a_pc_without_the_serial_port() {
    let machine = Machine::absent();
    let (disk, [monitor, dump]) =
        (image(&machine, "console=ttyS1"), ["monitor", "dump"].map(|name| machine.root.path().join(name)));
    let pc = Pc::new(Firmware::Bios, Medium::Disk(&disk)).args(&["-cpu", "max,-rdrand,-rdseed", "-device", "VGA"]);
    let _pc = pc.args(&["-no-reboot", "-monitor", &format!("unix:{},server=on,wait=off", monitor.display())]).start();
    let mut connection = None;
    wait_until("QEMU listens", || UnixStream::connect(&monitor).map(|stream| connection = Some(stream)).is_ok());
    let mut monitor = connection.unwrap();
    let mut answers = monitor.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut answers, &mut std::io::sink()));
    let mut await_on_screen = |phrase: &str| {
        _ = fs::remove_file(&dump);
        wait_until(&format!("the screen shows {phrase:?}"), || {
            let screen =
                String::from_iter(fs::read(&dump).unwrap_or_default().chunks(2).map(|cell| char::from(cell[0])));
            screen.contains(phrase) || writeln!(monitor, "pmemsave 0xb8000 4000 {dump:?}").map(|()| false).unwrap()
        });
    };
    await_on_screen("QK panic: the processor has neither RDSEED nor RDRAND that works");
    await_on_screen("Catamount QK, started by GRUB");
}

#[test]
fn a_failure_names_its_cause_and_leaves_what_was_there() {
    let machine = Machine::absent();
    let directory = machine.root.path();
    let (tools, out) = (directory.join("bin"), directory.join("out"));
    [&tools, &out.join("catamount")].into_iter().for_each(|path| fs::create_dir_all(path).unwrap());
    fs::write(out.join("old"), "old").unwrap();
    fs::write(out.join("catamount/mine"), "").unwrap();
    let with_tools = || {
        let mut env = machine.command("env");
        env.args([format!("PATH={}", tools.display()), format!("TMPDIR={}", out.display())]);
        let output = env.args([env!("CARGO_BIN_EXE_cnw"), "image", "out/old", "-machine", MACHINE]).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(with_tools().ends_with("(Debian: grub-common grub-pc-bin grub-efi-amd64-bin xorriso mtools)\n"));
    for name in ["grub-mkrescue", "mformat", "mcopy"] {
        symlink(Path::new("/usr/bin").join(name), tools.join(name)).unwrap();
    }
    assert!(with_tools().ends_with("(Debian: xorriso)\n"));
    symlink("/bin/false", tools.join("xorriso")).unwrap();
    assert!(with_tools().contains("grub-mkrescue failed"));

    machine.assert_refuses("image out/new", "-machine");
    for (words, cause) in [
        ("out/new -append key=1", "bad word \"key=1\""),
        ("out", "not a regular file"),
        ("absent/new", "No such file or directory"),
        ("-netboot out", "move that away"),
    ] {
        machine.assert_refuses(&format!("image {words} -machine {MACHINE}"), cause);
    }
    assert_eq!([names(&out), names(&out.join("catamount"))].concat(), ["catamount", "old", "mine"]);
    assert_eq!(fs::read(out.join("old")).unwrap(), b"old");
}
