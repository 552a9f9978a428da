//! Names, contents and leases.

use crate::node::{Machine, opened, read_at, write_at};
use rustix::{fs::OFlags, io::Errno};
use std::os::unix::{ffi::OsStrExt, fs::PermissionsExt};
use std::{ffi::OsStr, fs};
use wire::io::*;

#[test]
fn a_write_is_on_the_host_when_it_is_answered() {
    let machine = Machine::new();
    let node = machine.node(0);
    let file = node.open("file", OFlags::RDWR | OFlags::CREATE);
    assert_eq!(node.file(&file, write_at(2, b"abc")), Ok(Answer::Written { len: 3, end: 5 }));
    let append = FileOp::Write { offset: Some(0), append: true, data: data(b"de") };
    assert_eq!(node.file(&file, append), Ok(Answer::Written { len: 2, end: 7 }));
    assert_eq!(node.file(&file, write_at(0, b"x")), Ok(Answer::Written { len: 1, end: 1 }));
    assert_eq!(fs::read(machine.path("file")).unwrap(), b"x\0abcde");
    assert_eq!(node.file(&file, read_at(3, 100)), Ok(Answer::Data(data(b"bcde"))));
}

#[test]
fn names_are_bytes_and_start_at_a_directory_that_may_move() {
    let machine = Machine::new();
    let node = machine.node(0);
    fs::create_dir(machine.path("old")).unwrap();
    let directory = Some(node.open("old", OFlags::DIRECTORY).handle);
    fs::rename(machine.path("old"), machine.path("new")).unwrap();
    let make = |path, umask| {
        let op = PathOp::MakeDirectory(Creation { mode: 0o777, umask });
        node.call(Call::Path(Location { directory, path: data(path) }, op))
    };
    for (name, umask) in [(&b"\xff\n"[..], 0), (b"private", 0o077)] {
        assert_eq!(make(name, umask), Ok(Answer::Done));
        let made = machine.path("new").join(OsStr::from_bytes(name));
        assert_eq!(made.metadata().unwrap().permissions().mode() & 0o777, 0o777 & !umask);
    }
    assert_eq!(make(b"private", 0), Err(Errno::EXIST));
    assert_eq!(make(b"a/b", 0), Err(Errno::NOENT));
    assert_eq!(make(b"a\0b", 0), Err(Errno::INVAL));
}

#[test]
fn blocks_are_of_the_version_that_was_asked_for() {
    let machine = Machine::new();
    let node = machine.node(0);
    let contents: Vec<u8> = b"\x7fELF".iter().copied().chain((0..BLOCK + 9).map(|index| index as u8)).collect();
    fs::write(machine.path("program"), &contents).unwrap();
    let file = node.open("program", OFlags::RDONLY);
    assert_eq!(file.kind, Kind::Regular { program: true, flush: false });
    let version = file.status.stat.version();
    let fetch = |index| node.call(Call::Fetch { block: wire::io::Block { version, index }, through: file.handle });

    fs::hard_link(machine.path("program"), machine.path("same")).unwrap();
    fs::remove_file(machine.path("program")).unwrap();
    assert_eq!(fetch(1), Ok(Answer::Data(data(&contents[BLOCK as usize..]))));
    assert_eq!(fetch(2), Err(Errno::INVAL));
    fs::write(machine.path("same"), &contents[1..]).unwrap();
    assert_eq!(fetch(0), Err(Errno::STALE));
}

#[test]
fn a_lease_ends_once_and_before_the_writer_is_answered() {
    let machine = Machine::new();
    let (reader, writer) = (machine.node(0), machine.node(1));
    let written = writer.open("file", OFlags::WRONLY | OFlags::CREATE);
    let read = reader.open("file", OFlags::RDONLY);
    let changes =
        || reader.notices().into_iter().filter(|notice| *notice == Notice::Changed(read.status.stat.id())).count();

    writer.file(&written, write_at(0, b"a")).unwrap();
    writer.file(&written, write_at(1, b"b")).unwrap();
    assert_eq!(changes(), 1);
    reader.file(&read, FileOp::Read { offset: Some(0), len: 9, lease: true }).unwrap();
    opened(writer.wait(writer.send_open("file", OFlags::WRONLY | OFlags::TRUNC)));
    assert_eq!(changes(), 2);
}

#[test]
fn a_writer_waits_until_other_nodes_have_heard_of_its_change_or_have_ended() {
    let machine = Machine::new();
    let (reader, writer) = (machine.node(0), machine.node(1));
    machine.confirms.set(false);
    let written = writer.open("file", OFlags::WRONLY | OFlags::CREATE);
    let both = reader.open("file", OFlags::RDWR);
    let lease = || reader.file(&both, FileOp::Read { offset: Some(0), len: 9, lease: true }).unwrap();
    let held_write = |round| {
        let tag = writer.send(Call::File(written.handle, write_at(0, b"b")));
        reader.until(|node| node.notices().contains(&Notice::Confirm(round)).then_some(()));
        writer.file(&written, FileOp::Stat).unwrap();
        assert_eq!(writer.reply(tag), None);
        tag
    };

    // A node's own write waits for nothing, but its notice may still be under way when another node writes.
    lease();
    reader.file(&both, write_at(0, b"a")).unwrap();
    let tag = held_write(1);
    reader.send(Call::Confirm(1));
    writer.wait(tag).unwrap();

    lease();
    let tag = held_write(2);
    machine.server.release(wire::Rank(0));
    writer.wait(tag).unwrap();
}

#[test]
fn a_look_up_holds_until_a_name_or_its_file_changes() {
    let machine = Machine::new();
    let (looker, other) = (machine.node(0), machine.node(1));
    let path = machine.path("libx.so");
    let open = PathOp::Open { flags: 0, creation: Creation::default() };
    let look_up = |op| looker.call(Call::LookUp(data(path.as_os_str().as_bytes()), op));
    let endings = || looker.notices().into_iter().filter(|notice| *notice == Notice::NamesChanged).count();
    let log = other.open("log", OFlags::WRONLY | OFlags::CREATE);

    assert_eq!(look_up(open.clone()), Err(Errno::NOENT));
    let library = other.open("libx.so", OFlags::WRONLY | OFlags::CREATE);
    assert_eq!(endings(), 1);
    let shared = opened(look_up(open));
    other.file(&log, write_at(0, b"x")).unwrap();
    assert_eq!(endings(), 1);
    other.file(&library, write_at(0, b"x")).unwrap();
    assert_eq!(endings(), 2);
    assert_eq!(look_up(PathOp::Remove { directory: false }), Err(Errno::INVAL));

    machine.server.release(wire::Rank(0));
    assert_eq!(looker.call(Call::Close(shared.handle)), Ok(Answer::Done));
}

#[test]
fn an_inherited_file_shares_its_position() {
    let machine = Machine::new();
    let node = machine.node(0);
    fs::write(machine.path("input"), b"abcdef").unwrap();
    let input = fs::File::open(machine.path("input")).unwrap();
    machine.server.inherit(wire::Rank(0), 0, input.try_clone().unwrap().into());
    let file = opened(node.call(Call::Inherit(0)));
    assert_eq!(file.kind, Kind::Direct);
    assert_eq!(node.file(&file, FileOp::Read { offset: None, len: 2, lease: false }), Ok(Answer::Data(data(b"ab"))));
    assert_eq!(std::io::read_to_string(input).unwrap(), "cdef");
    assert_eq!(node.call(Call::Inherit(0)), Err(Errno::BADF));
}
